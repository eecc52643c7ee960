package stream

import (
	"errors"
	"fmt"

	"goshmem/impl/memory"
)

// destination returns the memory that a frame's payload can be received into, or nil if it has to be staged.
func (ep *Endpoint) destination(h *header) ([]byte, error) {
	switch h.kind {
	case kindPut:
		orderStores(&ep.engine.ordering)
		return ep.view(h.at, uint64(h.length))
	case kindReply:
		r, err := ep.answering(h)
		if err != nil || r.kind != kindGet {
			return nil, err
		}
		return memory.Bytes(r.into, r.shape.Bytes()), nil
	}
	return nil, nil
}

func (ep *Endpoint) view(at memory.Address, n uint64) ([]byte, error) {
	if at.Segment >= memory.Segments || n == 0 {
		return nil, fmt.Errorf("there are no %d bytes in segment %d", n, at.Segment)
	}
	return ep.engine.Target.View(at, n)
}

// serve applies a whole frame.
func (ep *Endpoint) serve(h *header, payload []byte) error {
	switch h.kind {
	case kindPut:
		to, err := ep.destination(h)
		if err == nil && to == nil {
			return ep.engine.Target.Write(h.at, memory.Contiguous(uint64(h.length)), payload)
		}
		place(to, payload)
		return err
	case kindPutRows:
		return ep.servePutRows(h, payload)
	case kindGet:
		return ep.serveGet(h)
	case kindGetRows:
		return ep.serveGetRows(h)
	case kindAtomic, kindFetch:
		return ep.serveAtomic(h)
	case kindQuery:
		if ep.engine.oneSided == nil || h.at.Segment >= memory.Segments {
			return errors.New("it asks for a key that cannot exist")
		}
		answer := ep.engine.oneSided.Describe(ep, h.at)
		copy(ep.reply(len(answer)), answer)
		return nil
	case kindRevoke:
		if ep.engine.oneSided == nil {
			return errors.New("it revokes a key that cannot exist")
		}
		ep.engine.oneSided.Forget(ep, h.at, h.first)
		ep.orderAfter(ep.last.transfers)
		ep.reply(0)
		return nil
	case kindReply, kindValue:
		return ep.takeReply(h, payload)
	case kindFlush:
		ep.in.ackDue = true
		return nil
	case kindAck:
		return ep.acknowledge(h.first)
	}
	return fmt.Errorf("there is no frame of kind %d", h.kind)
}

// reply queues a reply and returns room for its n bytes.
func (ep *Endpoint) reply(n int) []byte {
	ep.needFlush()
	return ep.appendFrame(&header{kind: kindReply, length: uint32(n)}, n)
}

// stageable checks that a reply of n bytes may be copied.
func (ep *Endpoint) stageable(n uint32) error {
	if n > stageLimit || ep.out.Copied() > backlogCap {
		return fmt.Errorf("there is no room for a reply of %d bytes", n)
	}
	return nil
}

// serveGet sends a large range without a copy. After a reset the unreceived part is read afresh, which is as good:
// the get has not completed, so it may see any value that the memory has held since it was issued.
func (ep *Endpoint) serveGet(h *header) error {
	from, err := ep.view(h.at, uint64(h.length))
	if err != nil {
		return err
	}
	if from == nil || h.length <= copyLimit {
		if err := ep.stageable(h.length); err != nil {
			return err
		}
	}
	if from == nil {
		return ep.engine.Target.Read(h.at, memory.Contiguous(uint64(h.length)), ep.reply(int(h.length)))
	}
	ep.appendData(&header{kind: kindReply}, from)
	ep.needFlush()
	return nil
}

// rows checks a strided frame and returns its shape, and its span in memory if the CPU can address that.
func (ep *Endpoint) rows(h *header) (memory.Shape, []byte, error) {
	rowBytes, pitch := h.first, h.second
	if rowBytes == 0 || uint64(h.length)%rowBytes != 0 || pitch < rowBytes {
		return memory.Shape{}, nil, fmt.Errorf("%d bytes do not make rows of %d that lie %d apart", h.length, rowBytes, pitch)
	}
	shape := memory.Shape{Rows: uint64(h.length) / rowBytes, RowBytes: rowBytes, RemotePitch: pitch}
	span, ok := shape.Span(pitch)
	if !ok {
		return shape, nil, fmt.Errorf("%d rows that lie %d apart exceed any segment", shape.Rows, pitch)
	}
	view, err := ep.view(h.at, span)
	return shape, view, err
}

func (ep *Endpoint) servePutRows(h *header, payload []byte) error {
	shape, to, err := ep.rows(h)
	if err != nil {
		return err
	}
	if to == nil {
		return ep.engine.Target.Write(h.at, shape, payload)
	}
	orderStores(&ep.engine.ordering)
	if n := shape.RowBytes; n == 4 || n == 8 {
		memory.CopyRows(memory.Pointer(to), shape.RemotePitch, memory.Pointer(payload), n, shape.Rows, n)
		return nil
	}
	for row := range shape.Rows {
		place(to[row*shape.RemotePitch:][:shape.RowBytes], payload[row*shape.RowBytes:])
	}
	return nil
}

func (ep *Endpoint) serveGetRows(h *header) error {
	shape, from, err := ep.rows(h)
	if err == nil {
		err = ep.stageable(h.length)
	}
	if err != nil {
		return err
	}
	packed := ep.reply(int(h.length))
	if from == nil {
		return ep.engine.Target.Read(h.at, shape, packed)
	}
	memory.CopyRows(memory.Pointer(packed), shape.RowBytes, memory.Pointer(from), shape.RemotePitch, shape.Rows, shape.RowBytes)
	return nil
}

func (ep *Endpoint) serveAtomic(h *header) error {
	op := memory.Atomic{Op: h.op, Width: h.width, Operand: h.first, Compare: h.second, Discarded: h.kind != kindFetch}
	if h.at.Segment >= memory.Segments || !op.Valid(h.at.Offset) {
		return fmt.Errorf("there is no atomic %d on %d bytes at offset %d of segment %d", h.op, h.width, h.at.Offset, h.at.Segment)
	}
	orderStores(&ep.engine.ordering)
	old, err := ep.engine.Target.Atomic(h.at, op)
	if err == nil && h.kind == kindFetch {
		ep.appendFrame(&header{kind: kindValue, first: old}, 0)
		ep.needFlush()
	}
	return err
}

// answering returns the request that a reply belongs to.
func (ep *Endpoint) answering(h *header) (*request, error) {
	if ep.requests.Len() == 0 {
		return nil, errors.New("it replies to nothing")
	}
	r := ep.requests.Front()
	isGet := r.kind == kindGet || r.kind == kindGetRows
	if (r.kind == kindFetch) != (h.kind == kindValue) || isGet && r.shape.Bytes() != uint64(h.length) {
		return nil, fmt.Errorf("its reply of %d bytes does not fit the request", h.length)
	}
	return r, nil
}

// answersDropped reports whether a frame is the valid reply to a request that has been dropped.
func (ep *Endpoint) answersDropped(h *header) bool {
	if h.kind != kindReply {
		return false
	}
	r, err := ep.answering(h)
	return err == nil && r.dropped
}

func (ep *Endpoint) takeReply(h *header, payload []byte) error {
	r, err := ep.answering(h)
	if err != nil {
		return err
	}
	switch {
	case r.dropped, r.kind == kindRevoke:
	case r.kind == kindFetch:
		memory.Atomic{Width: uint8(r.shape.RowBytes)}.StoreResult(r.into, h.first)
	case r.kind == kindQuery:
		r.answered(payload)
	default:
		memory.CopyRows(r.into, r.shape.LocalPitch, memory.Pointer(payload), r.shape.RowBytes, r.shape.Rows, r.shape.RowBytes)
	}
	return ep.retire()
}

// retire completes the oldest request, whose reply has been stored.
func (ep *Endpoint) retire() error {
	r := ep.requests.Pop()
	ep.owed -= r.cost()
	if r.done != nil {
		r.done.Add(-1)
	}
	return ep.acknowledge(r.end)
}
