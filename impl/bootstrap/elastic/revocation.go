package elastic

import (
	"fmt"
	"slices"

	"goshmem/impl/bootstrap/control"
)

// world is an epoch as the authority sees it.
type world struct {
	epoch     int
	members   []int       // processes, by rank
	ranks     map[int]int // of those that still take part, by process
	allgather *control.Allgather

	// While it is set up.
	unready map[int]bool // processes
	failure *message     // the first that one has reported

	cause    string       // of its revocation, or empty
	dead     []int        // ranks of those that no longer take part
	lost     []int        // of those, the ones that did not finalize
	cut      []int        // the two processes whose broken connection has revoked it
	unpolled map[int]bool // the processes whose last vote is still to come; nil unless it is being settled
	commits  int          // as its PEs tell when they regroup
	lastVote Vote
	judged   bool // see judge
}

func newWorld(epoch int, members []int) *world {
	w := &world{epoch: epoch, members: members, ranks: map[int]int{}, allgather: control.NewAllgather(len(members)), unready: map[int]bool{}}
	for rank, id := range members {
		w.ranks[id] = rank
		w.unready[id] = true
	}
	return w
}

func (w *world) has(id int) bool {
	_, found := w.ranks[id]
	return found
}

// living lists the processes that still take part, by rank.
func (w *world) living() []int {
	return slices.DeleteFunc(slices.Clone(w.members), func(id int) bool { return !w.has(id) })
}

func (w *world) noteAbsent(id int) {
	delete(w.ranks, id)
	delete(w.unpolled, id)
}

func (w *world) notePrepared(id int, vote Vote) {
	if !w.unpolled[id] {
		return
	}
	delete(w.unpolled, id)
	if vote.Number > w.lastVote.Number {
		w.lastVote = vote
	}
}

// worldOf returns the world with an epoch if it still matters and has the process, or nil.
func (a *Authority) worldOf(id, epoch int) *world {
	for _, w := range []*world{a.planned, a.present} {
		if w != nil && w.epoch == epoch && w.has(id) {
			return w
		}
	}
	return nil
}

func (a *Authority) offer(id int, m control.Message) error {
	w := a.worldOf(id, m.Number)
	if w == nil || w.cause != "" {
		return nil
	}
	answers, err := w.allgather.Offer(m.Data)
	a.answer(w, answers)
	return err
}

// answer sends what an allgather has addressed to ranks.
func (a *Authority) answer(w *world, answers []control.Message) {
	for _, answer := range answers {
		ids := w.living()
		if answer.Rank != control.Everyone {
			ids = []int{w.members[answer.Rank]}
		}
		spread := control.NewSpread(answer)
		for _, id := range ids {
			part := spread.For(w.ranks[id])
			part.Rank = id
			a.decision.Send = append(a.decision.Send, part)
		}
	}
}

// lose revokes the worlds that a process was in.
func (a *Authority) lose(id int, cause string, died bool) {
	for _, w := range []*world{a.present, a.planned} {
		if w == nil || !w.has(id) {
			continue
		}
		w.dead = append(w.dead, w.ranks[id])
		if died {
			w.lost = append(w.lost, w.ranks[id])
		}
		w.noteAbsent(id)
		a.revoke(w, cause)
	}
}

// revokeFor revokes a world at a PE's request. Only the first cause is trusted, since the rest may follow from it.
func (a *Authority) revokeFor(w *world, id int, m message) {
	if w.cause != "" {
		return
	}
	if other := m.Unreachable; len(other) == 1 && other[0] >= 0 && other[0] < len(w.members) {
		w.cut = []int{id, w.members[other[0]]}
	}
	a.revoke(w, fmt.Sprintf("PE %d has reported: %s", w.ranks[id], m.Text))
}

func (a *Authority) revoke(w *world, cause string) {
	living := w.living()
	if w.cause == "" {
		w.cause = cause
		w.unpolled = map[int]bool{}
		for _, id := range living {
			w.unpolled[id] = true
		}
	}
	a.send(message{Kind: kindRevoked, Epoch: w.epoch, Text: w.cause, Dead: slices.Sorted(slices.Values(w.dead))}, living...)
	if w == a.planned {
		a.planned = nil
	}
}

// settle decides the agreement that a revocation has interrupted, once every survivor has told its last vote. See
// World.Agree.
func (a *Authority) settle() {
	w := a.present
	if w == nil || w.unpolled == nil || len(w.unpolled) > 0 {
		return
	}
	w.unpolled = nil
	a.send(message{Kind: kindSettled, Epoch: w.epoch, Vote: w.lastVote}, w.living()...)
}
