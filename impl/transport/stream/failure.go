package stream

import (
	"fmt"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/transport"
)

// DeathGrace is how long a backend keeps quiet about a PE that has ended, so that a launcher can name the cause first.
const DeathGrace = time.Second

// A backend may find a fault in the middle of its work, even in a library's callback. So giving a peer up only records
// the failure, and the flush that comes before the lock is released acts on it.

// Failed reports whether the peer has been given up.
func (ep *Endpoint) Failed() bool { return ep.failure != nil }

// Fail gives the peer up and reports that to the PE. The message continues "PE n".
func (ep *Endpoint) Fail(code diag.Code, format string, args ...any) {
	if ep.failure == nil {
		ep.giveUp(&transport.PeerError{PE: ep.Rank, Err: code.Errorf("PE %d %w", ep.Rank, fmt.Errorf(format, args...))})
		go ep.engine.report(ep.failure)
	}
}

// PeerClosed gives up a peer that went away once Close had begun, which is no fault.
func (ep *Endpoint) PeerClosed() {
	if ep.failure == nil {
		ep.giveUp(fmt.Errorf("PE %d %w", ep.Rank, errPeerClosed))
	}
}

var (
	errPeerClosed = diag.PEFailed.Sentinel("has closed its network")
	errClosed     = diag.Cancelled.Sentinel("this PE has closed its network")
)

func (ep *Endpoint) giveUp(failure error) {
	ep.failure = failure
	ep.engine.hasLostPeer = true
	ep.needFlush()
}

// disconnect acts on the endpoint's failure. The backend lets go of the callers' buffers before they hear of it.
func (ep *Endpoint) disconnect() {
	if !ep.disconnected {
		ep.engine.backend.Disconnect(ep)
		ep.failPending()
		ep.engine.wakeSleepers()
	}
}

// failPending tells those who count the endpoint's unfinished operations.
func (ep *Endpoint) failPending() {
	ep.disconnected = true
	for _, w := range ep.waiters {
		w.done.Fail(ep.failure)
	}
	ep.waiters = nil
	for ep.requests.Len() > 0 {
		if r := ep.requests.Pop(); r.done != nil {
			r.done.Fail(ep.failure)
		}
	}
	ep.in.sink = nil
}

// Fail makes all operations fail, for a fault that is not about one peer, and reports that to the PE. The caller holds
// the lock.
func (e *Engine) Fail(format string, args ...any) {
	if e.failure == nil {
		e.failure = diag.System.Errorf(format, args...)
		go e.report(e.failure)
	}
}

// release acts on the engine's failure. It does not wait for Close, since peers would take a PE that listens and does
// not answer for one that is stopped.
func (e *Engine) release() {
	if e.released {
		return
	}
	e.released = true
	for ep := range e.eachEndpoint {
		if ep.failure == nil {
			ep.failure = e.failure
		}
	}
	e.backend.Release()
	for ep := range e.eachEndpoint {
		ep.failPending()
	}
	e.wakeSleepers()
	e.stopBackground()
}
