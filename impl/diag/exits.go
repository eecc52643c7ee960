package diag

import (
	"cmp"
	"slices"
	"time"
)

// Rounds holds, by group, the last round that a PE has entered.
type Rounds map[uint64]uint64

// Exits holds the PEs whose programs have ended while the job goes on, with their rounds. Nil rounds are unknown.
type Exits map[int]Rounds

// ShowExit shows that this PE's program has ended, and returns its rounds.
func (m *Monitor) ShowExit() Rounds {
	rounds := m.job.Entered()
	m.update(func(s *status) {
		s.Exited = true
		s.Final = rounds
	})
	return rounds
}

// ReadExit reports whether a PE has called ShowExit, and with which rounds.
func (m *Monitor) ReadExit(pe int) (_ Rounds, exited bool) {
	s := m.read(pe)
	return s.Final, s.Exited
}

// exitVerdict fails a wait that needs a PE which has exited. That takes two observations in a row, since the PE may
// have done its part and exited after the wait last looked.
func (m *Monitor) exitVerdict(entry *Entry, wait Wait, elapsed time.Duration) verdict {
	exits := m.job.Exits()
	if len(exits) == 0 {
		return verdict{}
	}
	needed := m.neededExits(wait, exits)
	if needed == nil && wait.AnyPE && m.allStandStill(entry, elapsed) {
		needed = exits.among(m.everyone())
	}
	confirmed := needed != nil && slices.Equal(needed, entry.neededExits)
	entry.neededExits = needed
	if !confirmed {
		return verdict{}
	}
	return verdict{err: ExitError(needed)}
}

// ExitError is the error of a wait that needs PEs which have exited.
func ExitError(pes []int) error {
	return PEFailed.Errorf("%s %s exited or finalized, so this wait can never end. Every PE must make its calls before it leaves",
		PEs(pes), plural(pes, "has", "have"))
}

// ExitCheck returns a test of waits against the exits so far. Its error counts if the wait has not ended by then.
func (m *Monitor) ExitCheck() func(Wait) error {
	exits := m.job.Exits()
	return func(wait Wait) error {
		if len(exits) == 0 {
			return nil
		}
		if needed := m.neededExits(wait, exits); needed != nil {
			return ExitError(needed)
		}
		return nil
	}
}

// rootCause names the PE that has gone, where a quicker member has already revoked the group for it.
func (m *Monitor) rootCause(entry *Entry, err error) error {
	if CodeOf(err) != PEFailed {
		return err
	}
	if entry.neededExits != nil {
		return ExitError(entry.neededExits)
	}
	return cmp.Or(m.job.Loss(), err)
}

// neededExits returns the PEs that have exited and without which a wait cannot end, or nil.
func (m *Monitor) neededExits(wait Wait, exits Exits) []int {
	if absent := exits.absentFrom(wait.Round); absent != nil {
		return absent
	}
	candidates := wait.AnyOf
	if wait.Blocker != NoPE {
		candidates = []int{wait.Blocker}
	} else if wait.AnyPE {
		candidates = m.everyone()
	}
	mayAct := func(pe int) bool { return pe != m.rank && !exits.has(pe) }
	if slices.ContainsFunc(candidates, mayAct) {
		return nil
	}
	return exits.among(candidates)
}

// allStandStill reports whether the PEs that remain have all sat in the same waits since an earlier survey.
func (m *Monitor) allStandStill(entry *Entry, elapsed time.Duration) bool {
	if m.job.Threaded() || elapsed < max(entry.nextSurvey, m.firstInquiry) && entry.neededExits == nil {
		return false
	}
	before := entry.survey
	entry.survey = m.survey()
	entry.nextSurvey = elapsed + m.lastInquiry
	return before != nil && standstill(before, entry.survey)
}

func (e Exits) has(pe int) bool {
	_, exited := e[pe]
	return exited
}

func (e Exits) among(pes []int) (exited []int) {
	for _, pe := range pes {
		if e.has(pe) {
			exited = append(exited, pe)
		}
	}
	return exited
}

// absentFrom returns the members that have exited before they came to a round, which may be nil.
func (e Exits) absentFrom(round *Round) (absent []int) {
	if round == nil {
		return nil
	}
	for _, pe := range round.Members {
		if rounds := e[pe]; rounds != nil && rounds[round.Group] < round.Sequence {
			absent = append(absent, pe)
		}
	}
	return absent
}
