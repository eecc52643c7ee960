package stream

import (
	"fmt"
	"slices"
	"unsafe"

	"goshmem/impl/fifo"
	"goshmem/impl/memory"
	"goshmem/impl/replay"
	"goshmem/impl/transport"
)

// Endpoint is the state towards one peer: the stream to it and the stream from it. The engine's lock guards it.
type Endpoint struct {
	Rank   int
	engine *Engine
	out    replay.Buffer
	in     parser

	last     point  // just past the newest operation
	asked    uint64 // the position up to which an acknowledgement will come
	finished uint64 // one-sided transfers that are complete, of last.transfers
	released uint64 // and those that are done with their local buffers
	waiters  []waiter
	holds    fifo.Queue[point] // the stream stops at each position until those transfers are complete
	requests fifo.Queue[request]
	owed     int    // the requests' share of replyWindow
	gets     uint64 // calls of Get so far

	dirty        bool  // on the engine's list for the next flush
	failure      error // why the peer has been given up
	disconnected bool
}

// point is a place in the traffic towards a peer.
type point struct {
	position  uint64 // in the stream
	transfers uint64 // one-sided ones that are complete at both ends
	buffers   uint64 // one-sided transfers that are done with their local buffers
}

// waiter counts in done until its point is reached.
type waiter struct {
	point
	done  *transport.Pending
	isGet bool // the transfer that it waits for writes a local buffer
}

// request is a get, fetch, query or revocation that awaits its reply.
type request struct {
	kind     kind
	dropped  bool   // its caller has given up, so the reply goes nowhere
	end      uint64 // the position that its reply acknowledges
	get      uint64 // the number of the call that it is part of, if that is a Get
	into     unsafe.Pointer
	shape    memory.Shape
	done     *transport.Pending
	answered func([]byte)
}

func (r *request) cost() int { return headerBytes + int(min(r.shape.Bytes(), stageLimit)) }

// Unsent returns the next adjacent bytes to send, skipping those that the caller has already gathered. They stay
// in place while the engine's lock is held.
func (ep *Endpoint) Unsent(skip int) []byte {
	from := ep.out.Sent() + uint64(skip)
	limit := ep.out.End()
	if ep.holds.Len() > 0 {
		limit = ep.holds.Front().position
	}
	if from >= limit {
		return nil
	}
	return ep.out.Peek(from, limit)
}

// Position is the number of bytes sent so far.
func (ep *Endpoint) Position() uint64 { return ep.out.Sent() }

// Sent records that n more bytes have left.
func (ep *Endpoint) Sent(n int) { ep.out.Advance(n) }

// Rewind makes sending go on from the position that the peer says it has reached.
func (ep *Endpoint) Rewind(position uint64) error { return ep.out.Rewind(position) }

// Complete reports whether all operations towards the peer are known to be complete.
func (ep *Endpoint) Complete() bool { return ep.reached(ep.last) }

// Query asks the peer's OneSided backend to Describe an address. The answer is valid during the callback.
func (ep *Endpoint) Query(at memory.Address, answered func([]byte)) {
	ep.request(&header{kind: kindQuery, at: at}, request{answered: answered})
}

// Finish records how many one-sided transfers, from the first on, are done with their local buffers, and how many of those
// are complete at both ends.
func (ep *Endpoint) Finish(released, complete uint64) {
	ep.released = released
	ep.finished = complete
	for ep.holds.Len() > 0 && ep.holds.Front().transfers <= complete {
		ep.holds.Pop()
		ep.needFlush()
	}
	ep.releaseWaiters()
}

func (ep *Endpoint) reached(p point) bool {
	return ep.out.Acked() >= p.position && ep.finished >= p.transfers && ep.released >= p.buffers
}

// orderAfter keeps the frames that follow from overtaking some one-sided transfers.
func (ep *Endpoint) orderAfter(transfers uint64) {
	if transfers <= ep.finished {
		return
	}
	if holds := ep.holds.Items(); len(holds) == 0 || holds[len(holds)-1].transfers < transfers {
		ep.holds.Push(point{position: ep.out.End(), transfers: transfers})
	}
}

// needFlush has the next flush look at the endpoint.
func (ep *Endpoint) needFlush() {
	if !ep.dirty {
		ep.dirty = true
		ep.engine.dirty = append(ep.engine.dirty, ep)
	}
}

// appendFrame appends a header and returns room for n bytes behind it.
func (ep *Endpoint) appendFrame(h *header, n int) []byte {
	frame := ep.out.Append(headerBytes + n)
	h.encode(frame)
	return frame[headerBytes:]
}

// appendData appends a frame with its payload, and reports whether the stream goes on reading from data.
func (ep *Endpoint) appendData(h *header, data []byte) (zeroCopy bool) {
	h.length = uint32(len(data))
	if len(data) <= copyLimit {
		copy(ep.appendFrame(h, len(data)), data)
		return false
	}
	ep.appendFrame(h, 0)
	ep.out.AppendZeroCopy(data)
	return true
}

func (ep *Endpoint) request(h *header, r request) {
	ep.appendFrame(h, 0)
	r.kind = h.kind
	r.end = ep.out.End()
	ep.asked = r.end
	ep.owed += r.cost()
	ep.requests.Push(r)
	ep.needFlush()
	if r.done != nil {
		r.done.Add(1)
	}
}

// requestAck makes sure that a position gets acknowledged.
func (ep *Endpoint) requestAck(position uint64) {
	if position > max(ep.asked, ep.out.Acked()) {
		ep.appendFrame(&header{kind: kindFlush}, 0)
		ep.asked = ep.out.End()
		ep.needFlush()
	}
}

func (ep *Endpoint) addWaiter(w waiter) {
	if ep.reached(w.point) {
		return
	}
	w.done.Add(1)
	if ep.failure != nil {
		w.done.Fail(ep.failure)
		return
	}
	ep.requestAck(w.position)
	ep.waiters = append(ep.waiters, w)
}

func (ep *Endpoint) releaseWaiters() {
	ep.waiters = slices.DeleteFunc(ep.waiters, func(w waiter) bool {
		if !ep.reached(w.point) {
			return false
		}
		w.done.Add(-1)
		return true
	})
}

func (ep *Endpoint) acknowledge(position uint64) error {
	if err := ep.out.Acknowledge(position); err != nil {
		return err
	}
	ep.releaseWaiters()
	return nil
}

// await drives the engine until a point is reached.
func (ep *Endpoint) await(p point) error {
	if ep.reached(p) {
		return nil
	}
	ep.requestAck(p.position)
	return ep.awaitUntil("take a put from the network", func() bool { return ep.reached(p) })
}

func (ep *Endpoint) full() bool {
	return ep.out.Copied() >= sendWindow || ep.owed >= replyWindow || ep.out.Extents() >= zeroCopyWindow ||
		ep.last.transfers-ep.finished >= zeroCopyWindow
}

// awaitRoom drives the engine until there is room for another operation.
func (ep *Endpoint) awaitRoom() error {
	if !ep.full() {
		return nil
	}
	return ep.awaitUntil("make room in its queue on the network", func() bool {
		if ep.full() && ep.asked <= ep.out.Acked() {
			ep.requestAck(ep.out.End())
		}
		return !ep.full()
	})
}

// awaitUntil drives the engine until the peer has done something. The lock is held on entry, on return and while ready
// runs. It returns the peer's failure, or else that of the wait.
func (ep *Endpoint) awaitUntil(what string, ready func() bool) error {
	e := ep.engine
	done := func() bool {
		e.Lock()
		defer e.Unlock()
		return ep.failure != nil || ready()
	}
	describe := func() string { return fmt.Sprintf("waiting for PE %d to %s", ep.Rank, what) }
	var err error
	for err == nil && ep.failure == nil && !ready() { // another thread may come between
		e.Unlock()
		err = e.waitFor(done, describe)
		e.Lock()
	}
	if ep.failure != nil {
		return ep.failure
	}
	return err
}
