package stream

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/memory"
	"goshmem/impl/system"
	"goshmem/impl/transport"
)

// DeathGrace is how long a carrier keeps quiet about a PE that has ended, so that a launcher can name the cause first.
const DeathGrace = time.Second

// Carrier moves the streams' bytes. The engine holds its lock during every call, and none may block.
type Carrier interface {
	// Send takes as much as it can of the peer's Unsent bytes, and the rest later without being asked again.
	Send(p *Peer)
	// Poll feeds the peers with what has arrived and reports whether anything happened.
	Poll() bool
	// Arm returns a descriptor that becomes readable when Poll has work, and how long one may rely on that.
	Arm() (fd int, limit time.Duration)
	// Tend runs the timers when a time given to Schedule has come. It has to Schedule all that remain.
	Tend()
	// Release frees everything. No call follows.
	Release()
}

// OneSided is a Carrier that can also reach a peer's memory outside the stream, in no particular order.
type OneSided interface {
	// Route returns how many of n bytes the next step should move, and whether Transfer can do that.
	Route(p *Peer, at memory.Address, n uint64) (uint64, bool)
	// Transfer starts the peer's next transfer, numbered from 1. The carrier reports its end to Peer.Finish.
	Transfer(p *Peer, number uint64, write bool, at memory.Address, local []byte)
	// Describe answers a Peer.Query.
	Describe(at memory.Address) []byte
}

// Engine is all of a transport.Transport except Address and SetPeers.
type Engine struct {
	Target   transport.Target
	fail     func(error)
	waitFor  func(done func() bool, describe func() string) error
	carrier  Carrier
	oneSided OneSided // the carrier, if it is one
	ordering atomic.Uint32
	background

	contenders atomic.Int32 // threads that wait for the lock
	mu         sync.Mutex
	peers      []*Peer // by rank, made on first use
	dirty      []*Peer
	pacing     pacing
	failed     bool
	closing    bool
	closed     bool
}

// New returns an engine that does nothing until Start.
func New(config transport.Config, carrier Carrier) *Engine {
	e := &Engine{Target: config.Target, fail: config.Fail, waitFor: config.Wait, carrier: carrier, peers: make([]*Peer, config.Size)}
	e.oneSided, _ = carrier.(OneSided)
	e.born = time.Now()
	e.pacing.credit = eagerCredit
	e.due.Store(int64(Never))
	return e
}

// Lock takes the lock that guards the engine, its peers and its carrier. Threads that merely poll stand back for it.
func (e *Engine) Lock() {
	if e.mu.TryLock() {
		return
	}
	e.contenders.Add(1)
	defer e.contenders.Add(-1)
	// Parking a thread that came from C costs far more than the usual holder needs.
	for range 64 {
		if system.Yield(); e.mu.TryLock() {
			return
		}
	}
	e.mu.Lock()
}

// Unlock releases the lock.
func (e *Engine) Unlock() { e.mu.Unlock() }

// Peer returns the streams to and from a rank. The caller holds the lock.
func (e *Engine) Peer(rank int) *Peer {
	if e.peers[rank] == nil {
		e.peers[rank] = &Peer{Rank: rank, engine: e}
	}
	return e.peers[rank]
}

// CheckCards refuses a list that has not one card for each PE.
func (e *Engine) CheckCards(cards [][]byte) error {
	if len(cards) != len(e.peers) {
		return fmt.Errorf("%d PEs gave their addresses, but the job has %d", len(cards), len(e.peers))
	}
	return nil
}

// Closing reports whether Close has begun. The caller holds the lock.
func (e *Engine) Closing() bool { return e.closing }

// Fail ends the job, if no earlier fault has. The caller holds the lock.
func (e *Engine) Fail(err error) {
	if !e.failed {
		e.failed = true
		go e.fail(err)
	}
}

// Progress implements transport.Transport.
func (e *Engine) Progress() bool {
	if e.attend(); e.turnDue.Load() && e.turnDue.Swap(false) {
		runtime.Gosched()
	}
	if e.contenders.Load() > 0 || !e.mu.TryLock() {
		system.Yield() // the holder may be waiting for this core
		return false
	}
	defer e.mu.Unlock()
	e.pacing.threadPolls()
	sending := len(e.dirty) > 0
	arrived := e.drive()
	if arrived || sending {
		e.rouse()
	}
	return arrived
}

// drive sends, receives, and sends the replies.
func (e *Engine) drive() bool {
	if e.closed {
		return false
	}
	e.pacing.restart()
	e.flush()
	if !e.carrier.Poll() {
		return false
	}
	e.flush()
	e.wakeSleepers()
	return true
}

func (e *Engine) flush() {
	for i := 0; i < len(e.dirty); i++ {
		p := e.dirty[i]
		if p.dirty = false; !p.gone && !e.closed {
			e.carrier.Send(p)
		}
	}
	e.dirty = e.dirty[:0]
}

// awaitUntil drives the engine until a peer has done something. The lock is held on entry, on return and while ready runs.
func (p *Peer) awaitUntil(what string, ready func() bool) {
	e := p.engine
	done := func() bool {
		e.Lock()
		defer e.Unlock()
		return ready() || e.closed
	}
	for !ready() && !e.closed { // another thread may come between
		e.Unlock()
		e.waitFor(done, func() string { return fmt.Sprintf("waiting for PE %d to %s", p.Rank, what) })
		e.Lock()
	}
}

// Close implements transport.Transport.
func (e *Engine) Close(barrier func() error) error {
	e.Lock()
	if e.closing {
		e.Unlock()
		return nil
	}
	e.closing = true
	for _, p := range e.peers {
		if p != nil {
			p.ask(p.last.position)
		}
	}
	for _, p := range e.peers {
		if p != nil {
			p.awaitUntil("take the last transfers", func() bool { return p.Settled() || p.gone || e.failed })
		}
	}
	e.Unlock()

	err := barrier()

	e.Lock()
	e.drive()
	e.closed = true
	e.Unlock()
	e.stop()
	e.carrier.Release()
	return err
}
