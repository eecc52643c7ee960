package message

import (
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// A source that the receiver cannot read passes through pieces of the receiver's pool. The sender fills one while the
// receiver empties another. A link's pieces are filled in the order of their grants, and its messages take turns.

// The pieces that one link may have at a time. Over the network they stay within what a transport takes without waiting.
const mappedWindow, remoteWindow = 8, 4

// grantedPiece is a piece that a sender is to fill with n bytes of a message.
type grantedPiece struct {
	message  *arrival
	piece, n uint64
}

// grantPieces asks the peer for as much as the window and the pool allow.
func (l *link) grantPieces() (moved bool) {
	s := l.service
	window := remoteWindow
	if l.mapped() {
		window = mappedWindow
	}
	window = min(window, int(l.layout.pieces)/2) // a peer that is stopped must not hold all of a small pool
	for l.granting.first != nil && l.granted.Len() < window && len(s.spare) > 0 {
		m, piece := l.granting.front(), s.spare[len(s.spare)-1]
		n := min(m.size-m.asked, pieceSize)
		s.word(l.layout.filled(piece)).Store(0)
		if !l.write(&frame{kind: grant, id: m.id, size: n, offset: piece}) {
			break
		}
		s.spare = s.spare[:len(s.spare)-1]
		l.granted.Push(grantedPiece{m, piece, n})
		m.dequeue()
		if m.asked += n; m.asked < m.size {
			m.enqueue(&l.granting)
		}
		moved = true
	}
	return moved
}

// fillPiece serves the oldest grant.
func (l *link) fillPiece() bool {
	s, g := l.service, l.grants.Front()
	r := l.offered[g.id]
	if r == nil { // it has been withdrawn
		l.grants.Pop()
		return true
	}
	to, from := l.layout.piece(g.offset), unsafe.Add(r.Buffer, r.moved)
	signal := route.Signal{At: l.layout.filled(g.offset), Op: setTo(1)}
	var unsent uint64
	var err error
	switch {
	case l.mapped():
		err = r.copy(s.router.Mapped(l.pe, to), from, g.size)
	case r.onDevice: // the context would stage it too, but wait for the peer then
		staged := memory.Pointer(s.stage())
		err = r.copy(staged, from, g.size)
		from, unsent = staged, g.size
	default:
		unsent = g.size
	}
	if err != nil {
		r.abort(err)
		return true
	}
	if !l.sent(s.context.PutSignal(l.pe, to, from, unsent, signal, route.Blocking)) {
		return false
	}
	if r.moved += l.grants.Pop().size; r.moved == r.size {
		r.endSend(nil)
	}
	return true
}

// emptyPiece takes the oldest granted piece back, if it has been filled.
func (l *link) emptyPiece() bool {
	s := l.service
	if s.word(l.layout.filled(l.granted.Front().piece)).Load() == 0 {
		return false
	}
	g := l.granted.Pop()
	s.spare = append(s.spare, g.piece)
	m, r := g.message, g.message.receive
	if r == nil { // it has failed
		return true
	}
	r.touched = true
	if err := r.copy(unsafe.Add(r.Buffer, m.moved), s.router.Local(l.layout.piece(g.piece)), g.n); err != nil {
		r.abort(err)
	} else if m.moved += g.n; m.moved == m.size {
		m.complete()
	}
	return true
}

// reclaimPieces takes back those of an offer that has been withdrawn. Until then its sender might still have filled them.
func (l *link) reclaimPieces(id uint64) {
	for range l.granted.Len() {
		if g := l.granted.Pop(); g.message.id == id {
			l.service.spare = append(l.service.spare, g.piece)
		} else {
			l.granted.Push(g)
		}
	}
}
