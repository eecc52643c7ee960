package diag

import (
	"fmt"
	"slices"
	"strings"
)

// Report groups the job's PEs by what they are doing.
func (m *Monitor) Report() string { return m.report(m.survey()) }

func (m *Monitor) report(statuses []status) string {
	m.findPolls(statuses)
	return report(statuses)
}

func report(statuses []status) string {
	var (
		tally Tally
		w     = wording{statuses: statuses}
	)
	for pe, s := range statuses {
		switch {
		case s.noAnswer:
			tally.Add(pe, "no answer")
		case s.Exited:
			tally.Add(pe, "exited")
		case s.Poll != nil:
			tally.Add(pe, "polling with "+w.call(s.Poll.Wait)+": "+s.Poll.Text)
		case len(s.Waits) == 0:
			tally.Add(pe, "in application code")
		default:
			texts := make([]string, len(s.Waits))
			for i, wait := range s.Waits {
				texts[i] = w.call(wait) + ": " + w.cause(wait)
			}
			slices.Sort(texts)
			for _, text := range slices.Compact(texts) {
				tally.Add(pe, "in "+text)
			}
		}
	}
	return "  " + tally.Join(": ", "\n  ")
}

// wording describes waits, and works out only once what many of them share.
type wording struct {
	statuses []status
	known    map[any]string
}

func (w *wording) once(key any, work func() string) string {
	if w.known == nil {
		w.known = map[any]string{}
	}
	if _, ok := w.known[key]; !ok {
		w.known[key] = work()
	}
	return w.known[key]
}

func (w *wording) call(wait Wait) string {
	return placed(wait.Routine, w.once(wait.Site, wait.Site.line))
}

func (w *wording) cause(wait Wait) string {
	switch meeting := wait.Meeting; {
	case wait.Lock != nil:
		return w.once(*wait.Lock, func() string {
			return fmt.Sprintf("waiting for the lock at %v, which PE %d holds", *wait.Lock, w.holder(wait))
		})
	case meeting != nil:
		return w.once([2]uint64{meeting.Group, meeting.Sequence}, func() string {
			name := meeting.Name
			if group := fmt.Sprint(meeting.Group); w.once(name, func() string { return group }) != group {
				name = strings.Replace(name, "the ", "another ", 1)
			}
			if missing := absent(w.statuses, meeting); len(missing) > 0 {
				return fmt.Sprintf("on %s, where %s %s not arrived", name, PEs(missing), plural(missing, "has", "have"))
			}
			return "on " + name + ", where all have arrived"
		})
	}
	return wait.Text
}

// holder follows a lock's queue to its head.
func (w *wording) holder(wait Wait) int {
	for range w.statuses {
		ahead := w.statuses[wait.Blocker].Waits
		i := slices.IndexFunc(ahead, func(other Wait) bool { return other.Lock != nil && *other.Lock == *wait.Lock })
		if i < 0 {
			break
		}
		wait = ahead[i]
	}
	return wait.Blocker
}

func absent(statuses []status, meeting *Meeting) []int {
	return slices.DeleteFunc(slices.Clone(meeting.Members), func(pe int) bool { return statuses[pe].in(meeting) != nil })
}

// Disagree ends the job because another member came to this PE's meeting with another call or other arguments.
func (m *Monitor) Disagree(wait Wait) {
	wait = m.show(&Watch{}, wait)
	m.Fail(func() string {
		return disagreement(m.surveyUntil(func(all []status) bool { return len(absent(all, wait.Meeting)) == 0 }), wait)
	})
}

func disagreement(statuses []status, mine Wait) string {
	var (
		w                        wording
		classes, routines, calls Tally
		terms                    = make([]Tally, len(mine.Meeting.Terms))
	)
	for _, pe := range mine.Meeting.Members {
		if wait := statuses[pe].in(mine.Meeting); wait != nil {
			classes.Add(pe, wait.Meeting.Class)
			routines.Add(pe, wait.Routine)
			calls.Add(pe, w.call(*wait))
			for i, term := range wait.Meeting.Terms[:min(len(terms), len(wait.Meeting.Terms))] {
				terms[i].Add(pe, term.Verb+" "+term.Value)
			}
		}
	}
	for i, term := range mine.Meeting.Terms {
		if terms[i].Differs() && !classes.Differs() {
			text := fmt.Sprintf("%s: %ss differ: %s. Every PE must pass the same %s.", mine.Routine, term.Noun, terms[i].Join(" ", ", "), term.Noun)
			if calls.Differs() {
				return text + " " + calls.Join(" called ", ", ") + "."
			}
			return text + calledAt(mine.Site)
		}
	}
	if classes.Differs() && !routines.Differs() { // a realloc of NULL or to 0 bytes, or a finalize that is not the last
		return fmt.Sprintf("%s: the call means one thing on %s and another on the rest. Every PE must pass the same arguments, "+
			"and must have called shmem_init equally often.%s", mine.Routine, PEs(classes.smallest()), calledAt(mine.Site))
	}
	return fmt.Sprintf("%s: collective calls differ on %s: %s. Every PE must make the same collective calls in the same order.",
		mine.Routine, mine.Meeting.Name, calls.Join(" called ", ", "))
}
