package stream

import (
	"fmt"
	"slices"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// Peer is the pair of streams between this PE and another. The engine's lock guards it.
type Peer struct {
	Rank   int
	engine *Engine
	out    outbox
	in     inbox

	last     mark   // just past the newest operation
	asked    uint64 // the position up to which an acknowledgement will come
	finished uint64 // one-sided transfers that are complete, of last.transfers
	waiters  []waiter
	holds    Queue[mark] // the stream stops at each position until those transfers are complete
	requests Queue[request]
	owed     int // the requests' share of replyWindow

	dirty bool // on the engine's list of peers with something to send
	gone  bool
}

// mark is a point in the traffic towards a peer: a position in the stream, and a count of one-sided transfers.
type mark struct{ position, transfers uint64 }

type waiter struct {
	mark
	done *transport.Pending
}

// request is a get, fetch or query that awaits its reply.
type request struct {
	kind     kind
	end      uint64 // the position that its reply acknowledges
	into     unsafe.Pointer
	shape    memory.Shape
	done     *transport.Pending
	answered func([]byte)
}

func (r *request) cost() int { return headerBytes + int(min(r.shape.Bytes(), stageLimit)) }

// Unsent returns the next adjacent bytes to send, skipping those that the caller has already gathered. They stay
// in place while the engine's lock is held.
func (p *Peer) Unsent(skip int) []byte {
	from, limit := p.out.sent+uint64(skip), p.out.end
	if p.holds.Len() > 0 {
		limit = p.holds.Front().position
	}
	if from >= limit {
		return nil
	}
	return p.out.piece(from, limit)
}

// Position is the number of bytes sent so far.
func (p *Peer) Position() uint64 { return p.out.sent }

// Sent records that n more bytes have left.
func (p *Peer) Sent(n int) { p.out.sent += uint64(n) }

// Rewind makes sending go on from the position that the peer says it has reached.
func (p *Peer) Rewind(position uint64) error {
	if position < p.out.acked || position > p.out.sent {
		return fmt.Errorf("it resumes at byte %d, outside %d..%d", position, p.out.acked, p.out.sent)
	}
	p.out.sent = position
	return nil
}

// Settled reports whether all operations towards the peer are known to be complete.
func (p *Peer) Settled() bool { return p.reached(p.last) }

// Gone reports whether the peer has been given up.
func (p *Peer) Gone() bool { return p.gone }

// Fail gives the peer up and ends the job. The message continues "PE n".
func (p *Peer) Fail(format string, args ...any) {
	p.gone = true
	p.engine.Fail(fmt.Errorf("PE %d %w", p.Rank, fmt.Errorf(format, args...)))
}

// Leave gives up a peer that went away once Close had begun.
func (p *Peer) Leave() { p.gone = true }

// Query asks the peer's OneSided carrier to Describe an address. The answer is valid during the callback.
func (p *Peer) Query(at memory.Address, answered func([]byte)) {
	p.request(&header{kind: kindQuery, at: at}, request{answered: answered})
}

// Finish records that the first count one-sided transfers are complete at both ends.
func (p *Peer) Finish(count uint64) {
	p.finished = count
	for p.holds.Len() > 0 && p.holds.Front().transfers <= count {
		p.holds.Pop()
		p.touch()
	}
	p.releaseWaiters()
}

func (p *Peer) reached(m mark) bool { return p.out.acked >= m.position && p.finished >= m.transfers }

// touch has the peer's carrier called at the next flush.
func (p *Peer) touch() {
	if !p.dirty {
		p.dirty = true
		p.engine.dirty = append(p.engine.dirty, p)
	}
}

func (p *Peer) request(h *header, r request) {
	p.out.frame(h, 0)
	r.kind, r.end = h.kind, p.out.end
	p.asked = r.end
	p.owed += r.cost()
	p.requests.Push(r)
	p.touch()
	if r.done != nil {
		r.done.Add(1)
	}
}

// ask makes sure that a position gets acknowledged.
func (p *Peer) ask(position uint64) {
	if position > max(p.asked, p.out.acked) {
		p.out.frame(&header{kind: kindFlush}, 0)
		p.asked = p.out.end
		p.touch()
	}
}

// notify counts in done until a mark is reached.
func (p *Peer) notify(m mark, done *transport.Pending) {
	if p.reached(m) {
		return
	}
	p.ask(m.position)
	done.Add(1)
	p.waiters = append(p.waiters, waiter{m, done})
}

// await drives the engine until a mark is reached.
func (p *Peer) await(m mark) {
	p.ask(m.position)
	p.awaitUntil("take a put from the network", func() bool { return p.reached(m) })
}

func (p *Peer) full() bool {
	return p.out.held() >= sendWindow || p.owed >= replyWindow || p.out.loans.Len() >= loanWindow ||
		p.last.transfers-p.finished >= loanWindow
}

// admit drives the engine until there is room for another operation.
func (p *Peer) admit() {
	if !p.full() {
		return
	}
	p.awaitUntil("make room in its queue on the network", func() bool {
		if p.full() && p.asked <= p.out.acked {
			p.ask(p.out.end)
		}
		return !p.full()
	})
}

func (p *Peer) acknowledge(position uint64) error {
	if position > p.out.sent {
		return fmt.Errorf("it acknowledges byte %d of %d", position, p.out.sent)
	}
	if position > p.out.acked {
		p.out.release(position)
		p.releaseWaiters()
	}
	return nil
}

func (p *Peer) releaseWaiters() {
	p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool {
		if !p.reached(w.mark) {
			return false
		}
		w.done.Add(-1)
		return true
	})
}
