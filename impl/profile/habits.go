package profile

import (
	"time"

	"goshmem/impl/diag"
)

const (
	smallSize  = 256 // the fixed cost of a transfer outweighs the copy up to here
	burstCount = 8   // a few small transfers to one PE are a protocol; more are an array sent in pieces

	awaitedSize = 4096 // a smaller put is buffered, so its caller does not wait for the peer
	serialPeers = 3    // two are a stencil's neighbours

	alignedSize, alignment = 1024, 8
)

// tally sums operations, and finds the call that made most of them by Boyer and Moore's majority vote.
type tally struct {
	count, lead uint64
	time        time.Duration
	leader      diag.Call
}

func (t *tally) add(call diag.Call, count uint64, took time.Duration) {
	t.count, t.time = t.count+count, t.time+took
	if t.lead == 0 {
		t.leader = call
	}
	if t.leader == call {
		t.lead++
	} else {
		t.lead--
	}
}

func (t *tally) habit(places map[diag.Call]string) Habit {
	if t.count == 0 {
		return Habit{}
	}
	if places[t.leader] == "" {
		places[t.leader] = t.leader.String()
	}
	return Habit{t.count, t.time, places[t.leader]}
}

// burst is a series of operations that counts only once it is long enough.
type burst struct {
	phase, length uint64
	time          time.Duration
}

// extend adds some operations, and passes on to a tally whatever now counts.
func (b *burst) extend(into *tally, least uint64, call diag.Call, count uint64, took time.Duration) {
	before := b.length
	switch b.length, b.time = b.length+count, b.time+took; {
	case before >= least:
		into.add(call, count, took)
	case b.length >= least:
		into.add(call, b.length, b.time)
	}
}

// habits looks for patterns within each phase, which is what a PE does between two synchronisations.
type habits struct {
	small, serial, misaligned tally

	phase    uint64
	turns    burst
	served   [2]int // the last two PEs that were waited for alone, plus one
	inFlight struct {
		pe, peers int // the last PE, and how often that has changed
		time      time.Duration
	}
}

func (h *habits) synchronise() {
	h.phase++
	h.turns = burst{}
	h.served = [2]int{}
	h.inFlight.peers, h.inFlight.time = 0, 0
}

func (h *habits) transfer(call diag.Call, took time.Duration, m Move, toPeer *burst) {
	if m.Bytes <= smallSize {
		if toPeer.phase != h.phase {
			*toPeer = burst{phase: h.phase}
		}
		toPeer.extend(&h.small, burstCount, call, 1, took)
	}
	if m.Bytes >= alignedSize && m.Addresses%alignment != 0 {
		h.misaligned.add(call, 1, took)
	}
	flying := &h.inFlight
	if m.Blocking && (m.Reading || m.Bytes >= awaitedSize) {
		h.serve(call, m.PE, took)
	} else if flying.time += took; flying.peers == 0 || flying.pe != m.PE {
		flying.pe, flying.peers = m.PE, flying.peers+1
	}
}

func (h *habits) quiet(call diag.Call, took time.Duration) {
	if h.inFlight.peers == 1 {
		h.serve(call, h.inFlight.pe, h.inFlight.time+took)
	}
	h.inFlight.peers, h.inFlight.time = 0, 0
}

// serve notes a wait for one PE alone.
func (h *habits) serve(call diag.Call, pe int, took time.Duration) {
	switch pe + 1 {
	case h.served[0]:
		h.turns.extend(&h.serial, serialPeers, call, 0, took)
		return
	case h.served[1]:
		h.turns = burst{length: 1}
	}
	h.served = [2]int{pe + 1, h.served[0]}
	h.turns.extend(&h.serial, serialPeers, call, 1, took)
}
