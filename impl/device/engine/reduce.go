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
		for offset := uint64(0); offset < n && err == nil; {
			skew := (from + offset) % h.engine.copyAlignment()
			size := min(s.chunk-skew, n-offset)
			err = r.enqueueChunk(s, offset, size, skew)
			offset += size
		}
		return err
	})
}

// enqueueChunk brings each operand to this device first, since a driver need only reduce local buffers. The operands
// start skew bytes past an address that a stream can copy from.
func (r *reduction) enqueueChunk(s *copyStream, offset, n, skew uint64) error {
	alignment := s.engine.copyAlignment()
	total := s.staging.halves[0].slot(skew, 0).bounce
	next := s.staging.halves[1].slot(skew, 0).bounce
	fetch := func(to, operand Buffer) error {
		return s.copy(Copy{To: to.alignDown(alignment), From: operand.At(0, offset).alignDown(alignment), Rows: 1, RowBytes: skew + n})
	}
	step := Reduction{Accumulator: uintptr(total.Start), Operand: uintptr(next.Start), Bytes: n, Op: r.op, Element: r.element}
	if err := fetch(total, r.operands[0]); err != nil {
		return err
	}
	for _, operand := range r.operands[1:] {
		if err := fetch(next, operand); err != nil {
			return err
		}
		if err := r.reducer.ReduceAsync(s.stream, step); err != nil {
			return err
		}
	}
	result := r.result.At(0, offset)
	if skew == 0 && result.isAligned(1, alignment) {
		return s.copy(Copy{To: result, From: total, Rows: 1, RowBytes: n})
	}
	if err := s.settle(); err != nil {
		return err
	}
	return s.engine.copyNow(result.Start, total.Start, n)
}
