package engine

import (
	"fmt"

	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// reduction is a call of Reduce.
type reduction struct {
	reducer  StreamReducer
	op       memory.Reduction
	element  memory.Element
	result   Buffer
	operands []Buffer
}

func (q *queue) CanReduce(op memory.Reduction, element memory.Element) bool {
	reducer, ok := q.heap.engine.driver.(StreamReducer)
	return ok && reducer.CanReduce(op, element)
}

func (q *queue) Reduce(to, from, n uint64, pes []int, op memory.Reduction, element memory.Element) (err error) {
	if !q.CanReduce(op, element) {
		return fmt.Errorf("%w: the device cannot compute the %s of %s", device.ErrNotSupported, op, element)
	}
	if len(pes) == 0 || n%element.Size() != 0 {
		return fmt.Errorf("%w: a reduction of %d bytes of %s over %d PEs", device.ErrInvalid, n, element, len(pes))
	}
	h := q.heap
	r := reduction{reducer: h.engine.driver.(StreamReducer), op: op, element: element, operands: make([]Buffer, len(pes))}
	if r.result, err = h.symmetricBuffer(h.rank, to, n); err != nil || n == 0 {
		return err
	}
	for i, pe := range pes {
		if r.operands[i], err = h.symmetricBuffer(pe, from, n); err != nil {
			return err
		}
	}
	return h.engine.withCopyStream(func(s *copyStream) error {
		err := s.allocateStaging()
		for offset := uint64(0); offset < n && err == nil; offset += s.chunk {
			err = r.enqueueChunk(s, offset, min(s.chunk, n-offset))
		}
		return err
	})
}

// enqueueChunk brings each operand to this device first, since a driver need only reduce local buffers.
func (r *reduction) enqueueChunk(s *copyStream, offset, n uint64) error {
	total := s.staging.halves[0].slot(0, 0).bounce
	next := s.staging.halves[1].slot(0, 0).bounce
	move := func(to, from Buffer) error { return s.copy(Copy{To: to, From: from, Rows: 1, RowBytes: n}) }
	step := Reduction{Accumulator: uintptr(total.Start), Operand: uintptr(next.Start), Bytes: n, Op: r.op, Element: r.element}
	if err := move(total, r.operands[0].At(0, offset)); err != nil {
		return err
	}
	for _, operand := range r.operands[1:] {
		if err := move(next, operand.At(0, offset)); err != nil {
			return err
		}
		if err := r.reducer.ReduceAsync(s.stream, step); err != nil {
			return err
		}
	}
	return move(r.result.At(0, offset), total)
}
