package profile

import (
	"slices"
	"time"
)

const (
	pollRepeats        = 8                    // turns in a row that make a loop a poll
	pollWindow         = 64                   // the calls in which they must come
	pollGap            = 2 * time.Microsecond // a program that does more between two calls is working
	sleptCall, coldGap = 100 * time.Microsecond, 15 * time.Microsecond
	mostPending        = 1024 // samples that wait for a verdict
	pollPauses         = 2    // longer gaps that a poll may have all the same, since a thread that regains its core is slow at first
	// The CPU time from a sample to the next call of a poll includes switching back from the sampler, which takes longer on some machines.
	leastLead, mostLead = 10 * time.Microsecond, 100 * time.Microsecond
)

// moment is a sample, with the part of the run for which it stands.
type moment struct {
	place             Place
	time, cpu, weight time.Duration
	// A loop that works may keep its position outside the stack, and so seem to be in the same state at each query.
	// That alone therefore makes a poll only of a thread that has done nothing else for long, or that exchanges flags.
	mayWatchMemory bool
}

// turn is what a polling loop repeats.
type turn struct {
	place       Place
	pe          int
	word, value uint64
}

// pollFinder judges a thread's samples by the calls that follow them. The thread was polling if those come densely and
// get nowhere: tests fail, reads find what they found before, or the program is in the same state at a query as before.
type pollFinder struct {
	settle func(m moment, poll *Trace) // gets each moment once, with the last call of its poll or nil

	pending         []moment
	seen            []turn
	repeats, pauses int
	asked           bool // some of the calls seen were tests or reads
	last            Trace
	lead            time.Duration // the thread's CPU time at the first of the calls seen
	polled          bool          // the last verdict
	switching       time.Duration // the recent mean of that lead where the program had no part in it
}

func (f *pollFinder) sample(m moment) {
	if len(f.pending) > 0 {
		earlier := &f.pending[len(f.pending)-1]
		switch {
		case len(f.seen) > 0:
		case m.place == InProgram && m.cpu-earlier.cpu > f.longestLead():
			f.judge(false)
		case m.place == earlier.place: // it sleeps, has no core, or is in one long call
			earlier.weight += m.weight
			earlier.mayWatchMemory = m.mayWatchMemory
			return
		}
	}
	f.pending = append(f.pending, m)
	if len(f.pending) > mostPending {
		f.judge(false)
	}
}

func (f *pollFinder) trace(t *Trace) {
	if len(f.pending) == 0 {
		return
	}
	if len(f.seen) > 0 && t.Start-f.last.End > gapAfter(&f.last) {
		f.pauses++
	}
	interrupted := len(f.seen) > 0 && (t.Number != f.last.Number+1 || f.pauses > pollPauses)
	if t.Effect == Progress || interrupted || len(f.seen) == pollWindow {
		f.judge(false)
		return
	}
	if f.lead == 0 {
		f.lead = t.CPU
	}
	this := turn{t.Place, t.PE, t.Word, t.Value}
	switch known := slices.Contains(f.seen, this); {
	case t.Effect == Miss, known:
		f.repeats++
	case t.Effect == Read:
		f.repeats = 0
	}
	f.asked = f.asked || t.Effect != Idle
	f.seen, f.last = append(f.seen, this), *t
	if f.repeats == pollRepeats {
		f.judge(true)
	}
}

// gapAfter is the longest gap of a poll. A thread that has slept in a call comes back to cold caches.
func gapAfter(t *Trace) time.Duration {
	if t.End-t.Start > sleptCall {
		return coldGap
	}
	return pollGap
}

// judge settles the pending moments, given whether the calls since them were a poll.
func (f *pollFinder) judge(polling bool) {
	for _, m := range f.pending {
		if polling && f.belongs(m) {
			f.learnSwitching(m)
			f.settle(m, &f.last)
		} else {
			f.settle(m, nil)
		}
	}
	f.pending, f.seen = f.pending[:0], f.seen[:0]
	f.repeats, f.pauses, f.lead = 0, 0, 0
	f.asked, f.polled = false, polling
}

// learnSwitching uses the samples that found the thread in a quick call of a poll.
func (f *pollFinder) learnSwitching(m moment) {
	if lead := f.lead - m.cpu; m.place.inCall() && f.last.End-f.last.Start < pollGap && lead > 0 && lead < mostLead {
		f.switching += (lead - f.switching) / 4
	}
}

func (f *pollFinder) longestLead() time.Duration { return min(max(3*f.switching, leastLead), mostLead) }

// belongs tells a moment of the poll from one of the work, the sleep or the other call that came before it.
func (f *pollFinder) belongs(m moment) bool {
	if !f.asked && !m.mayWatchMemory {
		return false
	}
	if m.place.inCall() {
		return slices.ContainsFunc(f.seen, func(t turn) bool { return t.place == m.place })
	}
	return f.lead-m.cpu <= f.longestLead() && (f.polled || f.last.Start-m.time <= samplePeriod)
}
