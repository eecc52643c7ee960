package stream

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

const oneSidedPutBytes = 8 << 10 // smaller puts share packets instead

// channel implements transport.Channel. The engine's lock guards it.
type channel struct {
	engine *Engine
	lanes  map[int]*lane
	recent *lane
	active []*lane // those that may have unfinished operations
	fences uint64

	afterFence atomic.Bool // no small write has followed the last fence
}

// lane is a channel's traffic towards one peer.
type lane struct {
	*Peer
	issued mark // just past the newest operation
	fenced mark // the same, at the newest fence
	fences uint64
	active bool
}

// NewChannel implements transport.Transport.
func (e *Engine) NewChannel() transport.Channel { return &channel{engine: e, lanes: map[int]*lane{}} }

// enter takes the engine's lock for an operation.
func (c *channel) enter(pe int) *lane {
	c.engine.Lock()
	l := c.recent
	if l == nil || l.Rank != pe {
		if l = c.lanes[pe]; l == nil {
			l = &lane{Peer: c.engine.Peer(pe)}
			c.lanes[pe] = l
		}
		c.recent = l
	}
	if l.fences != c.fences {
		l.fences, l.fenced = c.fences, l.issued
	}
	return l
}

// leave ends an operation. It sends at once what is urgent or fills a packet, and leaves the rest to the next flush.
func (c *channel) leave(l *lane, urgent bool) {
	if !l.active {
		l.active = true
		c.active = append(c.active, l)
	}
	e := c.engine
	if l.out.end-l.out.sent >= batchBytes {
		e.attend()
		e.drive()
	} else if urgent {
		e.flush()
	}
	e.issued()
	e.Unlock()
}

// queued records the frame that was just appended.
func (l *lane) queued() {
	l.issued.position, l.last.position = l.out.end, l.out.end
	l.touch()
}

// behind keeps the frames that follow from overtaking some one-sided transfers.
func (l *lane) behind(transfers uint64) {
	holds := l.holds.Items()
	if transfers > l.finished && (len(holds) == 0 || holds[len(holds)-1].transfers < transfers) {
		l.holds.Push(mark{l.out.end, transfers})
	}
}

// admitWrite waits for room for a put or an atomic, which has to respect the last fence.
func (l *lane) admitWrite() {
	l.admit()
	l.behind(l.fenced.transfers)
}

// route returns how many of n bytes the next step moves, and whether it is one-sided.
func (l *lane) route(at memory.Address, n uint64, prefersOneSided bool) (uint64, bool) {
	n = min(n, frameBytes(at.Segment))
	if l.engine.oneSided == nil || !prefersOneSided {
		return n, false
	}
	return l.engine.oneSided.Route(l.Peer, at, n)
}

func (l *lane) transfer(write bool, at memory.Address, local []byte) {
	l.last.transfers++
	l.issued.transfers = l.last.transfers
	if !l.gone && !l.engine.closed {
		l.engine.oneSided.Transfer(l.Peer, l.last.transfers, write, at, local)
	}
	l.touch()
}

// put writes adjacent bytes, and moves inUse to the mark after which from is no longer read.
func (l *lane) put(to memory.Address, from []byte, large bool, inUse *mark) {
	for len(from) > 0 {
		n, oneSided := l.route(to, uint64(len(from)), large)
		if oneSided {
			l.admit()
			l.await(l.fenced)
			l.transfer(true, to, from[:n])
			inUse.transfers = l.issued.transfers
		} else {
			l.admitWrite()
			if l.out.carry(&header{kind: kindPut, at: to}, from[:n]) {
				inUse.position = l.out.end
			}
			l.queued()
		}
		to, from = to.Add(n), from[n:]
	}
}

// release returns a put's source to the caller: now, or through done.
func (l *lane) release(inUse mark, done *transport.Pending) {
	if inUse == (mark{}) {
		return
	}
	if done == nil {
		l.await(inUse)
	} else {
		l.notify(inUse, done)
	}
}

// packing simplifies a shape and returns how many of its rows share a frame, or 0 if each travels alone.
func packing(shape memory.Shape) (memory.Shape, uint64) {
	if shape.Adjacent() {
		return memory.Contiguous(shape.Bytes()), 0
	}
	return shape, copyLimit / shape.RowBytes
}

func rowsHeader(k kind, at memory.Address, shape memory.Shape) header {
	return header{kind: k, at: at, length: uint32(shape.Bytes()), first: shape.RowBytes, second: shape.RemotePitch}
}

func (c *channel) Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, done *transport.Pending) error {
	l := c.enter(pe)
	var inUse mark
	shape, perFrame := packing(shape)
	for row := uint64(0); row < shape.Rows; row += max(perFrame, 1) {
		at, source := to.Add(row*shape.RemotePitch), unsafe.Add(from, row*shape.LocalPitch)
		if perFrame == 0 {
			l.put(at, memory.Bytes(source, shape.RowBytes), shape.RowBytes > oneSidedPutBytes, &inUse)
			continue
		}
		part := shape
		part.Rows = min(perFrame, shape.Rows-row)
		h := rowsHeader(kindPutRows, at, part)
		l.admitWrite()
		packed := l.out.frame(&h, int(h.length))
		memory.CopyRows(memory.Pointer(packed), part.RowBytes, source, part.LocalPitch, part.Rows, part.RowBytes)
		l.queued()
	}
	l.release(inUse, done)
	c.leave(l, c.flagLeavesNow(to, shape.Bytes()))
	return nil
}

func (c *channel) Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, done *transport.Pending) error {
	l := c.enter(pe)
	shape, perFrame := packing(shape)
	for row := uint64(0); row < shape.Rows; row += max(perFrame, 1) {
		at, target := from.Add(row*shape.RemotePitch), unsafe.Add(into, row*shape.LocalPitch)
		if perFrame == 0 {
			l.get(at, memory.Bytes(target, shape.RowBytes), done)
			continue
		}
		part := shape
		part.Rows = min(perFrame, shape.Rows-row)
		h := rowsHeader(kindGetRows, at, part)
		l.admit()
		l.request(&h, request{into: target, shape: part, done: done})
		l.queued()
	}
	c.leave(l, shape.Bytes() >= batchBytes)
	return nil
}

// get reads adjacent bytes. A small get joins the channel's frames if any are under way, and so shares their packet.
func (l *lane) get(from memory.Address, into []byte, done *transport.Pending) {
	prefersOneSided := len(into) > oneSidedPutBytes || l.out.acked >= l.issued.position
	for len(into) > 0 {
		n, oneSided := l.route(from, uint64(len(into)), prefersOneSided)
		l.admit()
		if oneSided {
			l.transfer(false, from, into[:n])
			if done != nil {
				l.notify(mark{transfers: l.issued.transfers}, done)
			}
		} else {
			l.request(&header{kind: kindGet, at: from, length: uint32(n)},
				request{into: memory.Pointer(into), shape: memory.Contiguous(n), done: done})
			l.queued()
		}
		from, into = from.Add(n), into[n:]
	}
}

func (c *channel) Atomic(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer, done *transport.Pending) error {
	l := c.enter(pe)
	l.admitWrite()
	h := atomicHeader(kindAtomic, at, op)
	if fetched == nil {
		l.out.frame(&h, 0)
	} else {
		h.kind = kindFetch
		l.request(&h, request{into: fetched, shape: memory.Contiguous(uint64(op.Width)), done: done})
	}
	l.queued()
	if op.Op == memory.Set {
		c.leave(l, c.engine.pacing.signalLeavesNow(at))
	} else {
		c.leave(l, fetched == nil && c.flagLeavesNow(at, uint64(op.Width)))
	}
	return nil
}

func (c *channel) PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, at memory.Address, op memory.Atomic, done *transport.Pending) error {
	l := c.enter(pe)
	var inUse mark
	l.put(to, memory.Bytes(from, n), n > copyLimit, &inUse) // behind a one-sided put, the signal waits for a round trip
	l.admitWrite()
	l.behind(inUse.transfers)
	h := atomicHeader(kindAtomic, at, op)
	l.out.frame(&h, 0)
	l.queued()
	l.release(inUse, done)
	c.leave(l, c.engine.pacing.signalLeavesNow(at))
	return nil
}

// flagLeavesNow decides for a write of n bytes that may be a flag or may be data.
func (c *channel) flagLeavesNow(at memory.Address, n uint64) bool {
	if at.Segment == memory.Control || n > flagBytes {
		return false
	}
	afterFence := c.afterFence.Load()
	if afterFence {
		c.afterFence.Store(false)
	}
	return c.engine.pacing.flagLeavesNow(afterFence)
}

// Fence has to order only one-sided transfers, since a stream keeps its order.
func (c *channel) Fence() {
	c.afterFence.Store(true)
	if c.engine.oneSided != nil {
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
		if l := c.lanes[pe]; l != nil {
			l.notify(l.issued, done)
		}
	}
	if pes == nil {
		c.active = slices.DeleteFunc(c.active, func(l *lane) bool {
			l.notify(l.issued, done)
			l.active = !l.reached(l.issued)
			return !l.active
		})
	}
	if len(e.dirty) > 0 {
		e.flush()
		e.issued()
	}
}

// Close has nothing to release: the engine keeps no reference to a channel.
func (c *channel) Close() {}

func (c *channel) Abandon(int, *transport.Pending) {}
