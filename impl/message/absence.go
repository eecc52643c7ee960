package message

import (
	"slices"
	"time"

	"goshmem/impl/diag"
)

// This file ends the requests whose other side has destroyed the team or exited.
//
// A PE that destroys a team before the others goes on emptying its rings, which declines their offers. A receive that has
// lasted for a while asks its source once for a farewell. That comes behind the source's last message on the team.

// Leave cancels this PE's requests on the team, and drops the messages that it has not received. The other members hear of
// it when they need this PE, until Forget.
func (t *Team) Leave() {
	s := t.service
	s.mu.Lock()
	defer s.unlock()
	if s.links == nil {
		s.open()
	}
	s.leaving[t.key] = true
	t.dissolve()
}

// Forget is for a team that all members have destroyed. It does what is left of Leave.
func (t *Team) Forget() {
	s := t.service
	s.mu.Lock()
	defer s.unlock()
	delete(s.leaving, t.key)
	t.askers = nil
	t.dissolve()
}

// takeQuestion notes that the peer wants a team's farewell, or sends it now.
func (l *link) takeQuestion(key uint64) {
	if t := l.service.teamOf(key); t != nil {
		t.askers = append(t.askers, l)
	} else {
		l.reply(frame{kind: farewell, team: key})
	}
}

// takeFarewell notes it, and asks the next member at once if a receive may be from any source.
func (l *link) takeFarewell(key uint64) {
	t := l.service.teams[key]
	if t == nil || t.asked == nil {
		return
	}
	t.asked[l.pe] = answered
	if t.wildcards == 0 {
		return
	}
	for _, pe := range t.members[slices.Index(t.members, l.pe)+1:] {
		if pe != l.service.router.Rank && t.asked[pe] != answered {
			t.ask(pe)
			return
		}
	}
}

// inquiry is how far the question for a member's farewell has got.
type inquiry uint8

const (
	unasked inquiry = iota
	unanswered
	answered
)

// ask sends the question, unless that is done. A member that never receives would leave questions in its ring, so they stay out of
// the second half. It makes room once it has left a team.
func (t *Team) ask(pe int) {
	l := t.service.linkTo(pe)
	crowded := l.written-l.here(readAt).Load() > l.layout.ringSize/2
	if t.asked[pe] != unasked || crowded || !l.write(&frame{kind: question, team: t.key}) {
		return
	}
	if t.asked == nil {
		t.asked = map[int]inquiry{}
	}
	t.asked[pe] = unanswered
}

// checkPeersIfDue gives tests and short waits of a request the checks that one long wait would have.
func (r *Request) checkPeersIfDue() {
	now := time.Since(r.team.service.epoch)
	switch due := time.Duration(r.checkDue.Load()); {
	case due == 0:
		r.checkDue.Store(int64(now + diag.Notice))
	case now >= due:
		r.checkDue.Store(int64(now + diag.Refresh))
		r.checkPeers()
	}
}

// checkPeers ends a request that no other member can match any more.
func (r *Request) checkPeers() {
	t, s := r.team, r.team.service
	exits := s.exits() // first, since a PE's frames arrive before the news of its exit
	s.mu.Lock()
	defer s.unlock()
	if r.Ended() || r.message != nil || r.PE == t.rank || len(t.members) == 1 {
		return
	}
	peers := t.members
	if r.PE != Any {
		peers = t.members[r.PE : r.PE+1]
	}
	var exited []int
	for _, pe := range peers {
		switch _, hasExited := exits[pe]; {
		case pe == s.router.Rank || t.asked[pe] == answered:
		case hasExited:
			exited = append(exited, pe)
		default:
			if r.Receive {
				t.ask(pe) // one at a time, so that a receive from any source does not link all members
			}
			return
		}
	}
	r.abortUnlessMatched(r.absenceError(exited), peers)
}

// abortUnlessMatched first takes the frames that have come from some PEs.
func (r *Request) abortUnlessMatched(err error, pes []int) {
	s := r.team.service
	s.linkNewPeers()
	for _, l := range s.polled {
		if l.failure == nil && slices.Contains(pes, l.pe) {
			l.drain()
		}
	}
	if !r.Ended() && r.message == nil {
		r.abort(err)
	}
	s.bell.ring() // for the work that those frames have brought
}

func (r *Request) absenceError(exited []int) error {
	switch {
	case exited != nil:
		return diag.ExitError(exited)
	case !r.Receive:
		return r.unreceived()
	case r.PE == Any:
		return diag.Cancelled.Errorf("all other members have destroyed the team, so no message %s can come. Send every message first", r.topic())
	case r.Tag > MaxTag:
		return diag.Cancelled.Errorf("%s has destroyed %s, so it cannot make a team of it. Make the new team first",
			r.team.describe(r.PE), r.team.group.Name())
	}
	return diag.Cancelled.Errorf("%s has destroyed the team before it sent the message %s. Send every message first",
		r.team.describe(r.PE), r.topic())
}

func (r *Request) unreceived() error {
	return diag.Cancelled.Errorf("%s has destroyed the team before it received the message %s. Receive every message first",
		r.team.describe(r.PE), r.topic())
}
