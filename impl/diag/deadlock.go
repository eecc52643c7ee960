package diag

import "slices"

// link is one wait in a ring of PEs that block each other.
type link struct {
	pe     int
	serial uint64
	// stuck means that the wait before cannot end until this one has. Without it, the two only stand in one line.
	stuck, holds bool
}

// deadlock returns the cause and remedy if a wait is part of a ring that is stuck whatever the timing. It looks twice,
// because locks change hands while it reads one PE after another.
func (m *Monitor) deadlock(wait Wait) string {
	if m.setsDiffer(wait) {
		return "PEs differ in their thread level, since a later shmem_init_thread raised it on some of them, and so cannot meet on an " +
			"active set. Ask for SHMEM_THREAD_MULTIPLE on every PE at the same point"
	}
	if m.job.Threaded() {
		if m.abandoned(wait) {
			return "a PE is finalizing, and has left out a collective call that this one waits in. Every member must make that call first"
		}
		return ""
	}
	switch ring := m.ring(wait); {
	case !slices.ContainsFunc(ring, func(l link) bool { return l.stuck }) || !slices.Equal(ring, m.ring(wait)):
		return ""
	case slices.ContainsFunc(ring, func(l link) bool { return l.holds }):
		return "a PE holds a lock and waits for a PE that needs it. Release a lock before a collective call, and take locks in " +
			"the same order on every PE"
	}
	return "PEs wait for each other in different collective calls. The members of a team or active set must make the same " +
		"calls in the same order"
}

// setsDiffer reports whether a meeting waits for a PE that has taken the same active set for another.
func (m *Monitor) setsDiffer(wait Wait) bool {
	if wait.Meeting == nil || wait.Meeting.Set != SetByMembers {
		return false
	}
	next := m.read(wait.Blocker)
	if next.Raised == nil || next.Raised[wait.Meeting.Group] >= wait.Meeting.Sequence {
		return false
	}
	return slices.ContainsFunc(next.Waits, func(other Wait) bool {
		return other.Meeting != nil && other.Meeting.Set == SetBySync && slices.Equal(other.Meeting.Members, wait.Meeting.Members)
	})
}

// abandoned reports whether a meeting waits for a PE that is finalizing without having entered it, which no other thread
// can mend.
func (m *Monitor) abandoned(wait Wait) bool {
	if wait.Meeting == nil || wait.Meeting.Last {
		return false
	}
	next := m.read(wait.Blocker)
	if next.Entered == nil || len(next.Waits) != 1 || next.Waits[0].Meeting == nil {
		return false
	}
	return next.Waits[0].Meeting.Last && next.Entered[wait.Meeting.Group] < wait.Meeting.Sequence
}

// ring follows the chain of PEs that block a wait, and returns it if it leads back to this PE.
func (m *Monitor) ring(wait Wait) (ring []link) {
	for wait.Blocker >= 0 && wait.Blocker < m.size {
		pe, next := wait.Blocker, m.read(wait.Blocker)
		// The PEs of a ring that leaves this one out find it themselves.
		if next.Entered == nil || len(next.Waits) != 1 || slices.ContainsFunc(ring, func(l link) bool { return l.pe == pe }) {
			return nil
		}
		l := link{pe: pe, serial: next.Waits[0].Serial}
		switch ahead := next.Waits[0].Lock; {
		case wait.Lock != nil && ahead != nil && *ahead == *wait.Lock:
		case wait.Lock != nil:
			if l.stuck, l.holds = true, m.job.Holds(pe, *wait.Lock); !l.holds {
				return nil
			}
		case next.in(wait.Meeting) == nil:
			if l.stuck = next.Entered[wait.Meeting.Group] < wait.Meeting.Sequence; !l.stuck {
				return nil
			}
		}
		if ring, wait = append(ring, l), next.Waits[0]; pe == m.rank {
			return ring
		}
	}
	return nil
}
