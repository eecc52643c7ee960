package collective

import "goshmem/impl/memory"

// In a staged reduction each member folds its own part, from the cells that the others keep for it. Where others want the
// result too, it goes into the member's own cell of the next step, so one round serves both halves of an all-reduce.

// prepareReduction offers the buffers if a direct algorithm could take them. Nothing is staged then until the others'
// offers say that it cannot.
func (s *staging) prepareReduction(x *Exchange) error {
	if s.pattern != TeamAllReduce && s.pattern != TeamReduceScatter {
		return nil
	}
	size := len(s.members)
	dest, source := s.symmetricAddress(x.dest(s.rank, size)), s.symmetricAddress(x.source(s.rank, size))
	overAnothersBlock := x.Dest != x.Source && x.Dest != s.sends[s.rank].pointer && x.dest(s.rank, size).overlaps(x.source(s.rank, size))
	if dest.Segment != memory.Control && source.Segment != memory.Control && !overAnothersBlock {
		s.mine.dest, s.mine.source = dest, source
	}
	return nil
}

func (s *staging) sharesResults() bool { return s.pattern == TeamAllReduce || s.pattern == TeamReduce }

func (s *staging) reductionSteps() error {
	steps := max(s.steps(), 1)
	if s.sharesResults() {
		steps++
	}
	for step := range steps {
		if err := s.reductionStep(step); err != nil {
			return err
		}
		if err := s.endStep(step); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) reductionStep(step int) error {
	own := s.sends[s.rank].piece(step, s.cellSize)
	if err := s.fetchOperands(step, own); err != nil {
		return err
	}
	if step > 0 && s.sharesResults() {
		if err := s.fetchResults(step); err != nil {
			return err
		}
	}
	if err := s.awaitFetches(); err != nil {
		return err
	}
	if err := s.fold(step, own.n); err != nil {
		return err
	}
	return s.storeArrivals()
}

// fetchOperands lists in s.inputs each member's piece of this PE's part.
func (s *staging) fetchOperands(step int, own span) error {
	s.inputs = s.inputs[:0]
	for member := 0; member < len(s.members) && own.n > 0; member++ {
		input := own.pointer
		var err error
		switch {
		case member != s.rank:
			input, err = s.fetch(member, s.cellOf(member, step%2, s.rank), own.n, inputBank, member)
		case s.onDevice:
			input = s.ownCell(inputBank, member)
			err = s.copy(input, own.pointer, own.n)
		}
		if err != nil {
			return err
		}
		s.inputs = append(s.inputs, input)
	}
	return nil
}

// fetchResults fetches what the others have folded in the step before.
func (s *staging) fetchResults(step int) error {
	for member := range s.staggered {
		into := s.receives[member].piece(step-1, s.cellSize)
		if member == s.rank || into.n == 0 {
			continue
		}
		if err := s.fetchInto(into, member, s.cellOf(member, step%2, member), member); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) fold(step int, n uint64) error {
	dest := s.receives[s.rank].piece(step, s.cellSize)
	result := dest.pointer
	if s.sharesResults() || s.onDevice {
		result = s.ownCell((step+1)%2, s.rank)
	}
	s.call.Fold(result, s.inputs, n)
	return s.copy(dest.pointer, result, dest.n)
}
