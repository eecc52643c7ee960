package stream

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// channel implements transport.Channel. The engine's lock guards it.
type channel struct {
	engine    *Engine
	endpoints map[int]*channelEndpoint
	recent    *channelEndpoint
	active    []*channelEndpoint // those that may have unfinished operations
	fences    uint64
	fullest   *Endpoint // of those that the batch has written to

	batch      atomic.Pointer[transport.Batch] // nil until it is asked for
	afterFence atomic.Bool                     // no small write has followed the last fence
}

// channelEndpoint is one channel's share of the traffic on an endpoint.
type channelEndpoint struct {
	*Endpoint
	issued point // just past the newest operation
	fenced point // the same, at the newest fence
	fences uint64
	active bool
}

// urgency says when an operation's frames leave.
type urgency bool

const (
	withNextFlush urgency = false
	atOnce        urgency = true
)

// NewChannel implements transport.Transport.
func (e *Engine) NewChannel() transport.Channel {
	return &channel{engine: e, endpoints: map[int]*channelEndpoint{}}
}

// begin takes the engine's lock for an operation, unless the peer has been given up.
func (c *channel) begin(op *operation, pe int) error {
	c.engine.Lock()
	ep := c.use(pe)
	if err := ep.failure; err != nil {
		c.engine.Unlock()
		return err
	}
	op.channelEndpoint = ep
	op.start = ep.out.End()
	return nil
}

// use returns the endpoint for a new operation, which is behind all fences so far.
func (c *channel) use(pe int) *channelEndpoint {
	ep := c.recent
	if ep == nil || ep.Rank != pe {
		ep = c.endpoint(pe)
		c.recent = ep
	}
	if ep.fences != c.fences {
		ep.fences = c.fences
		ep.fenced = ep.issued
	}
	return ep
}

func (c *channel) activate(ep *channelEndpoint) {
	if !ep.active {
		ep.active = true
		c.active = append(c.active, ep)
	}
}

func (c *channel) endpoint(pe int) *channelEndpoint {
	if c.endpoints[pe] == nil {
		c.endpoints[pe] = &channelEndpoint{Endpoint: c.engine.Endpoint(pe)}
	}
	return c.endpoints[pe]
}

// end releases the lock and returns the operation's outcome. It sends at once what is urgent or fills a packet.
func (c *channel) end(op *operation, leaves urgency, err error) error {
	c.activate(op.channelEndpoint)
	e := c.engine
	if op.out.End()-op.out.Sent() >= batchBytes {
		e.notePolled()
		e.drive()
	} else if leaves == atOnce && e.watchers.armed != nobody {
		e.exchange() // a look costs little beside the sending, and may spare the watcher its waking
	} else if leaves == atOnce {
		e.flush()
	}
	if err == nil {
		err = op.failure
	}
	if err != nil {
		op.detach()
	}
	e.noteIssued()
	if op.batchable {
		c.openBatch()
	}
	e.Unlock()
	return err
}

func (c *channel) Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, done *transport.Pending) error {
	op := operation{done: done}
	if err := c.begin(&op, pe); err != nil {
		return err
	}
	err := op.put(to, from, shape)
	if err == nil {
		err = op.releaseSource()
	}
	op.batchable = shape.Bytes() <= 8
	return c.end(&op, c.flagUrgency(to, shape.Bytes()), err)
}

func (c *channel) Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, done *transport.Pending) error {
	op := operation{done: done}
	if err := c.begin(&op, pe); err != nil {
		return err
	}
	err := op.get(from, into, shape)
	leaves := withNextFlush
	if shape.Bytes() >= batchBytes {
		leaves = atOnce
	}
	return c.end(&op, leaves, err)
}

func (c *channel) Atomic(pe int, at memory.Address, amo memory.Atomic, fetched unsafe.Pointer, done *transport.Pending) error {
	op := operation{done: done}
	if err := c.begin(&op, pe); err != nil {
		return err
	}
	err := op.atomic(at, &amo, fetched)
	leaves := withNextFlush
	if amo.Op == memory.Set {
		leaves = urgency(c.engine.pacing.signalLeavesNow(at))
	} else if fetched == nil {
		op.batchable = true
		leaves = c.flagUrgency(at, uint64(amo.Width))
	}
	return c.end(&op, leaves, err)
}

func (c *channel) PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, at memory.Address, amo memory.Atomic, done *transport.Pending) error {
	op := operation{done: done}
	if err := c.begin(&op, pe); err != nil {
		return err
	}
	// Behind a one-sided put the signal waits for a round trip, so the stream takes all that it would copy.
	err := op.putBytes(to, memory.Bytes(from, n), copyLimit)
	if err == nil {
		err = op.atomic(at, &amo, nil)
	}
	if err == nil {
		err = op.releaseSource()
	}
	return c.end(&op, urgency(c.engine.pacing.signalLeavesNow(at)), err)
}

// flagUrgency decides for a write of n bytes that may be a flag or may be data.
func (c *channel) flagUrgency(at memory.Address, n uint64) urgency {
	if at.Segment == memory.Control || n > flagBytes {
		return withNextFlush
	}
	if c.afterFence.Load() {
		c.afterFence.Store(false)
		return urgency(c.engine.pacing.fencedFlagLeavesNow())
	}
	return urgency(c.engine.pacing.flagLeavesNow())
}

// Fence has to order only one-sided transfers, since a stream keeps its order. It also closes the batch, so that a flag
// which follows can leave at once.
func (c *channel) Fence() {
	c.afterFence.Store(true)
	batch := c.batch.Load()
	if c.engine.oneSided != nil || batch != nil && batch.Room.Load() != 0 {
		c.engine.Lock()
		c.fences++
		c.engine.Unlock()
	}
}

func (c *channel) Quiet(pes []int, done *transport.Pending) {
	e := c.engine
	e.Lock()
	defer e.Unlock()
	for _, pe := range pes {
		if ep := c.endpoints[pe]; ep != nil {
			ep.addWaiter(waiter{point: ep.issued, done: done})
		}
	}
	if pes == nil {
		c.active = slices.DeleteFunc(c.active, func(ep *channelEndpoint) bool {
			ep.addWaiter(waiter{point: ep.issued, done: done})
			ep.active = !ep.reached(ep.issued)
			return !ep.active
		})
	}
	if len(e.dirty) > 0 {
		e.flush()
		e.noteIssued()
	}
}

// Close has nothing to release: the engine keeps no reference to a quiet channel.
func (c *channel) Close() {}
