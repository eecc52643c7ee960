package ascend

import (
	"fmt"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// reduceCodes returns the runtime's names for a reduction, and whether it can do it.
func (r *Runtime) reduceCodes(op memory.Reduction, element memory.Element) (kind, dataType uintptr, ok bool) {
	switch op {
	case memory.Sum:
		kind = acl.ReduceSum
	case memory.Max:
		kind = acl.ReduceMax
	case memory.Min:
		kind = acl.ReduceMin
	default:
		return 0, 0, false
	}
	dataType, ok = map[memory.Element]uintptr{
		memory.Int8: acl.TypeInt8, memory.Int16: acl.TypeInt16, memory.Int32: acl.TypeInt32, memory.Uint32: acl.TypeUint32,
		memory.Float16: acl.TypeFloat16, memory.BFloat16: acl.TypeBFloat16, memory.Float32: acl.TypeFloat32,
	}[element]
	return kind, dataType, ok && (element != memory.Uint32 || r.device.is950()) && acl.Require(&r.acl.ReduceAsync) == nil
}

func (q *queue) CanReduce(op memory.Reduction, element memory.Element) bool {
	_, _, ok := q.heap.runtime.reduceCodes(op, element)
	return ok
}

// Reduce brings each operand to this device first, since the runtime promises to reduce only local buffers.
func (q *queue) Reduce(to, from, n uint64, pes []int, op memory.Reduction, element memory.Element) error {
	h, r := q.heap, q.heap.runtime
	kind, dataType, ok := r.reduceCodes(op, element)
	if !ok {
		return fmt.Errorf("%w: the device cannot compute the %s of %s", device.ErrNotSupported, op, element)
	}
	if len(pes) == 0 || n%element.Size() != 0 {
		return fmt.Errorf("%w: a reduction of %d bytes of %s over %d PEs", device.ErrInvalid, n, element, len(pes))
	}
	start, err := h.address(h.rank, to, n)
	if err != nil || n == 0 {
		return err
	}
	result, operands := place{start: start, where: h.residence()}, make([]place, len(pes))
	for i, pe := range pes {
		if start, err = h.address(pe, from, n); err != nil {
			return err
		}
		operands[i] = place{start: start, where: h.residence()}
	}
	return r.within(func() error {
		c, err := r.channels.take(r)
		if err != nil {
			return err
		}
		c.failure = c.prepare()
		for done := uint64(0); done < n && c.failure == nil; done += c.chunk {
			c.failure = c.reduceChunk(result, operands, done, min(c.chunk, n-done), kind, dataType)
		}
		return r.channels.finish(c)
	})
}

func (c *channel) reduceChunk(result place, operands []place, offset, n uint64, kind, dataType uintptr) error {
	total := place{start: memory.At(c.staging.halves[0].bounce), where: onDevice}
	next := place{start: memory.At(c.staging.halves[1].bounce), where: onDevice}
	if err := c.copy(total, operands[0].at(0, offset), 1, n); err != nil {
		return err
	}
	for _, operand := range operands[1:] {
		if err := c.copy(next, operand.at(0, offset), 1, n); err != nil {
			return err
		}
		if err := c.acl.ReduceAsync.Call(uintptr(total.start), uintptr(next.start), uintptr(n), kind, dataType, c.stream, 0); err != nil {
			return err
		}
	}
	return c.copy(result.at(0, offset), total, 1, n)
}
