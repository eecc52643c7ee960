package message

import (
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// postSend queues a send behind the earlier ones to its PE, since their frames give the messages their order.
func (r *Request) postSend() {
	r.link = r.team.service.linkTo(r.team.members[r.PE])
	r.link.unannounced.pushBack(&r.queued, r)
	r.link.flush()
}

// goesEagerly reports whether n bytes may travel in a frame.
func (l *link) goesEagerly(n uint64) bool {
	return n <= l.layout.EagerLimit() && l.spent+cost(n)-l.here(releasedAt).Load() <= l.layout.credit()
}

// announce writes a send's first frame or, once its gate has opened, its second. It reports false if that has to wait.
func (l *link) announce(r *Request) bool {
	f := frame{element: r.Element, source: int32(r.team.rank), team: r.team.key, tag: int64(r.Tag), id: r.serial, size: r.size}
	whole := r.gate == nil && l.goesEagerly(r.size)
	switch {
	case whole && r.offered:
		f.kind = readyData
	case whole:
		f.kind = eager
	case r.offered:
		f.kind = ready
	default:
		f.kind, f.gated = offer, r.gate != nil
		if at, room := l.service.router.Locate(r.Buffer); room >= r.size {
			f.segment, f.offset = at.Segment, at.Offset
		}
	}
	room := l.reserve(f.dataSize())
	if room == nil {
		return false
	}
	if whole {
		if err := r.copy(room.data(), r.Buffer, r.size); err != nil {
			r.abort(err)
			return true
		}
	}
	*room = f
	if !l.publish(room) {
		return false
	}
	l.unannounced.remove(&r.queued)
	if whole {
		l.spent += cost(r.size)
		r.endSend(nil)
	} else {
		r.offered = true
		l.offered[r.serial] = r
	}
	return true
}

// takeAnswer acts on a receiver's frame. One for a send that has ended needs nothing.
func (l *link) takeAnswer(f *frame) {
	r := l.offered[f.id]
	if r == nil {
		return
	}
	switch f.kind {
	case grant:
		l.grants.Push(*f)
	case taken:
		r.endSend(nil)
	case misfit:
		r.abort(r.team.misfit(r.Tag, party{r.team.rank, r.Element, r.size}, party{r.PE, f.element, f.size}))
	case abandoned:
		r.abort(diag.Cancelled.Errorf("%s has given up its receive of the message %s, which is lost. Send it again",
			r.team.describe(r.PE), r.topic()))
	case teamGone:
		r.abort(r.unreceived())
	}
}

// abortSend takes back what has been announced of a send.
func (r *Request) abortSend(err error) {
	if l := r.link; r.offered {
		l.here(withdrawalsAt).Add(1) // before the program can change a source that the peer may be reading
		l.reply(frame{kind: withdraw, id: r.serial})
	}
	r.endSend(err)
}

func (r *Request) endSend(err error) {
	if r.queued.listed() {
		r.link.unannounced.remove(&r.queued)
	}
	if r.offered {
		delete(r.link.offered, r.serial)
	}
	r.end(err)
}

// copy moves bytes between the request's buffer and host memory.
func (r *Request) copy(to, from unsafe.Pointer, n uint64) error {
	if r.onDevice {
		return r.team.service.router.Copy(to, from, n)
	}
	copy(memory.Bytes(to, n), memory.Bytes(from, n))
	return nil
}
