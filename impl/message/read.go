package message

import (
	"sync/atomic"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/transport"
)

// The receiver copies a source that it can reach straight into its buffer, with no help from the sender's program. The
// sender may give up meanwhile and reuse the source. It counts that in its own memory first, so the receiver compares that
// count with the withdrawals that have come before it trusts what it has read.

// The bytes of one step, after which other messages get their turn.
const (
	mappedPart = 512 << 10
	remotePart = 1 << 20
	devicePart = 8 << 20
)

// remoteRead is a get of n bytes over the network or, if n is 0, a fetch of the peer's count of withdrawals.
type remoteRead struct {
	transport.Pending
	n, withdrawals uint64
}

// canRead reports whether reading a matched offer's source is possible, and better than pieces.
func (l *link) canRead(m *arrival) bool {
	router := l.service.router
	switch {
	case l.pe == router.Rank:
		return true
	case m.segment == memory.Control:
		return false
	case m.segment >= memory.Device:
		heap := router.DeviceHeap(m.segment)
		return heap != nil && heap.PeerBase(l.pe) != 0
	case l.mapped():
		return router.Mapped(l.pe, m.sourceAt()) != nil
	}
	return !m.receive.onDevice && m.size > remoteWindow*pieceSize // one window of pieces takes fewer round trips
}

func (m *arrival) sourceAt() memory.Address {
	return memory.Address{Segment: m.segment, Offset: m.offset + m.moved}
}

// readSource takes one step with the first message that is being read.
func (l *link) readSource() bool {
	if l.remoteRead != nil {
		return l.finishRemoteRead()
	}
	if l.mapped() && !l.offersStand() {
		return false
	}
	m := l.reading.front()
	var err error
	switch {
	case m.fits(m.receive) && m.moved < m.size:
		m.receive.touched = true
		err = l.readPart(m)
	case l.mapped():
		m.conclude()
	default:
		l.remoteRead = new(remoteRead)
		fetched := unsafe.Pointer(&l.remoteRead.withdrawals)
		err = l.service.readChannel().Atomic(l.pe, l.there(withdrawalsAt), memory.Atomic{Width: 8}, fetched, &l.remoteRead.Pending)
		l.service.router.Waiter.Progress() // sends it now
	}
	if err != nil {
		m.receive.abort(err)
	}
	return true
}

// offersStand reports whether all withdrawals of a mapped peer have come. Unlike a load, an addition stays behind earlier reads.
func (l *link) offersStand() bool {
	return (*atomic.Uint64)(l.service.router.Mapped(l.pe, l.there(withdrawalsAt))).Add(0) == l.withdrawals
}

func (l *link) readPart(m *arrival) (err error) {
	s, r := l.service, m.receive
	into, n := unsafe.Add(r.Buffer, m.moved), min(m.size-m.moved, mappedPart)
	if r.onDevice || m.segment >= memory.Device {
		n = min(m.size-m.moved, devicePart)
	}
	switch {
	case l.pe == s.router.Rank:
		err = s.router.Copy(into, unsafe.Add(l.offered[m.id].Buffer, m.moved), n)
	case l.mapped() || m.segment >= memory.Device:
		err = s.context.Get(l.pe, m.sourceAt(), into, memory.Contiguous(n), route.Blocking)
	default:
		l.remoteRead = &remoteRead{n: min(m.size-m.moved, remotePart)}
		return s.readChannel().Get(l.pe, m.sourceAt(), into, memory.Contiguous(l.remoteRead.n), &l.remoteRead.Pending)
	}
	m.hasRead(n)
	return err
}

func (m *arrival) hasRead(n uint64) {
	if m.moved += n; m.moved < m.size {
		m.dequeue()
		m.enqueue(&m.link.reading)
	}
}

// conclude ends the receive of an offer that is known to stand, and tells its sender.
func (m *arrival) conclude() {
	r := m.receive
	if m.fits(r) {
		m.link.reply(frame{kind: taken, id: m.id})
		m.complete()
		return
	}
	m.link.decline(&m.frame, frame{kind: misfit, element: r.Element, size: r.size})
	m.detach().end(r.misfit(&m.frame))
}

// readChannel carries the reads over the network. A context could not abandon them.
func (s *Service) readChannel() transport.Channel {
	if s.reads == nil {
		s.reads = s.router.Network().NewChannel()
	}
	return s.reads
}

func (l *link) finishRemoteRead() bool {
	m, read := l.reading.front(), l.remoteRead
	if err := read.Err(); err != nil {
		m.receive.abort(err)
		return true
	}
	if !read.Done() || read.withdrawals > l.withdrawals {
		return false
	}
	l.remoteRead = nil
	if read.n > 0 {
		m.hasRead(read.n)
	} else {
		m.conclude()
	}
	return true
}

// stopRemoteRead returns when the network no longer writes to the receive's buffer.
func (l *link) stopRemoteRead() {
	if l.remoteRead != nil {
		l.service.reads.Abandon(l.pe, &l.remoteRead.Pending)
		l.remoteRead = nil
	}
}
