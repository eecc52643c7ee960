package message

import (
	"fmt"

	"goshmem/impl/diag"
)

// review is what a long wait does now and then.
func (r *Request) review(call diag.Call, limited bool) diag.Wait {
	r.checkPeers()
	return r.describe(call, limited)
}

// describe is the wait for a request. One with a limit of its own ends in any case, and so is no part of a deadlock.
func (r *Request) describe(call diag.Call, limited bool) diag.Wait {
	t := r.team
	t.service.mu.Lock()
	defer t.service.unlock()
	peer := r.PE
	var text string
	switch m := r.message; {
	case r.gate != nil:
		peer = t.rank
		text = "waiting for its stream to get to the message " + r.topic()
	case m != nil:
		peer = int(m.source)
		text = fmt.Sprintf("waiting for the data of a message from %s %s", t.describe(peer), t.topic(int(m.tag)))
	case r.Receive:
		text = fmt.Sprintf("waiting for a message from %s %s", t.describe(peer), r.topic())
	default:
		text = fmt.Sprintf("waiting for %s to receive a message of %d bytes %s", t.describe(peer), r.size, r.topic())
	}
	return t.waitFor(peer, diag.Wait{Call: call, Text: text, Transient: limited}, r.Ended)
}

// waitFor completes the description of a wait for a member, which may be Any. The caller holds the lock.
func (t *Team) waitFor(member int, wait diag.Wait, over func() bool) diag.Wait {
	wait.Blocker, wait.AnyOf, wait.Limit = diag.NoPE, t.members, t.group.Timeout()
	if member == Any {
		return wait
	}
	wait.AnyOf = t.members[member : member+1]
	// A program that gives the team a time-out may count on it, and a deadlock would revoke the teams of the others' waits.
	if wait.Transient || wait.Limit > 0 {
		return wait
	}
	if traffic := t.service.traffic(); traffic != nil && !over() {
		wait.Blocker, wait.Message, wait.Traffic = t.members[member], true, traffic
	}
	return wait
}

// Traffic returns the state of the PE's messages, or nil if one may move by itself.
func (s *Service) Traffic() *diag.Traffic {
	if !s.mu.TryLock() {
		return nil
	}
	defer s.unlock()
	return s.traffic()
}

func (s *Service) traffic() *diag.Traffic {
	if s.backlog > 0 || s.gated.first != nil {
		return nil
	}
	traffic := &diag.Traffic{Listening: s.listening(), Rings: map[int]diag.Rings{}}
	for _, l := range s.polled {
		if l.grants.Len() > 0 || l.granted.Len() > 0 || l.granting.first != nil || l.reading.first != nil {
			return nil
		}
		full := l.unannounced.first != nil
		if full && l.heard != l.here(readAt).Load() {
			return nil
		}
		traffic.Rings[l.pe] = diag.Rings{Written: l.written, Read: l.read.now, Told: l.read.told, Heard: l.heard, Full: full}
	}
	return traffic
}
