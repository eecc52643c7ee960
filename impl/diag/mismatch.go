package diag

import (
	"fmt"
	"slices"
	"strings"
)

// Disagree shows a round to which another member has come with another call or other arguments, and returns the error.
// Its message needs the calls of all members, so the caller keeps the entry until each has settled its own.
func (m *Monitor) Disagree(entry *Entry, wait Wait) error {
	wait = m.show(entry, wait)
	return jobError(Mismatch, func() string {
		allShown := func(statuses []status) bool {
			mayShow := func(pe int) bool { return !statuses[pe].hasLeft(wait.Round) }
			return !slices.ContainsFunc(absent(statuses, wait.Round), mayShow)
		}
		return explainMismatch(m.surveyUntil(allShown), wait)
	})
}

// Fail tells the job of a mismatch, which ends it unless errors return.
func (m *Monitor) Fail(call Call, mismatch error) { m.job.Failed(call, mismatch) }

// Withdraw is Disagree for a member that has found an error of its own in the middle of a call.
func (m *Monitor) Withdraw(entry *Entry, wait Wait, cause error) {
	wait.Text = cause.Error()
	m.show(entry, wait)
}

func explainMismatch(statuses []status, mine Wait) string {
	var (
		w                        wording
		classes, routines, calls Tally
		terms                    = make([]Tally, len(mine.Round.Terms))
	)
	for _, pe := range mine.Round.Members {
		wait := statuses[pe].in(mine.Round)
		if wait == nil {
			continue
		}
		if wait.Text != "" { // it has withdrawn
			return fmt.Sprintf("%s: PE %d: %s.%s", wait.Routine, pe, strings.TrimSuffix(wait.Text, "."), calledAt(wait.Site))
		}
		classes.Add(pe, wait.Round.Class)
		routines.Add(pe, wait.Routine)
		calls.Add(pe, w.call(*wait))
		for i, term := range wait.Round.Terms[:min(len(terms), len(wait.Round.Terms))] {
			terms[i].Add(pe, term.Verb+" "+term.Value)
		}
	}
	for i, term := range mine.Round.Terms {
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
	seen := calls.Join(" called ", ", ")
	left := slices.DeleteFunc(absent(statuses, mine.Round), func(pe int) bool { return !statuses[pe].hasLeft(mine.Round) })
	if len(left) > 0 {
		seen += fmt.Sprintf(", and %s %s left it", PEs(left), plural(left, "has", "have"))
	}
	return fmt.Sprintf("%s: collective calls differ on %s: %s. Every PE must make the same collective calls in the same order.",
		mine.Routine, mine.Round.Name, seen)
}

// hasLeft reports whether a PE takes no further part in a round's group, and so no longer shows its call there.
func (s status) hasLeft(round *Round) bool { return s.Exited || s.Revoked[round.Group] != 0 }
