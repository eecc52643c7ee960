package message

import (
	"bytes"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// arrival is a message that has been announced to this PE, and is not yet in the buffer of a receive.
type arrival struct {
	frame // of the kind eager once its data is here
	link  *link
	team  *Team
	held  []byte

	// Before a receive has matched it.
	inTeam, inIndex node[arrival]

	// After that.
	receive      *Request
	queue        *list[arrival] // its link's granting or reading, if it is in one
	queued       node[arrival]
	asked, moved uint64 // bytes
}

func (f *frame) pattern() pattern { return patternOf(int(f.source), int(f.tag)) }

// arrive takes a message's first frame.
func (l *link) arrive(f *frame) {
	t := l.service.teamOf(f.team)
	if t == nil {
		l.decline(f, frame{kind: teamGone})
		return
	}
	r := t.takeReceive(f)
	if r != nil && r.gate == nil && f.kind == eager {
		l.deliver(f, f.data(), r)
		return
	}
	m := &arrival{frame: *f, link: l, team: t}
	if f.kind == eager {
		m.held = bytes.Clone(memory.Bytes(f.data(), f.size))
	} else {
		l.offers[f.id] = m
	}
	if r != nil {
		m.match(r)
		return
	}
	t.arrivals.pushBack(&m.inTeam, m)
	t.unexpected.pushBack(f.pattern(), &m.inIndex, m)
}

// takeReceive returns the oldest posted receive that a message matches, or nil.
func (t *Team) takeReceive(f *frame) *Request {
	r := t.posted.front(f.pattern())
	if t.wildcards > 0 && f.tag <= MaxTag {
		for _, key := range [...]pattern{patternOf(int(f.source), Any), patternOf(Any, int(f.tag)), patternOf(Any, Any)} {
			if other := t.posted.front(key); other != nil && (r == nil || other.serial < r.serial) {
				r = other
			}
		}
	}
	if r != nil {
		r.unpost()
		t.latestMatched = max(t.latestMatched, r.serial)
	}
	return r
}

// takeArrival returns the oldest message that a receive matches, or nil.
func (t *Team) takeArrival(r *Request) *arrival {
	m := t.unexpected.front(r.pattern())
	if r.wildcard() {
		for other := range t.arrivals.all {
			if (r.PE == Any || r.PE == int(other.source)) && (r.Tag == int(other.tag) || r.Tag == Any && other.tag <= MaxTag) {
				m = other
				break
			}
		}
	}
	if m != nil {
		m.unlist()
		t.latestMatched = max(t.latestMatched, r.serial)
	}
	return m
}

func (m *arrival) unlist() {
	m.team.arrivals.remove(&m.inTeam)
	m.team.unexpected.remove(m.pattern(), &m.inIndex)
}

// postReceive matches a receive, or lists it for messages to come. One that was posted before gets its old place back.
func (r *Request) postReceive(again bool) {
	t := r.team
	if m := t.takeArrival(r); m != nil {
		m.match(r)
		return
	}
	if again {
		t.posted.pushFront(r.pattern(), &r.queued, r)
	} else {
		t.posted.pushBack(r.pattern(), &r.queued, r)
	}
	if r.wildcard() {
		t.wildcards++
	}
}

func (r *Request) unpost() {
	r.team.posted.remove(r.pattern(), &r.queued)
	if r.wildcard() {
		r.team.wildcards--
	}
}

func (m *arrival) match(r *Request) {
	m.receive, r.message = r, m
	r.accept(&m.frame)
	m.advance()
}

// accept notes which message a receive has got.
func (r *Request) accept(f *frame) {
	r.status = Status{Source: int(f.source), Tag: int(f.tag), Count: f.size / f.element.Size()}
	if r.allocates {
		r.Buffer, r.size = memory.Pointer(make([]byte, f.size)), f.size
	}
}

// fits reports whether a receive can take a message.
func (f *frame) fits(r *Request) bool { return f.element == r.Element && f.size <= r.size }

// advance starts to move a matched message, unless a gate is still closed.
func (m *arrival) advance() {
	l, r := m.link, m.receive
	m.dequeue()
	switch fits := m.fits(r); {
	case fits && (r.gate != nil || m.gated):
	case m.kind == eager:
		l.deliver(&m.frame, memory.Pointer(m.held), r)
	case !fits || m.size == 0 || l.canRead(m): // a misfit counts only once its offer is known to stand
		m.enqueue(&l.reading)
	default:
		m.enqueue(&l.granting)
	}
}

func (m *arrival) enqueue(queue *list[arrival]) {
	m.queue = queue
	queue.pushBack(&m.queued, m)
}

func (m *arrival) dequeue() {
	if m.queue == nil {
		return
	}
	if m.link.reading.front() == m {
		m.link.stopRemoteRead()
	}
	m.queue.remove(&m.queued)
	m.queue = nil
}

// deliver ends a receive with a message whose data is here.
func (l *link) deliver(f *frame, data unsafe.Pointer, r *Request) {
	l.released.now += cost(f.size)
	r.accept(f)
	if f.fits(r) {
		r.end(r.copy(r.Buffer, data, f.size))
	} else {
		r.end(r.misfit(f))
	}
}

func (r *Request) misfit(f *frame) error {
	return r.team.misfit(int(f.tag), party{int(f.source), f.element, f.size}, party{r.team.rank, r.Element, r.size})
}

// decline drops a message, with an answer if its sender waits for one.
func (l *link) decline(f *frame, answer frame) {
	if f.kind == eager {
		l.released.now += cost(f.size)
		return
	}
	delete(l.offers, f.id)
	answer.id = f.id
	l.reply(answer)
}

// detach parts a message from its receive, whose buffer it no longer touches.
func (m *arrival) detach() *Request {
	m.dequeue()
	r := m.receive
	m.receive, r.message = nil, nil
	return r
}

// complete ends a receive that has got all of an offer's data.
func (m *arrival) complete() {
	delete(m.link.offers, m.id)
	m.detach().end(nil)
}

func (r *Request) abortReceive(err error) {
	if m := r.message; m != nil {
		m.detach()
		m.link.decline(&m.frame, frame{kind: abandoned})
	} else {
		r.unpost()
	}
	r.end(err)
}

// takeReady acts on the news that an offer's gate has opened.
func (l *link) takeReady(f *frame) {
	m := l.offers[f.id]
	if m == nil {
		if f.kind == readyData {
			l.released.now += cost(f.size)
		}
		return
	}
	m.gated = false
	if f.kind == readyData {
		m.kind, m.held = eager, bytes.Clone(memory.Bytes(f.data(), f.size))
		delete(l.offers, f.id)
	}
	if m.receive != nil {
		m.advance()
	}
}

// takeWithdrawal forgets an offer. Its receive waits for another message, if nobody could tell that it had matched this one.
func (l *link) takeWithdrawal(id uint64) {
	l.withdrawals++
	l.reclaimPieces(id)
	m := l.offers[id]
	delete(l.offers, id)
	switch {
	case m == nil:
	case m.receive == nil:
		m.unlist()
	case m.receive.touched || m.team.latestMatched > m.receive.serial:
		m.detach().end(diag.Cancelled.Errorf("%s has given up its send of the message %s, which this receive had matched. Receive again",
			m.team.describe(int(m.source)), m.team.topic(int(m.tag))))
	default:
		r := m.detach()
		r.status = Status{}
		r.postReceive(true)
	}
}
