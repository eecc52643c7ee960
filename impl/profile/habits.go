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

// tally sums traced operations by their site.
type tally map[*siteTimes]Habit

func (t *tally) add(site *siteTimes, count uint64, took time.Duration) {
	if *t == nil {
		*t = tally{}
	}
	sum := (*t)[site]
	(*t)[site] = Habit{Count: sum.Count + count, Time: sum.Time + took}
}

// habit takes each site's other calls to have been like the traced ones.
func (t tally) habit(where func(diag.Call) string) (sum Habit) {
	var (
		chief *siteTimes
		most  uint64
	)
	for site, part := range t {
		count := scale(part.Count, site.Calls, site.traced)
		sum.Count += count
		sum.Time += scale(part.Time, site.time(), site.timed)
		if count > most {
			chief, most = site, count
		}
	}
	if chief != nil {
		sum.Where = where(chief.Call)
	}
	return sum
}

// burst is a series of operations that counts only once it is long enough.
type burst struct {
	phase, length uint64
	time          time.Duration
}

// extend adds some operations, and passes on to a tally whatever now counts.
func (b *burst) extend(into *tally, least uint64, site *siteTimes, count uint64, took time.Duration) {
	before := b.length
	switch b.length, b.time = b.length+count, b.time+took; {
	case before >= least:
		into.add(site, count, took)
	case b.length >= least:
		into.add(site, b.length, b.time)
	}
}

// habits looks for patterns within each phase, which is what a PE does between two synchronisations.
type habits struct {
	small, serial, misaligned tally
	peers                     []peerHabits

	phase    uint64
	turns    burst
	served   [2]int // the last two PEs that were waited for alone, plus one
	inFlight struct {
		pe, peers int // the last PE, and how often that has changed
		time      time.Duration
	}
}

type peerHabits struct {
	burst   burst
	atomics *siteTimes // the last site that was seen to make one
}

// findHabits adds a traced call, which may be the first of a new phase.
func (r *Recorder) findHabits(site *siteTimes, t *Trace, newPhase bool) {
	h, took := &r.habits, t.End-t.Start
	if newPhase || site.Kind.waits() {
		h.synchronise()
	}
	switch {
	case site.Kind == Completion && t.Blocking:
		h.quiet(site, took)
	case t.PE < 0:
	case site.Kind == Atomic:
		h.peers[t.PE].atomics = site
	case site.Kind == Transfer && t.Bytes > 0 && t.PE != r.rank:
		h.transfer(site, took, t.Detail)
	}
}

// describeHabits completes a record's habits and peers.
func (r *Recorder) describeHabits(record *Record) {
	places := map[diag.Call]string{} // reading debug information is slow
	where := func(call diag.Call) string {
		if places[call] == "" {
			places[call] = call.String()
		}
		return places[call]
	}
	h := &r.habits
	record.Habits = Habits{
		Small: h.small.habit(where), Serial: h.serial.habit(where), Misaligned: h.misaligned.habit(where),
		Atomics:  r.sumSites(where, (*siteTimes).time, Atomic),
		Quiets:   r.sumSites(where, (*siteTimes).time, Completion),
		Queries:  r.sumSites(where, (*siteTimes).time, Query),
		Barriers: r.sumSites(where, (*siteTimes).time, Barrier, Collective),
	}
	polling := r.sumSites(where, func(s *siteTimes) time.Duration { return s.polling })
	record.Polling = Polling{polling.Time, polling.Where, r.flags}
	atomics := record.Habits.Atomics
	for pe, p := range r.peers {
		if p == (Peer{}) {
			continue
		}
		p.PE = pe
		p.Atomics.Time = scale(atomics.Time, min(p.Atomics.Count, atomics.Count), atomics.Count)
		if site := h.peers[pe].atomics; site != nil {
			p.Atomics.Where = where(site.Call)
		} else if p.Atomics.Count > 0 {
			p.Atomics.Where = atomics.Where
		}
		record.Peers = append(record.Peers, p)
	}
}

func (h *habits) synchronise() {
	h.phase++
	h.turns = burst{}
	h.served = [2]int{}
	h.inFlight.peers, h.inFlight.time = 0, 0
}

func (h *habits) transfer(site *siteTimes, took time.Duration, m Detail) {
	toPeer := &h.peers[m.PE].burst
	if m.Bytes <= smallSize {
		if toPeer.phase != h.phase {
			*toPeer = burst{phase: h.phase}
		}
		toPeer.extend(&h.small, burstCount, site, 1, took)
	} else { // the small ones around this are its flags
		*toPeer = burst{phase: h.phase}
	}
	if m.Bytes >= alignedSize && m.Addresses%alignment != 0 {
		h.misaligned.add(site, 1, took)
	}
	flying := &h.inFlight
	if m.Blocking && (m.Reading || m.Bytes >= awaitedSize) {
		h.serve(site, m.PE, took)
	} else if flying.time += took; flying.peers == 0 || flying.pe != m.PE {
		flying.pe, flying.peers = m.PE, flying.peers+1
	}
}

func (h *habits) quiet(site *siteTimes, took time.Duration) {
	if h.inFlight.peers == 1 {
		h.serve(site, h.inFlight.pe, h.inFlight.time+took)
	}
	h.inFlight.peers, h.inFlight.time = 0, 0
}

// serve notes a wait for one PE alone.
func (h *habits) serve(site *siteTimes, pe int, took time.Duration) {
	switch pe + 1 {
	case h.served[0]:
		h.turns.extend(&h.serial, serialPeers, site, 0, took)
		return
	case h.served[1]:
		h.turns = burst{length: 1}
	}
	h.served = [2]int{pe + 1, h.served[0]}
	h.turns.extend(&h.serial, serialPeers, site, 1, took)
}
