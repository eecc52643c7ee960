package stream

import (
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/transport"
)

const (
	// transferGrace is how long one-sided transfers get to finish after their caller's wait has failed. That wait often
	// fails because of another PE, and a healthy peer should not be given up for it.
	transferGrace = 250 * time.Millisecond
	transferPause = 50 * time.Microsecond
)

func (c *channel) Abandon(pe int, done *transport.Pending) {
	c.engine.Lock()
	defer c.engine.Unlock()
	ep := c.engine.Endpoint(pe)
	ep.dropReplies(func(r *request) bool { return done != nil && r.done == done })
	var transfers uint64
	for _, w := range ep.waiters {
		if w.done == done && w.isGet {
			transfers = max(transfers, w.buffers)
		}
	}
	ep.stopTransfers(transfers)
}

// detach makes the engine independent of a failed operation's local buffer.
func (op *operation) detach() {
	if op.failure == nil {
		op.out.Detach(op.start, op.inUse.position)
		op.dropReplies(func(r *request) bool { return op.getNumber != 0 && r.get == op.getNumber })
	}
	op.stopTransfers(op.inUse.buffers)
}

// dropReplies discards what is still to come for the chosen requests. They stay queued, since the peer will answer them.
func (ep *Endpoint) dropReplies(chosen func(*request) bool) {
	requests := ep.requests.Items()
	for i := range requests {
		r := &requests[i]
		if r.dropped || !chosen(r) {
			continue
		}
		if r.done != nil {
			r.done.Add(-1)
		}
		r.dropped = true
		r.done = nil
		r.into = nil
		if i == 0 {
			ep.in.dropReplyInPlace()
		}
	}
}

// stopTransfers returns once the first count one-sided transfers use no local buffer any more. They cannot be cancelled
// singly, so the peer is given up if they do not finish.
func (ep *Endpoint) stopTransfers(count uint64) {
	e := ep.engine
	deadline := e.Now() + transferGrace
	for {
		active := e.drive()
		if ep.released >= count || ep.failure != nil {
			break
		}
		if e.Now() >= deadline {
			ep.Fail(diag.PEFailed, "has been given up, since a wait for it failed while a one-sided transfer was under way")
			break
		}
		if !active {
			e.Unlock()
			time.Sleep(transferPause)
			e.Lock()
		}
	}
	e.flush()
	e.noteIssued()
}
