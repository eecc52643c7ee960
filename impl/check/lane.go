package check

import (
	"slices"
	"time"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// operation is one that has been held back.
type operation struct {
	Lane
	pe       int
	epoch    uint64
	fenced   bool // fences order it
	copied   uint64
	perform  func()
	patience time.Duration

	passed, chosen bool
}

// stream is the state of a lane. The courier's lock guards it.
type stream struct {
	courier *Courier
	inner   route.Lane
	epoch   uint64 // the number of fences so far
	entered uint64 // the epoch of the operation that inner got last
}

// Lane is a route.Lane that does everything as late as that contract allows.
type Lane struct {
	*stream
	caller uintptr
}

// NewLane makes a lane whose operations go to inner in the end.
func (c *Courier) NewLane(inner route.Lane) Lane {
	return Lane{stream: &stream{courier: c, inner: inner}}
}

// From returns the same lane, for operations from one place in the program.
func (l Lane) From(caller uintptr) Lane { return Lane{l.stream, caller} }

func (s *stream) enter(epoch uint64) {
	if s.entered != epoch {
		s.entered = epoch
		s.inner.Fence()
	}
}

// queued reports whether an address is an accelerator's. Its queues promise to keep the order of transfers with a PE.
func queued(at memory.Address) bool { return at.Segment >= memory.Device }

func (l Lane) hold(at memory.Address, o operation) {
	l.courier.mu.Lock()
	defer l.courier.mu.Unlock()
	if queued(at) {
		l.epoch, o.fenced = l.epoch+1, true
	}
	o.Lane, o.epoch = l, l.epoch
	l.courier.hold(&o)
}

// overtake prepares for an operation that cannot wait: it delivers only what has to come first.
func (l Lane) overtake(pe int, at memory.Address) {
	l.courier.mu.Lock()
	defer l.courier.mu.Unlock()
	if queued(at) {
		l.epoch++
	}
	l.courier.deliver(func(o *operation) bool { return o.stream == l.stream && o.pe == pe && o.fenced && o.epoch < l.epoch })
	l.enter(l.epoch)
}

// send holds a put. A blocking one takes a copy of its source, while a nonblocking one reads it on delivery.
func (l Lane) send(pe int, at memory.Address, from unsafe.Pointer, shape memory.Shape, completion route.Completion,
	put func(unsafe.Pointer, memory.Shape),
) {
	var copied uint64
	if completion == route.Blocking {
		if copied = shape.Bytes(); copied > mostBytes {
			l.overtake(pe, at)
			put(from, shape)
			return
		}
		packed := memory.Pointer(make([]byte, copied))
		l.courier.router.CopyRows(packed, shape.RowBytes, from, shape.LocalPitch, shape.Rows, shape.RowBytes)
		from, shape.LocalPitch = packed, shape.RowBytes
	}
	l.hold(at, operation{pe: pe, fenced: true, copied: copied, perform: func() { put(from, shape) }})
}

// Put implements route.Lane.
func (l Lane) Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion route.Completion) {
	l.send(pe, to, from, shape, completion, func(from unsafe.Pointer, shape memory.Shape) { l.inner.Put(pe, to, from, shape, completion) })
}

// PutSignal implements route.Lane.
func (l Lane) PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, at memory.Address, op memory.Atomic, completion route.Completion) {
	l.send(pe, at, from, memory.Contiguous(n), completion, func(from unsafe.Pointer, _ memory.Shape) {
		l.inner.PutSignal(pe, to, from, n, at, op, completion)
	})
}

// Get implements route.Lane. The specification can be read either way on whether a blocking get follows a fence, so it does.
func (l Lane) Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, completion route.Completion) {
	get := func() { l.inner.Get(pe, from, into, shape, completion) }
	if completion == route.Nonblocking {
		l.hold(from, operation{pe: pe, perform: get})
	} else {
		l.overtake(pe, from)
		get()
	}
}

// Fetch implements route.Lane.
func (l Lane) Fetch(pe int, at memory.Address, op memory.Atomic) uint64 {
	l.overtake(pe, at)
	return l.inner.Fetch(pe, at, op)
}

// Post implements route.Lane.
func (l Lane) Post(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer) {
	l.hold(at, operation{pe: pe, fenced: true, perform: func() { l.inner.Post(pe, at, op, fetched) }})
}

// Fence implements route.Lane.
func (l Lane) Fence() {
	c := l.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	l.epoch++
	if c.deliver(func(o *operation) bool { return o.stream == l.stream && o.fenced && c.exposed[o.pe] }) != nil {
		l.enter(l.epoch)
	}
}

// Quiet implements route.Lane.
func (l Lane) Quiet(pes []int) {
	l.flush(pes)
	l.inner.Quiet(pes)
}

// Release implements route.Lane.
func (l Lane) Release() {
	l.flush(nil)
	l.inner.Release()
}

func (l Lane) flush(pes []int) {
	l.courier.mu.Lock()
	defer l.courier.mu.Unlock()
	l.courier.complete(func(o *operation) bool { return o.stream == l.stream && (pes == nil || slices.Contains(pes, o.pe)) })
}
