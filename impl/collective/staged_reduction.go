package collective

import (
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// In a staged reduction each member folds its own part, from the cells that the others keep for it. Those that want the
// result get it back in the same cells, and take it out a step later. So one round serves both halves of an all-reduce,
// and a cache line changes cores twice where a cell of its own would need four moves.

// prepareReduction offers the buffers if a direct algorithm could take them. Nothing is staged then until the others'
// offers say that it cannot.
func (s *staging) prepareReduction(x *Exchange) {
	if s.pattern != TeamAllReduce && s.pattern != TeamReduceScatter {
		return
	}
	size := len(s.members)
	dest, source := s.symmetricAddress(x.dest(s.rank, size)), s.symmetricAddress(x.source(s.rank, size))
	overAnothersBlock := x.Dest != x.Source && x.Dest != s.sends[s.rank].pointer && x.dest(s.rank, size).overlaps(x.source(s.rank, size))
	if dest.Segment != memory.Control && source.Segment != memory.Control && !overAnothersBlock {
		s.mine.dest, s.mine.source = dest, source
	}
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
	if own := s.sends[s.rank].piece(step, s.cellSize); own.n > 0 {
		if err := s.fetchOperands(step, own); err != nil {
			return err
		}
		if err := s.fold(step, own.n); err != nil {
			return err
		}
	}
	if step > 0 {
		if err := s.takeResults(step - 1); err != nil {
			return err
		}
	}
	return s.awaitTransfers()
}

// fetchOperands lists in s.inputs each member's piece of this PE's part.
func (s *staging) fetchOperands(step int, own span) error {
	s.inputs = s.inputs[:0]
	for member := range s.members {
		input := own.pointer
		var err error
		switch {
		case member != s.rank:
			input, err = s.fetch(member, s.cellOf(member, step%2, s.rank), own.n, member)
		case s.onDevice:
			input = s.ownCell(inputBank, member)
			err = s.copy(input, own.pointer, own.n)
		}
		if err != nil {
			return err
		}
		s.inputs = append(s.inputs, input)
	}
	return s.awaitTransfers()
}

// recipients yields the other members that want this PE's results.
func (s *staging) recipients(yield func(member int) bool) {
	for member := range s.staggered {
		wants := s.pattern == TeamAllReduce || s.pattern == TeamReduce && member == s.call.Root
		if wants && member != s.rank && !yield(member) {
			return
		}
	}
}

func (s *staging) fold(step int, n uint64) error {
	dest := s.receives[s.rank].piece(step, s.cellSize)
	result := dest.pointer
	if s.onDevice {
		result = s.ownCell(inputBank, s.rank)
	}
	for member := range s.recipients {
		result = s.inputs[member]
		break
	}
	s.call.Fold(result, s.inputs, n)
	for member := range s.recipients {
		s.transferring = true
		err := s.context.Put(s.members[member], s.cellOf(member, step%2, s.rank), result, memory.Contiguous(n), route.Nonblocking)
		if err != nil {
			return err
		}
	}
	return s.copy(dest.pointer, result, dest.n)
}

// takeResults copies out what the others have folded in a step.
func (s *staging) takeResults(step int) error {
	for member, part := range s.receives {
		if member == s.rank {
			continue
		}
		into := part.piece(step, s.cellSize)
		if err := s.copy(into.pointer, s.ownCell(step%2, member), into.n); err != nil {
			return err
		}
	}
	return nil
}
