package collective

import "goshmem/impl/memory"

// If each member fetched its own pieces, they would cross the network once for every member of a host. The direct
// algorithms' aggregators avoid that, so the windows stand in for symmetric buffers there, one windowful at a time.

func (s *staging) suitsAggregators() bool {
	if len(s.onHost) == 1 || len(s.members) == 2 {
		return false
	}
	sharedHosts := len(s.onHost) < len(s.members)
	switch s.pattern {
	case TeamAllReduce, TeamReduceScatter:
		return sharedHosts && s.foldsOnTheWay()
	case TeamAllGather:
		return sharedHosts
	default:
		return s.pattern == TeamBroadcast
	}
}

// on translates an address in this PE's dest or source to a member's.
func (g *Group) on(member int, at memory.Address) memory.Address {
	if g.call.inWindows {
		return at.Add(g.staging.windowOf(member).Offset - g.staging.windowOf(g.rank).Offset)
	}
	return at
}

func (s *staging) throughAggregators(x *Exchange) error {
	c := &s.call
	c.algorithm, c.inWindows, c.SpareRoot = direct, true, s.pattern == TeamBroadcast
	pieceSize := s.layout.windowSize()
	sends, receives := s.sends, s.receives
	switch whole := x.block(x.Source, 0); s.pattern {
	case TeamAllReduce:
		sends, receives = []span{whole}, []span{x.block(x.Dest, 0)}
	case TeamBroadcast:
		sends, receives = sends[c.Root:][:1], []span{whole}
		if s.rank == c.Root {
			receives = nil
		}
	case TeamAllGather:
		sends = make([]span, len(s.members))
		sends[s.rank] = s.sends[s.rank]
		fallthrough
	default:
		pieceSize = pieceSize / uint64(len(s.members)) &^ (cacheLine - 1)
	}
	total := c.bytes()
	for step := 0; uint64(step)*pieceSize < total; step++ {
		n := min(total-uint64(step)*pieceSize, pieceSize)
		if err := s.aggregateWindow(step, pieceSize, n, sends, receives); err != nil {
			return err
		}
	}
	return nil
}

// aggregateWindow runs the direct algorithm on one piece of every part. The pieces lie side by side, n bytes each.
func (s *staging) aggregateWindow(step int, pieceSize, n uint64, sends, receives []span) error {
	c := &s.call
	window := Buffer{s.router.Local(s.windowOf(s.rank)), s.windowOf(s.rank)}
	for i, part := range sends {
		piece := part.piece(step, pieceSize)
		if err := s.copy(window.add(uint64(i)*n).Pointer, piece.pointer, piece.n); err != nil {
			return err
		}
	}
	c.Count, c.Dest, c.Source = n/c.Width, window, window
	if err := s.directInWindow(window.add(uint64(s.rank) * n)); err != nil {
		return err
	}
	for i, part := range receives {
		piece := part.piece(step, pieceSize)
		if err := s.copy(piece.pointer, window.add(uint64(i)*n).Pointer, piece.n); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) directInWindow(ownBlock Buffer) error {
	c := &s.call
	switch s.pattern {
	case TeamBroadcast:
		if err := s.sync(); err != nil {
			return err
		}
		return s.spreadFromRoot()
	case TeamAllGather:
		c.Source = ownBlock
		return s.concatenateBlocks()
	case TeamReduceScatter:
		c.Dest = ownBlock
	default:
	}
	return s.reduceDirect()
}
