package stream

import (
	"errors"
	"sync/atomic"
	"time"

	"goshmem/impl/memory"
	"goshmem/impl/system"
	"goshmem/impl/transport"
)

// Backend moves the streams' bytes. The engine holds its lock during every call, and none may wait for a peer.
type Backend interface {
	// Send takes as much as it can of the endpoint's Unsent bytes, and the rest later without being asked again.
	Send(ep *Endpoint)
	// Poll feeds the endpoints with what has arrived and reports whether anything happened.
	Poll() bool
	// Arm returns a descriptor that becomes readable when Poll has work, and how long one may rely on that.
	Arm() (fd int, limit time.Duration)
	// RunTimers is called when a time given to Schedule has come. It has to Schedule all that remain.
	RunTimers()
	// Disconnect frees what serves a peer that has been given up. Afterwards no transfer with it uses local memory.
	Disconnect(ep *Endpoint)
	// Release disconnects every peer and frees everything. No call follows.
	Release()
}

// OneSided is a Backend that can also reach a peer's memory outside the stream, in no particular order.
type OneSided interface {
	// Route returns how many bytes of a local buffer the next step should move, and whether to offer them to Transfer.
	Route(ep *Endpoint, at memory.Address, local []byte) (uint64, bool)
	// Transfer starts the endpoint's next transfer, numbered from 1, and reports its end to Endpoint.Finish. Or it
	// returns false, and leaves the bytes to the stream.
	Transfer(ep *Endpoint, number uint64, direction Direction, at memory.Address, local []byte) bool
	// Describe answers a peer's Endpoint.Query.
	Describe(ep *Endpoint, at memory.Address) []byte
	// Forget acts on a peer's Engine.Revoke: no later transfer relies on what the peer has said about those n bytes.
	Forget(ep *Endpoint, at memory.Address, n uint64)
}

// Direction says whether a one-sided transfer reads or writes the peer's memory.
type Direction uint8

// The directions.
const (
	Read Direction = iota
	Write
)

// Engine is all of a transport.Transport except Address and SetPeers.
type Engine struct {
	Target   transport.Target
	report   func(error)
	waitFor  func(done func() bool, describe func() string) error
	backend  Backend
	oneSided OneSided // the backend, if it is one
	ordering atomic.Uint32
	background

	mu          system.PolledMutex
	endpoints   []*Endpoint // by rank, made on first use
	dirty       []*Endpoint
	pacing      pacing
	batching    *channel // whose batch is open, or nil
	hasLostPeer bool
	closing     bool
	failure     error // of all operations; Close sets it too
	released    bool
}

// New returns an engine that does nothing until Start.
func New(config transport.Config, backend Backend) *Engine {
	e := &Engine{
		Target: config.Target, report: config.Fail, waitFor: config.Wait, backend: backend,
		endpoints: make([]*Endpoint, config.Size),
	}
	e.oneSided, _ = backend.(OneSided)
	e.started = time.Now()
	e.pacing.credit = eagerCredit
	e.due.Store(int64(Never))
	e.lastPoll.Store(int64(-tick))
	e.watchers.armed = nobody
	return e
}

// Lock takes the lock that guards the engine, its endpoints and its backend. Threads that merely poll stand back for it.
func (e *Engine) Lock() {
	e.mu.Lock()
	e.closeBatch()
}

func (e *Engine) tryLock() bool {
	locked := e.mu.TryLock()
	if locked {
		e.closeBatch()
	}
	return locked
}

// Unlock releases the lock, and then does the work of any watcher that has found it taken.
func (e *Engine) Unlock() {
	e.mu.Unlock()
	if e.watchers.unserved.Load() != 0 {
		e.serveForWatchers()
	}
}

// Endpoint returns the state towards a rank. The caller holds the lock.
func (e *Engine) Endpoint(rank int) *Endpoint {
	if e.endpoints[rank] == nil {
		e.endpoints[rank] = &Endpoint{Rank: rank, engine: e, failure: e.failure}
	}
	return e.endpoints[rank]
}

func (e *Engine) eachEndpoint(yield func(*Endpoint) bool) {
	for _, ep := range e.endpoints {
		if ep != nil && !yield(ep) {
			return
		}
	}
}

// Released reports whether the backend has given up its resources. The caller holds the lock.
func (e *Engine) Released() bool { return e.released }

// Closing reports whether Close has begun. The caller holds the lock.
func (e *Engine) Closing() bool { return e.closing }

// Revoke has some peers Forget n bytes of this PE's memory, and returns once their earlier transfers are complete or they
// have been given up. The caller holds the lock, which is released meanwhile.
func (e *Engine) Revoke(peers []*Endpoint, at memory.Address, n uint64) error {
	answered := map[*Endpoint]point{}
	for _, ep := range peers {
		if !ep.Failed() {
			ep.request(&header{kind: kindRevoke, at: at, first: n}, request{})
			answered[ep] = point{position: ep.out.End()}
		}
	}
	for ep, p := range answered {
		if err := ep.awaitUntil("give up its keys to freed memory", func() bool { return ep.reached(p) }); err != nil && !ep.Failed() {
			return err
		}
	}
	return nil
}

// Progress implements transport.Transport.
func (e *Engine) Progress() bool {
	now := e.notePolled()
	if e.mu.Contended() || !e.tryLock() {
		system.Yield() // the holder may be waiting for this core
		return false
	}
	defer e.Unlock()
	e.takeOver(now)
	e.pacing.threadPolls()
	sending := len(e.dirty) > 0
	arrived := e.drive()
	if arrived || sending {
		e.wakeIfParked()
	}
	return arrived
}

// drive is an exchange that ends a run of small writes.
func (e *Engine) drive() bool {
	e.pacing.restart()
	return e.exchange()
}

// exchange sends, receives, and sends the replies.
func (e *Engine) exchange() bool {
	e.flush()
	if e.released {
		return false
	}
	arrived := e.backend.Poll()
	e.flush()
	if arrived {
		e.wakeSleepers()
	}
	return arrived
}

// flush sends what is queued, and acts on the failures that have been recorded.
func (e *Engine) flush() {
	if len(e.dirty) > 0 || e.failure != nil {
		e.flushDirty()
	}
}

func (e *Engine) flushDirty() {
	for i := 0; i < len(e.dirty); i++ {
		ep := e.dirty[i]
		ep.dirty = false
		switch {
		case e.failure != nil:
		case ep.failure != nil:
			ep.disconnect()
		default:
			e.backend.Send(ep)
		}
	}
	e.dirty = e.dirty[:0]
	if e.failure != nil {
		e.release()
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
	waitErr := e.awaitAll()
	err := e.lostOperations()
	e.Unlock()

	if waitErr == nil {
		waitErr = barrier()
	}
	if err == nil {
		err = waitErr
	}

	e.Lock()
	e.drive()
	if e.failure == nil {
		e.failure = errClosed
	}
	e.release()
	e.Unlock()
	e.joinBackground()
	return err
}

// awaitAll waits until every peer has completed its operations or has been given up.
func (e *Engine) awaitAll() error {
	for ep := range e.eachEndpoint {
		ep.requestAck(ep.last.position)
	}
	for ep := range e.eachEndpoint {
		if err := ep.awaitUntil("take the last transfers", ep.Complete); err != nil && !ep.Failed() {
			return err
		}
	}
	return nil
}

// lostOperations returns a failure that has kept operations from completing, or nil.
func (e *Engine) lostOperations() error {
	for ep := range e.eachEndpoint {
		if ep.Failed() && !ep.Complete() && !errors.Is(ep.failure, errPeerClosed) {
			return ep.failure
		}
	}
	return e.failure
}
