package stream

import (
	"errors"
	"fmt"

	"goshmem/impl/memory"
)

// destination returns the memory that a frame's payload can be received into, or nil if it has to be staged.
func (p *Peer) destination(h *header) ([]byte, error) {
	switch h.kind {
	case kindPut:
		orderStores(&p.engine.ordering)
		return p.view(h.at, uint64(h.length))
	case kindReply:
		r, err := p.answering(h)
		if err != nil || r.kind != kindGet {
			return nil, err
		}
		return memory.Bytes(r.into, r.shape.Bytes()), nil
	}
	return nil, nil
}

func (p *Peer) view(at memory.Address, n uint64) ([]byte, error) {
	if at.Segment >= memory.Segments || n == 0 {
		return nil, fmt.Errorf("there are no %d bytes in segment %d", n, at.Segment)
	}
	return p.engine.Target.View(at, n)
}

// serve applies a whole frame.
func (p *Peer) serve(h *header, payload []byte) error {
	switch h.kind {
	case kindPut:
		to, err := p.destination(h)
		if err == nil && to == nil {
			return p.engine.Target.Write(h.at, memory.Contiguous(uint64(h.length)), payload)
		}
		place(to, payload)
		return err
	case kindPutRows:
		return p.servePutRows(h, payload)
	case kindGet:
		return p.serveGet(h)
	case kindGetRows:
		return p.serveGetRows(h)
	case kindAtomic, kindFetch:
		return p.serveAtomic(h)
	case kindQuery:
		if p.engine.oneSided == nil || h.at.Segment >= memory.Segments {
			return errors.New("it asks for a key that cannot exist")
		}
		answer := p.engine.oneSided.Describe(h.at)
		copy(p.reply(len(answer)), answer)
		return nil
	case kindReply, kindValue:
		return p.takeReply(h, payload)
	case kindFlush:
		p.in.ackDue = true
		return nil
	case kindAck:
		return p.acknowledge(h.first)
	}
	return fmt.Errorf("there is no frame of kind %d", h.kind)
}

// reply queues a reply and returns room for its n bytes.
func (p *Peer) reply(n int) []byte {
	p.touch()
	return p.out.frame(&header{kind: kindReply, length: uint32(n)}, n)
}

// stageable checks that a reply of n bytes may be copied.
func (p *Peer) stageable(n uint32) error {
	if n > stageLimit || p.out.held() > backlogCap {
		return fmt.Errorf("there is no room for a reply of %d bytes", n)
	}
	return nil
}

// serveGet lends a large range to the stream. After a reset the unreceived part is read afresh, which is as good:
// the get has not completed, so it may see any value that the memory has held since it was issued.
func (p *Peer) serveGet(h *header) error {
	from, err := p.view(h.at, uint64(h.length))
	if err != nil {
		return err
	}
	if from == nil || h.length <= copyLimit {
		if err := p.stageable(h.length); err != nil {
			return err
		}
	}
	if from == nil {
		return p.engine.Target.Read(h.at, memory.Contiguous(uint64(h.length)), p.reply(int(h.length)))
	}
	p.out.carry(&header{kind: kindReply}, from)
	p.touch()
	return nil
}

// rows checks a strided frame and returns its shape, and its span in memory if the CPU can address that.
func (p *Peer) rows(h *header) (memory.Shape, []byte, error) {
	rowBytes, pitch := h.first, h.second
	if rowBytes == 0 || uint64(h.length)%rowBytes != 0 || pitch < rowBytes {
		return memory.Shape{}, nil, fmt.Errorf("%d bytes do not make rows of %d that lie %d apart", h.length, rowBytes, pitch)
	}
	shape := memory.Shape{Rows: uint64(h.length) / rowBytes, RowBytes: rowBytes, RemotePitch: pitch}
	span, ok := shape.Span(pitch)
	if !ok {
		return shape, nil, fmt.Errorf("%d rows that lie %d apart exceed any segment", shape.Rows, pitch)
	}
	view, err := p.view(h.at, span)
	return shape, view, err
}

func (p *Peer) servePutRows(h *header, payload []byte) error {
	shape, to, err := p.rows(h)
	if err != nil {
		return err
	}
	if to == nil {
		return p.engine.Target.Write(h.at, shape, payload)
	}
	orderStores(&p.engine.ordering)
	if n := shape.RowBytes; n == 4 || n == 8 {
		memory.CopyRows(memory.Pointer(to), shape.RemotePitch, memory.Pointer(payload), n, shape.Rows, n)
		return nil
	}
	for row := range shape.Rows {
		place(to[row*shape.RemotePitch:][:shape.RowBytes], payload[row*shape.RowBytes:])
	}
	return nil
}

func (p *Peer) serveGetRows(h *header) error {
	shape, from, err := p.rows(h)
	if err == nil {
		err = p.stageable(h.length)
	}
	if err != nil {
		return err
	}
	packed := p.reply(int(h.length))
	if from == nil {
		return p.engine.Target.Read(h.at, shape, packed)
	}
	memory.CopyRows(memory.Pointer(packed), shape.RowBytes, memory.Pointer(from), shape.RemotePitch, shape.Rows, shape.RowBytes)
	return nil
}

func (p *Peer) serveAtomic(h *header) error {
	op := memory.Atomic{Op: h.op, Width: h.width, Operand: h.first, Compare: h.second}
	if h.at.Segment >= memory.Segments || !op.Valid(h.at.Offset) {
		return fmt.Errorf("there is no atomic %d on %d bytes at offset %d of segment %d", h.op, h.width, h.at.Offset, h.at.Segment)
	}
	orderStores(&p.engine.ordering)
	old, err := p.engine.Target.Atomic(h.at, op)
	if err == nil && h.kind == kindFetch {
		p.out.frame(&header{kind: kindValue, first: old}, 0)
		p.touch()
	}
	return err
}

// answering returns the request that a reply belongs to.
func (p *Peer) answering(h *header) (*request, error) {
	if p.requests.Len() == 0 {
		return nil, errors.New("it replies to nothing")
	}
	r := p.requests.Front()
	isGet := r.kind == kindGet || r.kind == kindGetRows
	if (r.kind == kindFetch) != (h.kind == kindValue) || isGet && r.shape.Bytes() != uint64(h.length) {
		return nil, fmt.Errorf("its reply of %d bytes does not fit the request", h.length)
	}
	return r, nil
}

func (p *Peer) takeReply(h *header, payload []byte) error {
	r, err := p.answering(h)
	if err != nil {
		return err
	}
	switch r.kind {
	case kindFetch:
		memory.Atomic{Width: uint8(r.shape.RowBytes)}.StoreResult(r.into, h.first)
	case kindQuery:
		r.answered(payload)
	default:
		memory.CopyRows(r.into, r.shape.LocalPitch, memory.Pointer(payload), r.shape.RowBytes, r.shape.Rows, r.shape.RowBytes)
	}
	return p.retire()
}

// retire completes the oldest request, whose reply has been stored.
func (p *Peer) retire() error {
	r := p.requests.Pop()
	p.owed -= r.cost()
	if r.done != nil {
		r.done.Add(-1)
	}
	return p.acknowledge(r.end)
}
