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
	return withLine(wait.Routine, w.once(wait.Site, wait.Site.line))
}

func (w *wording) cause(wait Wait) string {
	switch round := wait.Round; {
	case wait.Lock != nil:
		return w.once(*wait.Lock, func() string {
			return fmt.Sprintf("waiting for the lock at %v, which PE %d holds", *wait.Lock, w.holder(wait))
		})
	case round != nil:
		return w.once([2]uint64{round.Group, round.Sequence}, func() string {
			name := round.Name
			if group := fmt.Sprint(round.Group); w.once(name, func() string { return group }) != group {
				name = strings.Replace(name, "the ", "another ", 1)
			}
			if missing := absent(w.statuses, round); len(missing) > 0 {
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

func absent(statuses []status, round *Round) []int {
	return slices.DeleteFunc(slices.Clone(round.Members), func(pe int) bool { return statuses[pe].in(round) != nil })
}
