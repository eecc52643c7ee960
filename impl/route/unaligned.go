package route

import (
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// putOnDevice puts to a PE that an accelerator's queue reaches. Where the queue can write only at aligned addresses,
// the target itself writes the rest: the bytes before the first such address, or all rows of a strided put.
func (c *context) putOnDevice(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion Completion) error {
	queue, err := c.queue(to.Segment)
	if err != nil {
		return DeviceError(err)
	}
	if aligned, ok := queue.(device.AlignedQueue); ok && pe != c.router.Rank {
		var unaligned memory.Shape
		unaligned, shape = splitAtAlignment(to.Offset, shape, aligned.PutAlignment())
		if err := c.putByOwner(pe, to, from, unaligned); err != nil || shape.Bytes() == 0 {
			return err
		}
		to = to.Add(unaligned.Bytes())
		from = unsafe.Add(from, unaligned.Bytes())
	}
	return c.onQueue(pe, to.Segment, completion, func(queue device.Queue) error { return queue.Put(pe, to.Offset, from, shape) })
}

// splitAtAlignment divides a put into what does not start at aligned offsets and what follows. Either may be empty.
func splitAtAlignment(offset uint64, shape memory.Shape, alignment uint64) (unaligned, aligned memory.Shape) {
	head := memory.AlignUp(offset, alignment) - offset
	switch {
	case shape.Adjacent():
		head = min(head, shape.Bytes())
		return memory.Contiguous(head), memory.Contiguous(shape.Bytes() - head)
	case head == 0 && shape.RemotePitch%alignment == 0:
		return unaligned, shape
	}
	return shape, aligned
}

// putByOwner returns when the data has arrived, so it keeps its place among the queue's transfers with that PE.
func (c *context) putByOwner(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape) error {
	if shape.Bytes() == 0 {
		return nil
	}
	if err := c.onQueue(pe, to.Segment, Blocking, func(device.Queue) error { return nil }); err != nil {
		return err
	}
	if err := c.putStaged(pe, to, from, shape); err != nil {
		return err
	}
	return c.Quiet([]int{pe})
}
