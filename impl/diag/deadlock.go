package diag

import (
	"fmt"
	"slices"
)

// edge is one wait in a cycle of PEs that block each other.
type edge struct {
	pe     int
	serial uint64
	// stuck means that the wait before cannot end until this one has. Without it, the two only stand in one queue.
	stuck   bool
	holds   bool   // the PE holds the lock that the one before waits for
	message bool   // the one before waits for a message from or to the PE
	group   uint64 // on which the one before waits, or 0
}

// deadlock finds out whether a wait can never end, whatever the timing. That counts as a time-out, and revokes every group
// on which the cycle waits.
func (m *Monitor) deadlock(wait Wait) verdict {
	if wait.Blocker == NoPE {
		return verdict{}
	}
	if cause := m.threadingCause(wait); cause != "" {
		return verdict{err: m.deadlockError(wait, cause)}
	}
	if m.job.Threaded() {
		return verdict{}
	}
	cycle := m.stuckCycle(wait)
	if cycle == nil {
		return verdict{}
	}
	if v, revoked := m.revocationIn(cycle, wait); revoked {
		return v
	}
	v := verdict{err: m.deadlockError(wait, causeOf(cycle)), revoked: revocations{}}
	for _, e := range cycle {
		if e.group != 0 {
			v.revoked[e.group] = Timeout
		}
	}
	return v
}

func (m *Monitor) deadlockError(wait Wait, cause string) error {
	return jobError(Timeout, func() string {
		return fmt.Sprintf("%s: PE %d: deadlock: %s.\n%s", wait.Routine, m.rank, cause, m.report(m.surveyUntil(settled)))
	})
}

// threadingCause returns the cause and remedy of a deadlock that shows without a cycle, or nothing.
func (m *Monitor) threadingCause(wait Wait) string {
	if m.setsDiffer(wait) {
		return "PEs differ in their thread level, since a later shmem_init_thread raised it on some of them, and so cannot meet on an " +
			"active set. Ask for SHMEM_THREAD_MULTIPLE on every PE at the same point"
	}
	if m.job.Threaded() && m.abandoned(wait) {
		return "a PE is finalizing, and has left out a collective call that this one waits in. Every member must make that call first"
	}
	return ""
}

// stuckCycle looks for a cycle twice, because locks change hands while it reads one PE after another.
func (m *Monitor) stuckCycle(wait Wait) []edge {
	cycle := m.cycle(wait)
	if !slices.ContainsFunc(cycle, func(e edge) bool { return e.stuck }) || !slices.Equal(cycle, m.cycle(wait)) {
		return nil
	}
	return cycle
}

// revocationIn reports whether any PE has revoked a group on which a cycle waits. The waits on that group then fail
// and not the others, so the verdict has an error only if this PE's is one of them.
func (m *Monitor) revocationIn(cycle []edge, wait Wait) (_ verdict, revoked bool) {
	for pe, s := range m.survey() {
		if wait.Round != nil && s.Revoked[wait.Round.Group] != 0 {
			return revokedBy(pe, s, wait.Round), true
		}
		revoked = revoked || slices.ContainsFunc(cycle, func(e edge) bool { return s.Revoked[e.group] != 0 })
	}
	return verdict{}, revoked
}

func causeOf(cycle []edge) string {
	if slices.ContainsFunc(cycle, func(e edge) bool { return e.message }) {
		return "PEs wait for each other, and none has made the send, receive or shmemx_team_create that the other needs. Check the " +
			"PEs, tags and lists below. A large send waits for its receive, so use shmemx_send_nb where two PEs send to each other"
	}
	if slices.ContainsFunc(cycle, func(e edge) bool { return e.holds }) {
		return "a PE holds a lock and waits for a PE that needs it. Release a lock before a collective call, and take locks in " +
			"the same order on every PE"
	}
	return "PEs wait for each other in different collective calls. The members of a team or active set must make the same " +
		"calls in the same order"
}

// setsDiffer reports whether a round waits for a PE that has taken the same active set for another.
func (m *Monitor) setsDiffer(wait Wait) bool {
	if wait.Round == nil || wait.Round.Set != SetByMembers {
		return false
	}
	next := m.read(wait.Blocker)
	if next.Raised == nil || next.Raised[wait.Round.Group] >= wait.Round.Sequence {
		return false
	}
	return slices.ContainsFunc(next.Waits, func(other Wait) bool {
		return other.Round != nil && other.Round.Set == SetBySync && slices.Equal(other.Round.Members, wait.Round.Members)
	})
}

// abandoned reports whether a round waits for a PE that is finalizing without having entered it, which no other thread
// can mend.
func (m *Monitor) abandoned(wait Wait) bool {
	if wait.Round == nil || wait.Round.Last {
		return false
	}
	next := m.read(wait.Blocker)
	if next.Entered == nil || len(next.Waits) != 1 || next.Waits[0].Round == nil {
		return false
	}
	return next.Waits[0].Round.Last && next.Entered[wait.Round.Group] < wait.Round.Sequence
}

// cycle follows the chain of PEs that block a wait, and returns it if it leads back to this PE.
func (m *Monitor) cycle(wait Wait) (cycle []edge) {
	for waiter := m.rank; wait.Blocker >= 0 && wait.Blocker < m.size; {
		pe := wait.Blocker
		next := m.read(pe)
		// The PEs of a cycle that leaves this one out find it themselves.
		if next.Entered == nil || len(next.Waits) != 1 || slices.ContainsFunc(cycle, func(e edge) bool { return e.pe == pe }) {
			return nil
		}
		e := edge{pe: pe, serial: next.Waits[0].Serial}
		if wait.Round != nil {
			e.group = wait.Round.Group
		}
		switch ahead := next.Waits[0].Lock; {
		case wait.Message:
			if !standsStill(waiter, wait.Traffic, pe, next.Waits[0].Traffic) {
				return nil
			}
			e.stuck, e.message = true, true
		case wait.Lock != nil && ahead != nil && *ahead == *wait.Lock:
		case wait.Lock != nil:
			if !m.job.Holds(pe, *wait.Lock) {
				return nil
			}
			e.stuck, e.holds = true, true
		case next.in(wait.Round) == nil:
			if next.Entered[wait.Round.Group] >= wait.Round.Sequence {
				return nil
			}
			e.stuck = true
		}
		cycle = append(cycle, e)
		if pe == m.rank {
			return cycle
		}
		waiter, wait = pe, next.Waits[0]
	}
	return nil
}
