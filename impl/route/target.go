package route

import (
	"fmt"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// InUse implements transport.Target.
func (r *Router) InUse(id memory.Segment) uint64 {
	if id >= memory.Segments {
		return 0
	}
	return r.segments[id].inUse.Load()
}

// View implements transport.Target.
func (r *Router) View(at memory.Address, n uint64) ([]byte, error) {
	if inUse := r.InUse(at.Segment); at.Segment >= memory.Segments || at.Offset > inUse || n > inUse-at.Offset {
		return nil, fmt.Errorf("%d bytes at %v lie outside the %d that PE %d has in use", n, at, inUse, r.Rank)
	}
	if p := r.Mapped(r.Rank, at); p != nil {
		return memory.Bytes(p, n), nil
	}
	return nil, nil
}

// Read implements transport.Target.
func (r *Router) Read(from memory.Address, shape memory.Shape, into []byte) error {
	return r.serve(from, shape, into, func(rows unsafe.Pointer) error {
		return r.copyRows(memory.Pointer(into), shape.RowBytes, rows, shape.RemotePitch, shape.Rows, shape.RowBytes)
	})
}

// Write implements transport.Target.
func (r *Router) Write(to memory.Address, shape memory.Shape, from []byte) error {
	return r.serve(to, shape, from, func(rows unsafe.Pointer) error {
		return r.copyRows(rows, shape.RemotePitch, memory.Pointer(from), shape.RowBytes, shape.Rows, shape.RowBytes)
	})
}

// serve checks a peer's transfer and makes it. A lone word changes in one step for ReadWords.
func (r *Router) serve(at memory.Address, shape memory.Shape, packed []byte, move func(rows unsafe.Pointer) error) error {
	span, fits := shape.Span(shape.RemotePitch)
	if !fits || shape.Bytes() != uint64(len(packed)) {
		return fmt.Errorf("%d bytes do not make the rows %+v", len(packed), shape)
	}
	if _, err := r.View(at, span); err != nil {
		return err
	}
	if span <= 8 {
		r.deviceWords.Lock()
		defer r.deviceWords.Unlock()
	}
	return move(r.Local(at))
}

// ReadWords copies words of this PE's device memory to the host, none of them in the middle of an atomic operation.
// An accelerator need not write a word in one piece.
func (r *Router) ReadWords(into, words unsafe.Pointer, n uint64) error {
	r.deviceWords.Lock()
	defer r.deviceWords.Unlock()
	return DeviceError(load(&r.accelerator).Copy(into, words, n))
}

// watch is a range of the control area, and who hears of the network's atomics there.
type watch struct {
	start, end uint64
	notify     func()
}

// Watch has notify called after each atomic that the network applies in one range of the control area. It must not wait.
func (r *Router) Watch(start, end uint64, notify func()) { r.watch.Store(&watch{start, end, notify}) }

// Atomic implements transport.Target. Accelerator runtimes offer the host no atomics, so the owner of a device word
// has its device apply them or else reads it, changes it and writes it back, one operation at a time.
func (r *Router) Atomic(at memory.Address, op memory.Atomic) (uint64, error) {
	if !op.Valid(at.Offset) {
		return 0, fmt.Errorf("atomic operation %d of width %d at %v is not valid", op.Op, op.Width, at)
	}
	view, err := r.View(at, uint64(op.Width))
	if err != nil {
		return 0, err
	}
	if view != nil {
		old := op.Apply(memory.Pointer(view))
		if w := r.watch.Load(); w != nil && at.Segment == memory.Control && at.Offset >= w.start && at.Offset < w.end {
			w.notify()
		}
		return old, nil
	}
	r.deviceWords.Lock()
	defer r.deviceWords.Unlock()
	heap := r.DeviceHeap(at.Segment)
	if atomics, ok := heap.(device.Atomics); ok {
		return atomics.Atomic(at.Offset, op)
	}
	word := new(uint64)
	if err := heap.Copy(unsafe.Pointer(word), r.Local(at), uint64(op.Width)); err != nil {
		return 0, err
	}
	old := op.Apply(unsafe.Pointer(word))
	if *word == old {
		return old, nil
	}
	return old, heap.Copy(r.Local(at), unsafe.Pointer(word), uint64(op.Width))
}
