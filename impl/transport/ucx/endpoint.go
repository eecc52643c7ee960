package ucx

import (
	"time"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/transport/stream"
)

// A peer is checked this many times per SHMEM_PEER_TIMEOUT. Counting checks, and not time, keeps a pause of this
// process from counting against the peer.
const (
	checksPerLimit = 10
	checksToProbe  = 2
)

// endpoint adds to the streams of one peer UCX's handle, and what is under way on it.
type endpoint struct {
	*stream.Endpoint
	handle       uintptr // UCX's endpoint; 0 until first use
	busy         bool    // on the backend's list
	owesGreeting bool
	messages
	transfers

	silent int // checks since the peer was last heard
	lost   error
	lostAt time.Duration
}

func (b *backend) endpoint(rank int) *endpoint {
	ep := b.endpoints[rank]
	if ep == nil {
		ep = &endpoint{Endpoint: b.Endpoint(rank)}
		ep.ours, ep.theirs = b.proof(b.config.Rank, rank), b.proof(rank, b.config.Rank)
		b.endpoints[rank] = ep
	}
	return ep
}

// connect reports whether the endpoint has a working handle.
func (b *backend) connect(ep *endpoint) bool {
	if ep.lost != nil || ep.Failed() || ep.handle == 0 && b.peers.Find(ep.Rank) == nil {
		return false
	}
	b.drained = false
	if ep.handle != 0 {
		return true
	}
	params := endpointParams{
		mask: endpointAddress | endpointErrorMode | endpointErrorHandler, address: &b.peers.Find(ep.Rank)[workerAt],
		errorMode: errorModePeer, callback: failureCallback(), argument: uintptr(b.self),
	}
	result := b.ucp.createEndpoint.call(b.worker, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&ep.handle)))
	if status(result) != statusOK {
		ep.handle = 0
		b.recordLoss(ep, result)
	}
	return ep.lost == nil
}

// sendAll hands UCX all that the endpoint has room for.
func (b *backend) sendAll(ep *endpoint) {
	if b.connect(ep) {
		b.sendStream(ep)
		b.startTransfers(ep)
		b.flushPuts(ep)
	}
}

// reap collects the endpoint's finished requests and reports whether there were any.
func (b *backend) reap(ep *endpoint) bool {
	packets, transfers := b.reapPackets(ep), b.reapTransfers(ep)
	return packets || transfers
}

// accepted takes what a non-blocking call returned, and reports whether it succeeded or may yet.
func (b *backend) accepted(ep *endpoint, result uintptr) bool {
	if failed(result) {
		b.recordLoss(ep, result)
	}
	return !failed(result)
}

// finished frees a request that has succeeded. Nil stands for a call that needed none.
func (b *backend) finished(ep *endpoint, request uintptr) bool {
	if request == 0 {
		return true
	}
	result := b.ucp.checkRequest.direct(request)
	if status(result) == statusOK {
		b.ucp.freeRequest.direct(request)
	} else if status(result) != statusInProgress {
		b.recordLoss(ep, result)
	}
	return status(result) == statusOK
}

// watch has Poll look at the endpoint.
func (b *backend) watch(ep *endpoint) {
	if !ep.busy {
		ep.busy = true
		b.busy = append(b.busy, ep)
	}
}

// recordLoss records a failure. UCX has done its own retrying, and what became of one-sided transfers is unknown.
func (b *backend) recordLoss(ep *endpoint, result uintptr) {
	if ep.lost == nil {
		ep.lost = b.ucp.check(result)
		ep.lostAt = b.Now()
		b.Schedule(ep.lostAt)
	}
}

func (b *backend) RunTimers() {
	now, limit := b.Now(), b.config.Settings.PeerTimeout
	check := limit > 0 && now >= b.nextCheck
	if check {
		b.nextCheck = now + limit/checksPerLimit
	}
	if b.nextCheck > now {
		b.Schedule(b.nextCheck)
	}
	for _, ep := range b.endpoints {
		switch {
		case ep.Failed():
		case ep.lost != nil:
			b.reportLoss(ep)
		case check && b.peers.Find(ep.Rank) != nil:
			b.probe(ep, limit)
		}
	}
}

func (b *backend) reportLoss(ep *endpoint) {
	switch due := ep.lostAt + stream.DeathGrace; {
	case b.Closing():
		ep.PeerClosed()
	case b.Now() < due:
		b.Schedule(due)
	default:
		ep.Fail(diag.PEFailed, "has ended without finalizing, or UCX cannot reach it (%w). Look for that PE's own message, "+
			"then check the network, UCX_TLS and UCX_NET_DEVICES%s", ep.lost, b.lockAdvice())
	}
}

// probe finds the faults that UCX would notice only after minutes.
func (b *backend) probe(ep *endpoint, limit time.Duration) {
	ep.silent++
	switch {
	case ep.silent >= checksPerLimit:
		ep.Fail(diag.PEFailed, "has been unreachable for %v (no answer over UCX). Check its host and the network; "+
			"SHMEM_PEER_TIMEOUT sets this limit, and 0 suits a PE that a debugger stops%s", limit, b.lockAdvice())
	case ep.silent == checksToProbe && b.connect(ep):
		b.sendPacket(ep, kindProbe, b.buffer()[:headerBytes])
	}
}
