package elastic

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
)

// simulation runs the real authority and members under a scheduler that delivers one message at a time, in an order that a
// seed chooses. The PEs' own rounds are a message from each to each other, which a death may cut off anywhere.
type simulation struct {
	random    *rand.Rand
	authority *Authority
	processes []*simulated
	inFlight  []arrival // of rounds; they keep no order
	arrived   map[arrival]bool
	delivered int
	ending    *control.Ending
	outcomes  map[[2]int]string // by epoch and step of the program's loop, the first that any PE has returned
	formed    map[int][]int     // by epoch, its members' previous numbers
	records   map[int][]*Record // by epoch; nil unless the PEs map each other
	faults    []error
}

type arrival struct {
	epoch, from, to int
	round           uint64
	yes             bool
}

type simulated struct {
	*simulation
	id       int
	member   *Member
	up, down []control.Message
	resume   func() (struct{}, bool)
	stop     func()
	yield    func(struct{}) bool
	blocked  func() bool // reports whether its wait is over
	ended    bool        // its program has
	death    *Death      // which the authority hears of behind its last messages
	timesOut bool        // its next wait for a round does
	leaves   bool
	expelled bool
	lag      int // its program gets one turn in this many, so that news can overtake it
	world    *World
	round    uint64
	state    []int // the epochs in which the steps so far were made; nil for a newcomer without it
	finished bool
}

const simulatedSteps = 2

var errStopped = errors.New("the process has died")

func newSimulation(seed uint64, founders int, mapped bool) *simulation {
	s := &simulation{random: rand.New(rand.NewPCG(seed, 0)), arrived: map[arrival]bool{}, outcomes: map[[2]int]string{}, formed: map[int][]int{}}
	if mapped {
		s.records = map[int][]*Record{}
	}
	s.authority = NewAuthority(Options{Founders: founders, HostOf: func(int) string { return "" }})
	for id := range founders {
		s.start(id, false)
	}
	return s
}

func (s *simulation) start(id int, newcomer bool) {
	p := &simulated{simulation: s, id: id, lag: 1 << (4 * s.random.IntN(2))}
	p.member = NewMember(newcomer, func(m control.Message) { p.up = append(p.up, m) }, func(string) { p.kill() })
	p.member.wait = func(done func() bool, _ Interrupt) error { return p.wait(done) }
	p.resume, p.stop = iter.Pull(func(yield func(struct{}) bool) {
		p.yield = yield
		if err := p.program(); err != nil && p.death == nil {
			s.faults = append(s.faults, fmt.Errorf("process %d: %w", id, err))
		}
		p.ended = true
	})
	s.processes = append(s.processes, p)
}

func (s *simulation) addNewcomer() { s.start(s.authority.Add(), true) }

func (p *simulated) wait(done func() bool) error {
	for p.blocked = done; !done(); {
		if !p.yield(struct{}{}) {
			return errStopped
		}
	}
	return nil
}

// kill loses any part of what the process has yet to send.
func (p *simulated) kill() {
	if p.death != nil || p.ended {
		return
	}
	p.death = &Death{Status: 137, Killed: true, Text: "was killed"}
	sent := p.random.IntN(len(p.up) + 1)
	p.stop()
	p.up, p.ended = p.up[:sent], true
	if p.world != nil {
		p.inFlight = slices.DeleteFunc(p.inFlight, func(a arrival) bool {
			return a.epoch == p.world.Epoch && a.from == p.world.Rank && p.random.IntN(2) == 0
		})
	}
}

// loseConnection is a fault that the network reports while the program does something else.
func (p *simulated) loseConnection() {
	if p.world != nil && !p.ended {
		p.world.Revoke(diag.PEFailed.Errorf("a PE is unreachable"), p.random.IntN(p.world.Size()))
	}
}

// program is the loop that the manual recommends.
func (p *simulated) program() error {
	if p.member.IsNewcomer() {
		p.world = p.member.Alone()
	} else {
		p.state = []int{}
		if err := p.regroup(0); err != nil {
			return err
		}
	}
	var next []int // the state if the present step stands
	committed := 0
	for commits := 0; ; commits++ {
		stable, err := p.world.Agree(&simulatedRounds{p, !p.leaves && !p.world.Changing()})
		if p.death != nil {
			return errStopped
		}
		p.record(commits, fmt.Sprint(stable, err == nil))
		if err == nil && next != nil {
			p.state = next
		}
		if err == nil {
			committed++
		}
		switch {
		case err != nil || !stable:
			if err := p.regroup(committed); errors.Is(err, ErrDismissed) {
				return nil
			} else if err != nil {
				return err
			}
			next, committed, commits = p.stateOfFirstPE(), 0, -1
		case len(p.state) == simulatedSteps:
			p.finished = true
			p.member.Finish(p.finalize())
			return nil
		default:
			next = append(slices.Clone(p.state), p.world.Epoch)
		}
	}
}

func (p *simulated) record(commit int, outcome string) {
	if p.world.Epoch == 0 {
		return
	}
	key := [2]int{p.world.Epoch, commit}
	if first, known := p.outcomes[key]; known && first != outcome {
		p.faults = append(p.faults, fmt.Errorf("commit %d of epoch %d gave %q and %q", commit, p.world.Epoch, first, outcome))
	}
	p.outcomes[key] = outcome
}

// stateOfFirstPE stands for a broadcast, which counts for a newcomer only once it is committed.
func (p *simulated) stateOfFirstPE() []int {
	for _, first := range p.processes {
		if w := first.member.world; w != nil && w.Epoch == p.world.Epoch && w.Rank == 0 {
			if first.state == nil {
				p.faults = append(p.faults, fmt.Errorf("PE 0 of epoch %d has no state", w.Epoch))
			}
			return first.state
		}
	}
	return nil // it is in a later world already, so this one's commit fails
}

func (p *simulated) regroup(committed int) error {
	never := func(time.Duration) error { return nil }
	if p.world != nil {
		p.world.UnshareRecords()
	}
	for {
		planned, err := p.member.Next(Request{Leaves: p.leaves && p.world != nil, Commits: committed}, never)
		if err != nil {
			return err
		}
		ranks, failure := planned.Exchange(control.Contribution{Value: []byte{byte(planned.Rank)}}, never)
		for rank, class := range ranks.Values {
			if int(class.Value[0]) != rank || class.PEs[0] != rank {
				return fmt.Errorf("PE %d has the place of PE %d", class.Value[0], rank)
			}
		}
		p.shareRecords(planned)
		formed, err := planned.Ready(failure, never)
		if err != nil {
			return err
		}
		if formed {
			return p.enter(planned)
		}
	}
}

func (s *simulation) shareRecords(w *World) {
	if s.records == nil {
		return
	}
	for len(s.records[w.Epoch]) < w.Size() {
		s.records[w.Epoch] = append(s.records[w.Epoch], new(Record))
	}
	w.ShareRecords(s.records[w.Epoch])
}

func (p *simulated) enter(next *World) error {
	survivors := slices.DeleteFunc(slices.Clone(next.Previous), func(rank int) bool { return rank == diag.NoPE })
	known := p.formed[next.Epoch]
	switch {
	case known != nil && !slices.Equal(known, next.Previous):
		return fmt.Errorf("epoch %d is both %v and %v", next.Epoch, known, next.Previous)
	case !slices.IsSorted(survivors) || !slices.Equal(survivors, next.Previous[:len(survivors)]):
		return fmt.Errorf("the survivors are out of order in %v", next.Previous)
	case p.world != nil && p.world.Epoch != 0 && next.Previous[next.Rank] != p.world.Rank:
		return fmt.Errorf("PE %d is taken for PE %d", p.world.Rank, next.Previous[next.Rank])
	}
	p.formed[next.Epoch], p.world, p.round = next.Previous, next, 0
	return nil
}

func (p *simulated) finalize() Finish {
	if _, err := p.meet(true); err != nil {
		return AfterCommit
	}
	return Together
}

// meet is a round. A revocation ends it, even if all of its messages are on their way.
func (p *simulated) meet(yes bool) (all bool, err error) {
	w := p.world
	p.round++
	for to := range w.Size() {
		if to != w.Rank {
			p.inFlight = append(p.inFlight, arrival{w.Epoch, w.Rank, to, p.round, yes})
		}
	}
	var complete bool
	err = p.wait(func() bool {
		all, complete = yes, true
		for from := range w.Size() {
			saidYes, saidNo := p.arrived[arrival{w.Epoch, from, w.Rank, p.round, true}], p.arrived[arrival{w.Epoch, from, w.Rank, p.round, false}]
			all = all && !saidNo
			complete = complete && (from == w.Rank || saidYes || saidNo)
		}
		return complete || p.timesOut || w.Revocation() != nil
	})
	if err == nil && !complete {
		p.timesOut = false
		err = diag.Timeout.Errorf("the round has failed")
	}
	return all, err
}

type simulatedRounds struct {
	*simulated
	yes bool
}

func (r *simulatedRounds) Vote() (Vote, error) {
	if revocation := r.world.Revocation(); revocation != nil {
		return Vote{}, revocation.Err
	}
	all, err := r.meet(r.yes)
	return Vote{Number: r.round, Yes: all && err == nil}, err
}

func (r *simulatedRounds) Confirm() error {
	_, err := r.meet(true)
	return err
}

// events lists what can happen next. All but a program's own steps deliver a message, or the news of an end.
func (s *simulation) events() (events []func()) {
	for _, p := range s.processes {
		if !p.ended && (p.blocked == nil || p.blocked()) {
			events = append(events, p.takeTurn)
		}
		if len(p.up) > 0 || p.ended && s.authority.Role(p.id) != Gone {
			events = append(events, p.deliverUp)
		}
		if len(p.down) > 0 && !p.ended {
			events = append(events, p.deliverDown)
		}
	}
	for i := range s.inFlight {
		events = append(events, func() {
			s.delivered++
			s.arrived[s.inFlight[i]] = true
			s.inFlight = slices.Delete(s.inFlight, i, i+1)
		})
	}
	return events
}

func (p *simulated) takeTurn() {
	if p.random.IntN(p.lag) == 0 {
		p.resume()
	}
}

func (p *simulated) deliverUp() {
	p.delivered++
	if len(p.up) == 0 {
		death := Death{Text: "exited"}
		if p.death != nil {
			death = *p.death
		}
		p.apply(p.authority.Remove(death, p.id))
		return
	}
	decision, err := p.authority.Handle(p.id, p.up[0])
	p.up = p.up[1:]
	if err != nil {
		p.faults = append(p.faults, err)
	}
	p.apply(decision)
}

func (p *simulated) deliverDown() {
	p.delivered++
	next := p.down[0]
	p.down = p.down[1:]
	p.member.Receive(next)
}

func (s *simulation) apply(decision Decision) {
	for _, m := range decision.Send {
		to := s.processes[m.Rank]
		to.down = append(to.down, m)
	}
	for _, id := range decision.Expel {
		s.processes[id].expelled = true
	}
	if decision.Ending != nil {
		s.ending = decision.Ending
		for _, p := range s.processes {
			p.kill()
		}
	}
}

// run has each fault happen once so many messages have been delivered, and returns all that went wrong.
func (s *simulation) run(faults map[int]func()) error {
	const mostEvents = 100_000
	for event := 0; event < mostEvents; event++ {
		if fault := faults[s.delivered]; fault != nil {
			delete(faults, s.delivered)
			fault()
		}
		events := s.events()
		if len(events) == 0 {
			break
		}
		events[s.random.IntN(len(events))]()
	}
	s.checkEnd()
	return errors.Join(s.faults...)
}

func (s *simulation) checkEnd() {
	var result []int
	stateSurvives := false
	for _, p := range s.processes {
		if !p.ended {
			s.faults = append(s.faults, fmt.Errorf("process %d hangs", p.id))
			p.kill()
		}
		if p.finished && result != nil && !slices.Equal(result, p.state) {
			s.faults = append(s.faults, fmt.Errorf("the results are %v and %v", result, p.state))
		}
		if p.finished {
			result = p.state
		}
		stateSurvives = stateSurvives || p.death == nil && !p.expelled && p.state != nil && !p.leaves
	}
	if stateSurvives && (result == nil || s.ending != nil) || !s.authority.Over() {
		s.faults = append(s.faults, fmt.Errorf("the job has not finished: %v", s.ending))
	}
}
