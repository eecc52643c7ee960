package stream

// outbox keeps the part of a stream that is not acknowledged: bytes that were copied, and loans between them.
type outbox struct {
	acked, sent, end uint64 // positions

	copied  []byte // copied[head:] is still needed
	head    int
	dropped uint64 // copied bytes that came before copied[0]

	loans Queue[loan]
	lent  uint64 // bytes of all loans so far
}

// loan is a stretch of the stream that stays in its owner's memory.
type loan struct {
	start      uint64
	lentBefore uint64
	data       []byte
}

func (l *loan) end() uint64 { return l.start + uint64(len(l.data)) }

// held is the number of copied bytes that are still needed.
func (o *outbox) held() int { return len(o.copied) - o.head }

// frame appends a header and returns room for n bytes behind it.
func (o *outbox) frame(h *header, n int) []byte {
	n += headerBytes
	if len(o.copied)+n > cap(o.copied) {
		o.makeRoom(n)
	}
	start := len(o.copied)
	o.copied = o.copied[:start+n]
	o.end += uint64(n)
	h.encode(o.copied[start:])
	return o.copied[start+headerBytes:]
}

// makeRoom leaves as much free as it moves, so that moving costs a constant per byte.
func (o *outbox) makeRoom(n int) {
	storage := o.copied[:0]
	if needed := 2*o.held() + n; needed > cap(storage) {
		storage = make([]byte, 0, max(needed+needed/4, 512))
	}
	o.dropped += uint64(o.head)
	o.copied, o.head = append(storage, o.copied[o.head:]...), 0
}

// carry appends a frame with its payload, and reports whether it goes on reading from data.
func (o *outbox) carry(h *header, data []byte) (lent bool) {
	h.length = uint32(len(data))
	if len(data) <= copyLimit {
		copy(o.frame(h, len(data)), data)
		return false
	}
	o.frame(h, 0)
	o.loans.Push(loan{start: o.end, lentBefore: o.lent, data: data})
	o.lent += uint64(len(data))
	o.end += uint64(len(data))
	return true
}

// piece returns the adjacent bytes from a position up to limit at most.
func (o *outbox) piece(from, limit uint64) []byte {
	lentBefore := o.lent
	for _, l := range o.loans.Items() {
		if from < l.start {
			lentBefore, limit = l.lentBefore, min(limit, l.start)
			break
		}
		if from < l.end() {
			return l.data[from-l.start : min(limit, l.end())-l.start]
		}
	}
	return o.copied[from-lentBefore-o.dropped:][:limit-from]
}

// release forgets everything before a position.
func (o *outbox) release(position uint64) {
	o.acked = position
	for o.loans.Len() > 0 && o.loans.Front().end() <= position {
		o.loans.Pop()
	}
	copiedBefore := position - o.lent
	if o.loans.Len() > 0 {
		next := o.loans.Front()
		copiedBefore = min(position, next.start) - next.lentBefore
	}
	if o.head = int(copiedBefore - o.dropped); o.held() == 0 {
		o.copied, o.head, o.dropped = o.copied[:0], 0, copiedBefore
	}
}
