package stream

import (
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// A batch is open only while nobody holds the engine's lock: whoever takes that first queues the batch's writes. So they
// keep their place among all other operations, and the background goroutine sends them as it does any that are queued.

func (c *channel) Batch() *transport.Batch {
	c.batch.CompareAndSwap(nil, new(transport.Batch))
	return c.batch.Load()
}

// openBatch follows a small write that stays queued. A batch can neither wait for room nor return a failure, so it stays closed
// where a write may have to.
func (c *channel) openBatch() {
	e, batch := c.engine, c.batch.Load()
	hasRoom := c.fullest == nil || !c.fullest.full()
	if batch != nil && hasRoom && e.pacing.holdsFlags() && !e.hasLostPeer && e.failure == nil {
		e.batching = c
		batch.Open()
	}
}

// closeBatch queues the writes of the batch that is open, if one is. The caller has just taken the lock.
func (e *Engine) closeBatch() {
	if c := e.batching; c != nil {
		e.batching = nil
		c.queueWrites(c.batch.Load().Close())
	}
}

func (c *channel) queueWrites(writes []transport.Write) {
	c.engine.pacing.flags += len(writes)
	for i := range writes {
		op := operation{channelEndpoint: c.use(int(writes[i].PE))}
		op.orderAfter(op.fenced.transfers)
		op.appendWrite(&writes[i])
		op.queued()
		c.activate(op.channelEndpoint)
		if c.fullest == nil || op.out.Copied() > c.fullest.out.Copied() {
			c.fullest = op.Endpoint
		}
	}
}

func (ep *Endpoint) appendWrite(w *transport.Write) {
	at := memory.Address{Segment: w.Segment, Offset: w.Offset}
	var h header
	if w.IsPut {
		h.kind = kindPut
		h.at = at
		ep.appendData(&h, memory.Bytes(unsafe.Pointer(&w.Value), uint64(w.Width)))
		return
	}
	h.setAtomic(at, &memory.Atomic{Op: w.Op, Width: w.Width, Operand: w.Value})
	ep.appendFrame(&h, 0)
}
