package collective

import (
	"slices"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// In an exchange that folds nothing, each member fetches the parts that are meant for it. It reads a symmetric source
// where that lies, whatever the other buffers are.

func (s *staging) prepareCopies(x *Exchange) error {
	if s.pattern.pairwise() {
		s.listDescriptors()
		return nil
	}
	// A source among the parts that are received moves to its own first, where no other member's data lands on it.
	source, own := &s.sends[s.call.Root], s.receives[s.rank]
	if own.n == source.n && slices.ContainsFunc(s.receives, source.overlaps) {
		if err := s.copy(own.pointer, source.pointer, own.n); err != nil {
			return err
		}
		*source = own
		s.sends[s.rank] = own
	}
	s.mine.source = s.symmetricAddress(*source)
	if s.pattern == TeamBroadcast || s.pattern == TeamAllGather {
		s.mine.dest = s.symmetricAddress(x.dest(s.rank, len(s.members)))
	}
	return nil
}

// listDescriptors shows each member the length of its part, and its address unless the parts are staged.
func (s *staging) listDescriptors() {
	table := s.descriptorTable()
	staged := false
	for member, part := range s.sends {
		table[member] = descriptor{s.symmetricAddress(part), part.n}
		if part.n > 0 && !staged {
			at := table[member].at
			inAnotherSegment := s.mine.source.Segment != memory.Control && s.mine.source.Segment != at.Segment
			staged = at.Segment == memory.Control || inAnotherSegment || s.isOverwritten(member)
			s.mine.source = at
		}
	}
	if staged {
		s.mine.source = memory.Address{}
	}
}

// isOverwritten reports whether the part for a member lies where another is received.
func (s *staging) isOverwritten(member int) bool {
	for from, part := range s.receives {
		if part.overlaps(s.sends[member]) && (from != s.rank || member != s.rank) {
			return true
		}
	}
	return false
}

func (s *staging) copySteps() (err error) {
	if s.pattern.pairwise() {
		if s.descriptors, err = s.fetchDescriptors(); err != nil {
			return err
		}
	}
	for member := range s.staggered {
		if err := s.compareCounts(member); err != nil {
			return s.withdraw(err)
		}
	}
	steps := max(s.steps(), 1) // the round after the first step tells of counts that differ
	outsideHeap := func(o offer) bool { return o.longest > 0 && o.source.Segment != memory.Heap }
	if len(s.onHost) == 1 && !slices.ContainsFunc(s.offers, outsideHeap) { // no piece passes through a window
		steps, s.cellSize = 1, s.cellSize*uint64(steps)
	}
	for step := range steps {
		if err := s.copyStep(step); err != nil {
			return err
		}
		if err := s.endStep(step); err != nil {
			return err
		}
	}
	return nil
}

// sentBy returns what a member has for this PE.
func (s *staging) sentBy(member int) descriptor {
	switch {
	case s.pattern.pairwise():
		return s.descriptors[member]
	case s.pattern == TeamGatherV && s.rank != s.call.Root:
		return descriptor{}
	}
	return descriptor{s.offers[member].source, s.offers[member].longest}
}

func (s *staging) compareCounts(member int) error {
	sent, expected := s.sentBy(member).n, s.receives[member].n
	if sent == expected {
		return nil
	}
	return diag.Mismatch.Errorf("counts differ: PE %d sends %d elements, but PE %d expects %d. A sender's count must equal its receiver's",
		s.members[member], sent/s.call.Width, s.members[s.rank], expected/s.call.Width)
}

func (s *staging) copyStep(step int) error {
	own := s.receives[s.rank].piece(step, s.cellSize)
	if err := s.copy(own.pointer, s.sends[s.rank].piece(step, s.cellSize).pointer, own.n); err != nil {
		return err
	}
	for member := range s.staggered {
		into := s.receives[member].piece(step, s.cellSize)
		if member == s.rank || into.n == 0 {
			continue
		}
		if err := s.fetchPiece(step, member, into); err != nil {
			return err
		}
	}
	if err := s.awaitTransfers(); err != nil {
		return err
	}
	return s.storeArrivals()
}

func (s *staging) fetchPiece(step, member int, into span) error {
	theirs, mine := 0, member // the cells
	if s.pattern.pairwise() {
		theirs = s.rank
	} else if s.pattern == TeamBroadcast {
		mine = 0
	}
	if s.offers[member].staged() {
		return s.fetchInto(into, member, s.cellOf(member, step%2, theirs), mine)
	}
	pe, at := s.members[member], s.sentBy(member).at.Add(uint64(step)*s.cellSize)
	if heap := s.router.DeviceHeap(at.Segment); heap != nil && heap.PeerBase(pe) != 0 {
		return s.context.Get(pe, at, into.pointer, memory.Contiguous(into.n), route.Blocking)
	}
	return s.fetchInto(into, member, at, mine)
}

// arrival is a piece that is on its way from a member to a local buffer.
type arrival struct {
	into span
	from unsafe.Pointer
}

// fetchInto is fetch for a piece that storeArrivals then copies to its place.
func (s *staging) fetchInto(into span, member int, at memory.Address, cell int) error {
	from, err := s.fetch(member, at, into.n, cell)
	s.arrivals = append(s.arrivals, arrival{into, from})
	return err
}

func (s *staging) storeArrivals() error {
	arrivals := s.arrivals
	s.arrivals = s.arrivals[:0]
	for _, a := range arrivals {
		if err := s.copy(a.into.pointer, a.from, a.into.n); err != nil {
			return err
		}
	}
	return nil
}
