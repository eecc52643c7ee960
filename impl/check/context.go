package check

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// operation is one that has been held back.
type operation struct {
	Context
	pe      int
	epoch   uint64
	fenced  bool // fences order it
	copied  uint64
	perform func() error
	delay   time.Duration

	passed, chosen bool
}

// contextState is what a Context is apart from its caller. The scheduler's lock guards it.
type contextState struct {
	scheduler *Scheduler
	inner     route.Context
	epoch     uint64 // the number of fences so far
	entered   uint64 // the epoch of the operation that inner got last
	failure   error  // of a delivery, until a Quiet reports it
}

// Context is a route.Context that does everything as late as that contract allows.
type Context struct {
	*contextState
	caller uintptr
}

// NewContext makes a context whose operations go to inner in the end.
func (s *Scheduler) NewContext(inner route.Context) Context {
	return Context{contextState: &contextState{scheduler: s, inner: inner}}
}

// From returns the same context, for operations from one place in the program.
func (c Context) From(caller uintptr) Context { return Context{c.contextState, caller} }

func (c *contextState) enter(epoch uint64) {
	if c.entered != epoch {
		c.entered = epoch
		c.note(c.inner.Fence())
	}
}

// note takes the outcome of a delivery, which has no caller to return to.
func (c *contextState) note(err error) {
	if err != nil && c.failure == nil {
		c.failure = err
		c.scheduler.failed(err)
	}
}

// queued reports whether an address is an accelerator's. Its queues promise to keep the order of transfers with a PE.
func queued(at memory.Address) bool { return at.Segment >= memory.Device }

func (c Context) hold(at memory.Address, o operation) {
	c.scheduler.mu.Lock()
	defer c.scheduler.mu.Unlock()
	if queued(at) {
		c.epoch++
		o.fenced = true
	}
	o.Context, o.epoch = c, c.epoch
	c.scheduler.hold(&o)
}

// overtake prepares for an operation that cannot wait: it delivers only what has to come first.
func (c Context) overtake(pe int, at memory.Address) {
	c.scheduler.mu.Lock()
	defer c.scheduler.mu.Unlock()
	if queued(at) {
		c.epoch++
	}
	c.scheduler.deliver(func(o *operation) bool {
		return o.contextState == c.contextState && o.pe == pe && o.fenced && o.epoch < c.epoch
	})
	c.enter(c.epoch)
}

// send holds a put. A blocking one takes a copy of its source, while a nonblocking one reads it on delivery.
func (c Context) send(pe int, at memory.Address, from unsafe.Pointer, shape memory.Shape, completion route.Completion,
	put func(unsafe.Pointer, memory.Shape) error,
) error {
	var copied uint64
	if completion == route.Blocking {
		copied = shape.Bytes()
		if copied > mostBytes {
			c.overtake(pe, at)
			return put(from, shape)
		}
		packed := memory.Pointer(make([]byte, copied))
		if err := c.scheduler.router.CopyRows(packed, shape.RowBytes, from, shape.LocalPitch, shape.Rows, shape.RowBytes); err != nil {
			return err
		}
		from, shape.LocalPitch = packed, shape.RowBytes
	}
	c.hold(at, operation{pe: pe, fenced: true, copied: copied, perform: func() error { return put(from, shape) }})
	return nil
}

// Put implements route.Context.
func (c Context) Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion route.Completion) error {
	return c.send(pe, to, from, shape, completion, func(from unsafe.Pointer, shape memory.Shape) error {
		return c.inner.Put(pe, to, from, shape, completion)
	})
}

// PutSignal implements route.Context.
func (c Context) PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, signal route.Signal, completion route.Completion) error {
	return c.send(pe, signal.At, from, memory.Contiguous(n), completion, func(from unsafe.Pointer, _ memory.Shape) error {
		return c.inner.PutSignal(pe, to, from, n, signal, completion)
	})
}

// Get implements route.Context. The specification can be read either way on whether a blocking get follows a fence, so it does.
func (c Context) Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, completion route.Completion) error {
	get := func() error { return c.inner.Get(pe, from, into, shape, completion) }
	if completion == route.Nonblocking {
		c.hold(from, operation{pe: pe, perform: get})
		return nil
	}
	c.overtake(pe, from)
	return get()
}

// Fetch implements route.Context.
func (c Context) Fetch(pe int, at memory.Address, op memory.Atomic) (uint64, error) {
	c.overtake(pe, at)
	return c.inner.Fetch(pe, at, op)
}

// Post implements route.Context.
func (c Context) Post(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer) error {
	c.hold(at, operation{pe: pe, fenced: true, perform: func() error { return c.inner.Post(pe, at, op, fetched) }})
	return nil
}

// Fence implements route.Context.
func (c Context) Fence() error {
	s := c.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	c.epoch++
	if s.deliver(func(o *operation) bool { return o.contextState == c.contextState && o.fenced && s.exposed[o.pe] }) != nil {
		c.enter(c.epoch)
	}
	return nil
}

// Quiet implements route.Context.
func (c Context) Quiet(pes []int) error { return cmp.Or(c.flush(pes), c.inner.Quiet(pes)) }

// Release implements route.Context.
func (c Context) Release() error { return cmp.Or(c.flush(nil), c.inner.Release()) }

func (c Context) flush(pes []int) error {
	c.scheduler.mu.Lock()
	defer c.scheduler.mu.Unlock()
	c.scheduler.complete(func(o *operation) bool {
		return o.contextState == c.contextState && (pes == nil || slices.Contains(pes, o.pe))
	})
	err := c.failure
	c.failure = nil
	return err
}
