package route

import (
	"cmp"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// Completion says when a transfer is done with its local buffer.
type Completion uint8

// The completions.
const (
	Blocking    Completion = iota // when the call returns
	Nonblocking                   // at the next Quiet that succeeds
)

// Context is a stream of operations that is ordered and completed apart from those of other contexts. It is safe for
// concurrent use. PEs count in the whole job, and a local buffer is host or device memory.
//
// An operation that returns an error may have happened in part, or may still happen.
type Context interface {
	Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion Completion) error
	Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, completion Completion) error
	// PutSignal is a Put of n bytes, which may be none, and then an atomic that is not seen before that data.
	PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, signal Signal, completion Completion) error
	// Fetch performs an atomic operation and returns the old value.
	Fetch(pe int, at memory.Address, op memory.Atomic) (uint64, error)
	// Post starts an atomic operation. Unless fetched is nil, the old value is there after the next Quiet.
	Post(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer) error
	// Fence orders the puts and atomics so far before later ones to the same PE.
	Fence() error
	// Quiet completes the operations so far with pes, or with anyone if pes is nil.
	Quiet(pes []int) error
	// Release quiets the context and gives up what it holds, even if that fails. A later operation acquires it anew.
	Release() error
}

// Signal is the atomic operation that follows a put.
type Signal struct {
	At memory.Address
	Op memory.Atomic
}

type context struct {
	router  *Router
	opening sync.Mutex
	channel atomic.Pointer[transport.Channel]
	queues  [memory.Segments]atomic.Pointer[device.Queue]
	outstanding
}

// NewContext makes a context, which holds nothing until an operation needs the network or a device.
func (r *Router) NewContext() Context { return &context{router: r} }

// Reducer returns the accelerator's arithmetic on the queue that a router's own context has for a segment, or nil.
func Reducer(own Context, id memory.Segment) device.Reducer {
	queue, _ := own.(*context).queue(id) // a transfer on that queue reports its failure
	reducer, _ := queue.(device.Reducer)
	return reducer
}

// Batch returns the way for a context's small writes to remote PEs' host memory, or nil. Whoever adds one then stores
// SomethingStarted in the word of Outstanding.
func Batch(c Context) *transport.Batch {
	if own, ok := c.(*context); ok && own.router.Network() != nil {
		return own.network().Batch()
	}
	return nil
}

func (c *context) network() transport.Channel {
	if channel := c.channel.Load(); channel != nil {
		return *channel
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.channel.Load() == nil {
		c.channel.Store(new(c.router.Network().NewChannel()))
	}
	return *c.channel.Load()
}

func (c *context) queue(id memory.Segment) (device.Queue, error) {
	if queue := c.queues[id].Load(); queue != nil {
		return *queue, nil
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.queues[id].Load() == nil {
		queue, err := c.router.DeviceHeap(id).NewQueue()
		if err != nil {
			return nil, err
		}
		c.queues[id].Store(&queue)
	}
	return *c.queues[id].Load(), nil
}

// onQueue submits a transfer with a PE to the accelerator.
func (c *context) onQueue(pe int, id memory.Segment, completion Completion, submit func(device.Queue) error) error {
	queue, err := c.queue(id)
	if err == nil {
		err = submit(queue)
	}
	if err == nil && completion == Blocking {
		err = queue.Drain([]int{pe})
	}
	return c.started(DeviceError(err))
}

// reply is what a blocking network operation waits for.
type reply struct {
	transport.Pending
	value uint64
}

// await starts a network operation and waits for its reply, which comes from one PE or, for diag.NoPE, from any.
func (c *context) await(pe int, start func(*reply) error) (uint64, error) {
	r := c.router.replies.Get().(*reply)
	r.value = 0
	err := start(r)
	if err == nil && !r.Done() {
		err = c.router.Waiter.ForAnswer(pe, func() bool { return r.Done() || r.Err() != nil })
	}
	if err == nil {
		err = r.Err()
	}
	if err == nil {
		defer c.router.replies.Put(r)
		return r.value, nil
	}
	// The reply is not used again, since the network may still count in it.
	if pe != diag.NoPE {
		c.network().Abandon(pe, &r.Pending)
	}
	return 0, c.started(err)
}

// unwatched counts the operations whose end only a Quiet awaits.
var unwatched transport.Pending

func untilQuiet(completion Completion) *transport.Pending {
	if completion == Blocking {
		return nil
	}
	return &unwatched
}

func (c *context) Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion Completion) error {
	r := c.router
	switch target := r.Mapped(pe, to); {
	case target != nil:
		return r.copyMapped(from, target, shape.RemotePitch, from, shape.LocalPitch, shape)
	case r.deviceReaches(pe, to.Segment):
		return c.putOnDevice(pe, to, from, shape, completion)
	case r.OnDevice(from):
		return c.putStaged(pe, to, from, shape)
	default:
		return c.started(c.network().Put(pe, to, from, shape, untilQuiet(completion)))
	}
}

func (c *context) Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, completion Completion) error {
	r := c.router
	switch source := r.Mapped(pe, from); {
	case source != nil:
		return r.copyMapped(into, into, shape.LocalPitch, source, shape.RemotePitch, shape)
	case r.deviceReaches(pe, from.Segment):
		return c.onQueue(pe, from.Segment, completion, func(queue device.Queue) error { return queue.Get(pe, from.Offset, into, shape) })
	case r.OnDevice(into):
		return c.getStaged(pe, from, into, shape)
	case completion == Nonblocking:
		return c.started(c.network().Get(pe, from, into, shape, &unwatched))
	default:
		return c.getFromNetwork(pe, from, into, shape)
	}
}

func (c *context) getFromNetwork(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape) error {
	_, err := c.await(pe, func(r *reply) error { return c.network().Get(pe, from, into, shape, &r.Pending) })
	return err
}

func (c *context) PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, signal Signal, completion Completion) error {
	r := c.router
	dataOnNetwork := n > 0 && r.Mapped(pe, to) == nil && !r.deviceReaches(pe, to.Segment)
	if dataOnNetwork && r.Mapped(pe, signal.At) == nil && !r.OnDevice(from) {
		return c.started(c.network().PutSignal(pe, to, from, n, signal.At, signal.Op, untilQuiet(completion)))
	}
	if n > 0 {
		if err := c.Put(pe, to, from, memory.Contiguous(n), Blocking); err != nil {
			return err
		}
	}
	if dataOnNetwork {
		if err := c.Quiet([]int{pe}); err != nil {
			return err
		}
	}
	return c.Post(pe, signal.At, signal.Op, nil)
}

func (c *context) Fetch(pe int, at memory.Address, op memory.Atomic) (uint64, error) {
	if word := c.router.Mapped(pe, at); word != nil {
		return op.Apply(word), nil
	}
	if pe == c.router.Rank {
		old, err := c.router.Atomic(at, op)
		return old, DeviceError(err)
	}
	return c.await(pe, func(r *reply) error { return c.network().Atomic(pe, at, op, unsafe.Pointer(&r.value), &r.Pending) })
}

func (c *context) Post(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer) error {
	r := c.router
	remote := pe != r.Rank && r.Mapped(pe, at) == nil
	if remote && fetched == nil {
		return c.started(c.network().Atomic(pe, at, op, nil, nil))
	}
	intoDevice := fetched != nil && r.OnDevice(fetched)
	if remote && !intoDevice {
		return c.started(c.network().Atomic(pe, at, op, fetched, &unwatched))
	}
	op.Discarded = fetched == nil
	old, err := c.Fetch(pe, at, op)
	switch {
	case err != nil || fetched == nil:
		return err
	case intoDevice:
		return r.Copy(fetched, unsafe.Pointer(new(old)), uint64(op.Width))
	}
	op.StoreResult(fetched, old)
	return nil
}

func (c *context) Fence() error {
	if c.router.mixed.Load() {
		return c.Quiet(nil)
	}
	if channel := c.channel.Load(); channel != nil {
		(*channel).Fence()
	}
	return nil
}

func (c *context) Quiet(pes []int) error {
	if c.none() {
		return nil
	}
	if pes != nil {
		return c.quiet(pes)
	}
	ticket := c.beginQuiet()
	err := c.quiet(nil)
	if err == nil {
		c.endQuiet(ticket)
	}
	return err
}

func (c *context) quiet(pes []int) (err error) {
	if channel := c.channel.Load(); channel != nil {
		_, err = c.await(diag.NoPE, func(r *reply) error {
			(*channel).Quiet(pes, &r.Pending)
			return nil
		})
	}
	for id := memory.Device; id < memory.Segments; id++ {
		if queue := c.queues[id].Load(); queue != nil {
			err = cmp.Or(err, DeviceError((*queue).Drain(pes)))
		}
	}
	return err
}

func (c *context) Release() error {
	err := c.Quiet(nil)
	if channel := c.channel.Swap(nil); channel != nil {
		(*channel).Close()
	}
	for id := range c.queues {
		if queue := c.queues[id].Swap(nil); queue != nil {
			err = cmp.Or(err, DeviceError((*queue).Close()))
		}
	}
	return err
}
