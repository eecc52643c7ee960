package message

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"goshmem/impl/diag"
)

// disputeGrace is how long a leader that has seen different lists waits for PEs that are in only some of them.
const disputeGrace = time.Second

// leader is the state of the member that leads a meeting. Its maps are by member.
type leader struct {
	*Meeting
	applications map[int]application
	otherLists   map[int][]int // those that differ from the leader's
	receives     map[int]*Request
	missing      []int     // without which it cannot decide
	disputed     time.Time // when it first saw different lists
	mismatch     error
	failure      error // of a receive
}

func (m *Meeting) lead(mine application) ([][]byte, error) {
	l := leader{Meeting: m, applications: map[int]application{m.Team.rank: mine}, otherLists: map[int][]int{}, receives: map[int]*Request{}}
	l.listenTo(m.Members)
	l.review()
	err := m.Team.service.drive(l.decided, func() diag.Wait {
		for _, member := range l.missing {
			l.receives[member].checkPeers()
		}
		return m.describe(l.missing, l.hasNews)
	})
	err = cmp.Or(l.mismatch, err, l.failure)
	outcome := l.outcome(err)
	for member, r := range l.receives {
		r.Cancel()
		if err != nil && r.err == nil { // it has come just too late, and needs the answer too
			_ = l.note(member, r) // nothing is left to fail
		}
	}
	text := encode(outcome)
	for member, a := range l.applications {
		if member != m.Team.rank {
			m.send(member, answerTags|int(a.Attempt), text)
		}
	}
	return outcome.Values, err
}

func (l *leader) outcome(err error) (outcome answer) {
	switch {
	case l.mismatch != nil:
		return answer{Code: diag.Mismatch, Error: l.mismatch.Error()}
	case err != nil:
		return answer{Code: diag.CodeOf(err), Error: fmt.Sprintf("no team was made: PE %d has given up %s", l.Rank(), l.awaiting(l.missing))}
	}
	for _, member := range l.Members {
		outcome.Values = append(outcome.Values, l.applications[member].Value)
	}
	return outcome
}

func (l *leader) listenTo(members []int) {
	for _, member := range members {
		if member != l.Team.rank && l.receives[member] == nil {
			l.receives[member] = l.receive(member, applicationTags|l.Tag)
		}
	}
}

// note takes what a receive has brought.
func (l *leader) note(member int, r *Request) error {
	var a application
	if err := r.decode(&a); err != nil {
		return err
	}
	delete(l.applications, member)
	delete(l.otherLists, member)
	if a.Members == nil {
		return nil
	}
	if slices.Equal(a.Members, l.Members) {
		a.Members = l.Members // or a large team would keep a copy for each member
	} else {
		l.otherLists[member] = a.Members
	}
	l.applications[member] = a
	return nil
}

// decided takes the applications that have come, and reports whether the leader can answer. It goes on listening to a
// member that has applied, since that may give up and apply again.
func (l *leader) decided() bool {
	changed := false
	for member, r := range l.receives {
		if !r.Ended() {
			continue
		}
		if l.failure = l.note(member, r); l.failure != nil {
			return true
		}
		l.receives[member] = l.receive(member, applicationTags|l.Tag)
		changed = true
	}
	if changed {
		l.review()
		return false
	}
	allHaveApplied := len(l.applications) > len(l.receives)
	return allHaveApplied || len(l.missing) == 0 && time.Since(l.disputed) > disputeGrace
}

func (l *leader) hasNews() bool {
	for _, r := range l.receives {
		if r.Ended() {
			return true
		}
	}
	return false
}

// review works out whom to wait for: those that are in every list.
func (l *leader) review() {
	l.missing = slices.DeleteFunc(slices.Clone(l.Members), func(member int) bool { return l.applications[member].Members != nil })
	if len(l.otherLists) == 0 {
		return
	}
	for _, list := range l.otherLists {
		l.listenTo(list)
		l.missing = slices.DeleteFunc(l.missing, func(member int) bool { return !slices.Contains(list, member) })
	}
	l.mismatch = l.explainLists()
	if l.disputed.IsZero() {
		l.disputed = time.Now()
		l.Team.service.failed(l.Call, l.mismatch)
	}
}

func (l *leader) explainLists() error {
	var lists diag.Tally
	for member, pe := range l.Team.members {
		if a, applied := l.applications[member]; applied {
			lists.Add(pe, listOf(a.Members))
		}
	}
	return diag.Mismatch.Errorf("no team was made, since the lists of members %s differ: %s. All members must pass the same list, in the "+
		"same order", l.Team.topic(l.Tag), lists.Join(" passed ", ", "))
}
