package message

import (
	"sync/atomic"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/fifo"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// link is the state towards one PE, which may be this one. Positions in a ring count its bytes from the start of the job.
type link struct {
	service *Service
	layout  *Layout
	pe      int
	bell    *bell // the peer's, if it is mapped
	failure error // why nothing goes to the peer any more

	// The ring there.
	out     unsafe.Pointer // nil unless it is mapped
	greeted bool
	written uint64
	heard   uint64 // how far the peer had read when the ring last seemed full
	spent   uint64 // credit
	replies fifo.Queue[frame]

	// The ring here.
	in             unsafe.Pointer
	arrived        *atomic.Uint64
	read, released reported

	// Messages to the peer.
	unannounced list[Request] // whose next frame is still to be written
	offered     map[uint64]*Request
	grants      fifo.Queue[frame]

	// Messages from it.
	offers      map[uint64]*arrival
	withdrawals uint64        // that have come
	granting    list[arrival] // those that need more pieces
	granted     fifo.Queue[grantedPiece]
	reading     list[arrival]
	remoteRead  *remoteRead // for the first of those, if one is under way
}

// reported is a counter that the peer hears of now and then.
type reported struct{ now, told uint64 }

func newLink(s *Service, pe int) *link {
	return &link{
		service: s, layout: &s.layout, pe: pe,
		bell: (*bell)(s.router.Mapped(pe, s.layout.bell())), out: s.router.Mapped(pe, s.layout.ring(s.router.Rank)),
		in: s.router.Local(s.layout.ring(pe)), arrived: s.word(s.layout.counter(pe, writtenAt)),
		offered: map[uint64]*Request{}, offers: map[uint64]*arrival{},
	}
}

func (l *link) mapped() bool { return l.out != nil }

// here returns one of the peer's counters on this PE.
func (l *link) here(counter uint64) *atomic.Uint64 {
	return l.service.word(l.layout.counter(l.pe, counter))
}

// there returns one of this PE's counters on the peer.
func (l *link) there(counter uint64) memory.Address {
	return l.layout.counter(l.service.router.Rank, counter)
}

func (l *link) step() (moved bool) {
	if l.failure != nil {
		l.service.abortAll(l.failure, func(r *Request) bool { return r.link == l || r.message != nil && r.message.link == l })
		return false
	}
	if l.arrived.Load() != l.read.now {
		moved = l.drain()
	}
	if l.replies.Len() > 0 || l.unannounced.first != nil {
		moved = l.flush() || moved
	}
	if l.grants.Len() > 0 {
		moved = l.fillPiece() || moved
	}
	if l.granted.Len() > 0 {
		moved = l.emptyPiece() || moved
	}
	if l.granting.first != nil {
		moved = l.grantPieces() || moved
	}
	if l.reading.first != nil {
		moved = l.readSource() || moved
	}
	l.report()
	return moved
}

// drain takes frames out of the ring. Once nothing is pending the rest stay, so that their receives need only one copy.
func (l *link) drain() (moved bool) {
	s := l.service
	for end := l.arrived.Load(); l.read.now != end && (s.listening() || s.backlog > 0); moved = true {
		f := (*frame)(unsafe.Add(l.in, l.read.now&(l.layout.ringSize-1)))
		l.read.now += extent(f.dataSize())
		switch f.kind {
		case eager, offer:
			l.arrive(f)
		case ready, readyData:
			l.takeReady(f)
		case withdraw:
			l.takeWithdrawal(f.id)
		case question:
			l.takeQuestion(f.team)
		case farewell:
			l.takeFarewell(f.team)
		default:
			l.takeAnswer(f)
		}
	}
	return moved
}

// report gives the peer room and credit back, in amounts that are worth a packet.
func (l *link) report() {
	if l.read.now-l.read.told >= l.layout.ringSize/4 {
		l.tell(readAt, &l.read)
	}
	if l.released.now-l.released.told >= l.layout.credit()/4 {
		l.tell(releasedAt, &l.released)
	}
}

func (l *link) tell(at uint64, counter *reported) {
	if l.failure == nil && l.sent(l.service.context.Post(l.pe, l.there(at), setTo(counter.now), nil)) {
		counter.told = counter.now
	}
}

func setTo(value uint64) memory.Atomic {
	return memory.Atomic{Op: memory.Set, Width: 8, Operand: value}
}

// sent takes the outcome of a write to the peer. All of those can be repeated, which is the answer to a wait in the
// transport that has been cut short. Any other failure ends the messages with that peer.
func (l *link) sent(err error) bool {
	switch diag.CodeOf(err) {
	case 0:
		if l.mapped() {
			l.bell.ring()
		}
		return true
	case diag.Cancelled, diag.Timeout:
	default:
		l.failure = err
	}
	return false
}

// reserve returns where to build a frame with n bytes of data, or nil if the ring has no room for it.
func (l *link) reserve(n uint64) *frame {
	end := l.written + extent(n)
	if end-l.heard > l.layout.ringSize {
		l.heard = l.here(readAt).Load()
	}
	switch {
	case l.failure != nil || end-l.heard > l.layout.ringSize:
		return nil
	case l.mapped():
		return (*frame)(unsafe.Add(l.out, l.written&(l.layout.ringSize-1)))
	}
	return (*frame)(memory.Pointer(l.service.stage()))
}

// publish sends the frame that was reserved, and reports whether it has.
func (l *link) publish(f *frame) bool {
	s, n := l.service, f.dataSize()
	if !l.greeted {
		greeting := memory.Atomic{Op: memory.Or, Width: 8, Operand: 1 << (s.router.Rank % 64)}
		if l.greeted = l.sent(s.context.Post(l.pe, l.layout.greetings(s.router.Rank/64), greeting, nil)); !l.greeted {
			return false
		}
	}
	end := l.written + extent(n)
	var err error
	if l.mapped() {
		(*atomic.Uint64)(s.router.Mapped(l.pe, l.there(writtenAt))).Store(end)
	} else {
		to := l.layout.ring(s.router.Rank).Add(l.written & (l.layout.ringSize - 1))
		signal := route.Signal{At: l.there(writtenAt), Op: setTo(end)}
		err = s.context.PutSignal(l.pe, to, unsafe.Pointer(f), frameSize+n, signal, route.Blocking)
	}
	if !l.sent(err) {
		return false
	}
	l.written = end
	return true
}

// write sends a frame without data, if the ring has room.
func (l *link) write(f *frame) bool {
	room := l.reserve(0)
	if room == nil {
		return false
	}
	*room = *f
	return l.publish(room)
}

// reply sends a frame that belongs to no request of this PE's, now or when there is room.
func (l *link) reply(f frame) {
	if (l.replies.Len() > 0 || !l.write(&f)) && l.failure == nil {
		l.replies.Push(f)
		l.service.backlog++
	}
}

// flush writes the frames that have waited for room.
func (l *link) flush() (moved bool) {
	for l.replies.Len() > 0 && l.write(l.replies.Front()) {
		l.replies.Pop()
		l.service.backlog--
		moved = true
	}
	for l.replies.Len() == 0 && l.unannounced.first != nil && l.announce(l.unannounced.front()) {
		moved = true
	}
	return moved
}
