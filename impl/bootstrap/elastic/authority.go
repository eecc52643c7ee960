package elastic

import (
	"fmt"

	"goshmem/impl/bootstrap/control"
)

// Options describe an elastic job.
type Options struct {
	Founders int // the processes from 0 on that start it
	MinPEs   int // the job ends when it can no longer have so many
	// HostOf names a process's host for the user. It is empty for the launcher's own.
	HostOf func(process int) string
}

// Decision is what an Authority's owner has to do next.
type Decision struct {
	Send    []control.Message // each to the process in its Rank, in this order
	Changes []string          // a line for the user on each
	Expel   []int             // processes that have been told to end; kill each soon, and then call Remove
	Ending  *control.Ending   // the job has failed, and all its processes are to end
}

// Death is how a process has ended.
type Death struct {
	Status int    // as a shell gives it
	Killed bool   // from outside: by a signal other than a crash's, or with its host
	Text   string // completes a sentence that begins "PE 3"
}

// Authority decides who is in each world of a job, as a state machine. It does no input or output and has no clock. It is
// not safe for concurrent use.
type Authority struct {
	Options
	processes map[int]*process
	added     int
	epoch     int
	present   *world // the last that has formed; nil before the first
	planned   *world // nil unless the PEs are setting one up
	lastDeath Death  // of the present world's PEs; one that a process has chosen outranks later ones
	finishes  [Together + 1]int
	fruitless int  // worlds in a row that have failed in their first step, with nobody dead
	over      bool // no further world will form
	decision  Decision
}

// NewAuthority serves a job that is starting.
func NewAuthority(options Options) *Authority {
	a := &Authority{Options: options, processes: map[int]*process{}, added: options.Founders}
	for id := range options.Founders {
		a.processes[id] = &process{role: Founder, established: true}
	}
	return a
}

// Epoch is that of the present world, or 0 before the first.
func (a *Authority) Epoch() int {
	if a.present == nil {
		return 0
	}
	return a.present.epoch
}

// Takes reports whether Handle, and not the job's coordinator, is for a kind of message.
func Takes(kind control.Kind) bool { return kind == control.Membership || kind == control.Offer }

// Handle takes a message from a process. The error is for one that this release's library does not send.
func (a *Authority) Handle(id int, from control.Message) (Decision, error) {
	p := a.processes[id]
	if p == nil || p.expulsion != "" {
		return Decision{}, nil
	}
	if from.Kind == control.Offer {
		if from.Number == 0 {
			return Decision{}, control.ErrVersion
		}
		err := a.offer(id, from)
		return a.takeDecision(), err // it changes nobody's role, and every PE sends several for each world
	}
	m, err := decode(from)
	if err != nil {
		return Decision{}, err
	}
	switch w := a.worldOf(id, m.Epoch); {
	case m.Kind == kindRegroup:
		a.ask(id, m.Request)
	case m.Kind == kindLate && p.role == InWorld && p.request != nil: // or else its answer was on the way
		a.expelLate(m.Text)
	case m.Kind == kindFinished:
		a.finish(id, min(m.Finish, Together))
	case w == nil: // about a world that is past
	case m.Kind == kindRevoke:
		a.revokeFor(w, id, m)
	case m.Kind == kindPrepared:
		w.notePrepared(id, m.Vote)
	case m.Kind == kindReady && w == a.planned:
		a.ready(id, m)
	}
	return a.decide(), nil
}

// Expel gives a process up. The reason completes a sentence that begins "PE 3". The job goes on once it has been removed,
// since it may write to its neighbours' memory until then.
func (a *Authority) Expel(id int, reason string) Decision {
	a.expel(id, reason)
	return a.decide()
}

func (a *Authority) expel(id int, reason string) {
	p := a.processes[id]
	if p == nil || p.expulsion != "" {
		return
	}
	p.expulsion = reason
	p.request = nil
	a.send(message{Kind: kindExpelled, Text: reason}, id)
	a.decision.Expel = append(a.decision.Expel, id)
}

// Remove notes that some processes have ended in the same way, or that their host is lost.
func (a *Authority) Remove(death Death, ids ...int) Decision {
	for _, id := range ids {
		if p := a.processes[id]; p != nil {
			a.remove(id, p, death)
		}
	}
	return a.decide()
}

func (a *Authority) remove(id int, p *process, death Death) {
	if p.expulsion != "" {
		death = Death{Status: 1, Killed: true, Text: p.expulsion + ", and was given up for dead"}
	}
	cause := a.Name(id) + " " + death.Text
	delete(a.processes, id)
	switch {
	case p.role == Released && death.Status != 0 && !death.Killed:
		a.report("%s", cause)
		return
	case p.role == Finalized || p.role == Released || a.over:
		return
	case p.role == Founder && death.Status == 0: // as after printing its usage
	case p.role == Newcomer && p.refused && death.Status == 0:
	case p.role == Newcomer:
		a.report("%s, before it had joined", cause)
	default:
		a.report("%s; %s", cause, remain(a.count(p.role)))
		if a.lastDeath.Killed || a.lastDeath.Status == 0 {
			a.lastDeath = death
		}
	}
	a.lose(id, cause, true)
}

// finish takes a process out of its world, or a newcomer out of the job.
func (a *Authority) finish(id int, how Finish) {
	p := a.processes[id]
	p.request = nil
	cause := a.Name(id) + " has finalized"
	switch p.role {
	case InWorld:
		p.role = Finalized
		a.finishes[how]++
		if how == Together { // the others need nothing more from it
			a.present.noteAbsent(id)
			return
		}
	case Founder, Newcomer:
		p.role = Released
	default:
		return
	}
	a.lose(id, cause, false)
}

// decide takes every step that the last event has made possible.
func (a *Authority) decide() Decision {
	a.settle()
	if !a.over {
		a.plan()
	}
	if !a.over {
		a.checkSurvival()
	}
	if a.over {
		a.dismissWaiting()
	}
	return a.takeDecision()
}

func (a *Authority) takeDecision() Decision {
	decision := a.decision
	a.decision = Decision{}
	return decision
}

func (a *Authority) dismiss(id int) {
	p := a.processes[id]
	p.role = Released
	p.request = nil
	a.send(message{Kind: kindDismissed}, id)
}

func (a *Authority) send(m message, ids ...int) {
	encoded := m.encode()
	for _, id := range ids {
		encoded.Rank = id
		a.decision.Send = append(a.decision.Send, encoded)
	}
}

func (a *Authority) report(format string, values ...any) {
	a.decision.Changes = append(a.decision.Changes, "shmemrun: "+fmt.Sprintf(format, values...))
}

func count(pes int) string {
	if pes == 1 {
		return "1 PE"
	}
	return fmt.Sprint(pes, " PEs")
}

func remain(pes int) string {
	if pes == 1 {
		return "1 PE remains"
	}
	return count(pes) + " remain"
}
