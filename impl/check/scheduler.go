// Package check is the checking mode. It holds operations back and reorders them as a network may, and it knows where
// each symmetric object ends.
package check

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"goshmem/impl/route"
	"goshmem/impl/system"
)

const (
	longestHold, shortestHold = 100 * time.Millisecond, 50 * time.Microsecond
	timerGrain                = time.Millisecond // Go's timers are no finer
	mostOperations, mostBytes = 1024, 64 << 20
)

// Scheduler holds the operations of one PE's contexts. It delivers them when the program demands it or, since a program
// may just wait for their effect, in batches that a timer starts.
type Scheduler struct {
	router *route.Router
	failed func(error)

	mu      sync.Mutex
	random  *rand.Rand
	held    []*operation // oldest first
	copied  uint64       // bytes that they hold
	exposed map[int]bool // the PEs that the program can reach with plain stores
	sites   map[uintptr]*site
	batches int
	due     time.Time
	timer   *time.Timer
	napping bool
}

// site counts the batches that have delivered operations from one place in the program.
type site struct{ batches, last int }

// NewScheduler serves a router's PE. The seed decides the lengths of the delays and the order of delivery.
// Failed hears at once of a delivery that fails, which the context's next Quiet reports too.
func NewScheduler(router *route.Router, seed int, failed func(error)) *Scheduler {
	return &Scheduler{
		router: router, failed: failed, random: rand.New(rand.NewPCG(uint64(seed), uint64(router.Rank))),
		exposed: map[int]bool{router.Rank: true}, sites: map[uintptr]*site{},
	}
}

// Expose notes that the program has a pointer to a PE's memory. A fence orders stores too, and those cannot be held.
func (s *Scheduler) Expose(pe int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.exposed[pe] {
		s.exposed[pe] = true
		s.deliver(func(o *operation) bool { return o.pe == pe && o.epoch < o.contextState.epoch })
	}
}

// hold takes an operation, and makes sure that a batch will come.
func (s *Scheduler) hold(o *operation) {
	if len(s.held) == mostOperations || s.copied+o.copied > mostBytes {
		s.deliver(everything)
	}
	o.delay = s.chooseDelay(o.caller)
	s.held = append(s.held, o)
	s.copied += o.copied
	if due := time.Now().Add(o.delay); len(s.held) == 1 || due.Before(s.due) {
		s.due = due
		s.wakeIn(o.delay)
	}
}

// chooseDelay returns how long an operation may wait for a batch. A missing synchronisation nearly always shows the first few
// times that a line runs, so the delays shrink, and a program that exchanges a million signals still ends.
func (s *Scheduler) chooseDelay(caller uintptr) time.Duration {
	times := 1.0
	if known := s.sites[caller]; known != nil {
		times += float64(known.batches)
	}
	mean := max(float64(longestHold)/(times*times)/(1+float64(len(s.sites))/4), float64(shortestHold))
	return time.Duration(mean * (0.5 + s.random.Float64()))
}

func (s *Scheduler) wakeIn(delay time.Duration) {
	if s.timer == nil {
		s.timer = time.AfterFunc(delay-timerGrain, s.wake)
	} else {
		s.timer.Reset(delay - timerGrain)
	}
}

func (s *Scheduler) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.held) > 0 && !s.napping {
		switch left := time.Until(s.due); {
		case left > timerGrain:
			s.wakeIn(left)
			return
		case left > 0:
			s.napping = true
			s.mu.Unlock()
			system.Nap(left)
			s.mu.Lock()
			s.napping = false
		default:
			s.deliverBatch(everything)
			pause, _ := s.leastDelay(everything)
			s.due = time.Now().Add(pause)
		}
	}
}

func everything(*operation) bool { return true }

func (s *Scheduler) leastDelay(among func(*operation) bool) (least time.Duration, found bool) {
	for _, o := range s.held {
		if among(o) && (!found || o.delay < least) {
			least, found = o.delay, true
		}
	}
	return least, found
}

// complete delivers some operations. It takes its time too, since other PEs go on while one is in a quiet.
// For the operations that stay behind, that time does not count.
func (s *Scheduler) complete(among func(*operation) bool) {
	for range 2 {
		if pause, found := s.leastDelay(among); found && pause > 2*shortestHold {
			system.Nap(pause)
			s.due = s.due.Add(pause)
			s.deliverBatch(among)
		}
	}
	s.deliver(among)
}

// deliverBatch lets the newest of some operations, which is the likeliest to be a flag, and a few others overtake the oldest.
// No operation is passed over twice.
func (s *Scheduler) deliverBatch(among func(*operation) bool) {
	var candidates []*operation
	for _, o := range s.held {
		if among(o) {
			candidates = append(candidates, o)
		}
	}
	due := map[*operation]bool{}
	for i, o := range candidates {
		due[o] = o.passed || i == len(candidates)-1 || (i > 0 && s.random.IntN(4) == 0)
		o.passed = true
	}
	s.batches++
	for _, o := range s.deliver(func(o *operation) bool { return due[o] }) {
		if s.sites[o.caller] == nil {
			s.sites[o.caller] = &site{}
		}
		if known := s.sites[o.caller]; known.last != s.batches {
			known.batches++
			known.last = s.batches
		}
	}
	s.router.Waiter.Progress() // sends them now
}

// deliver performs the chosen operations, and those that a fence puts before them, in an order that only fences limit.
// It returns them all.
func (s *Scheduler) deliver(choose func(*operation) bool) (chosen []*operation) {
	type target struct {
		*contextState
		pe int
	}
	latest := map[target]uint64{}
	for _, o := range slices.Backward(s.held) {
		to := target{o.contextState, o.pe}
		o.chosen = choose(o) || (o.fenced && o.epoch < latest[to])
		if !o.chosen {
			continue
		}
		chosen = append(chosen, o)
		s.copied -= o.copied
		if o.fenced {
			latest[to] = max(latest[to], o.epoch)
		}
	}
	s.held = slices.DeleteFunc(s.held, func(o *operation) bool { return o.chosen })
	s.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	slices.SortStableFunc(chosen, func(a, b *operation) int { return cmp.Compare(a.epoch, b.epoch) })
	for _, o := range chosen {
		o.enter(o.epoch)
		o.note(o.perform())
	}
	return chosen
}
