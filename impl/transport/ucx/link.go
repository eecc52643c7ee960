package ucx

import (
	"time"
	"unsafe"

	"goshmem/impl/transport/stream"
)

// A peer is checked this many times per SHMEM_PEER_TIMEOUT. Counting checks, and not time, keeps a pause of this
// process from counting against the peer.
const (
	checksPerLimit = 10
	checksToProbe  = 2
)

// link is the endpoint towards one peer, and what is under way on it.
type link struct {
	*stream.Peer
	endpoint uintptr // 0 until first use
	busy     bool    // on the carrier's list
	messages
	transfers

	silent int // checks since the peer was last heard
	lost   error
	lostAt time.Duration
}

func (c *carrier) link(rank int) *link {
	l := c.links[rank]
	if l == nil {
		l = &link{Peer: c.Peer(rank)}
		l.ours, l.theirs = c.proof(c.config.Rank, rank), c.proof(rank, c.config.Rank)
		c.links[rank] = l
	}
	return l
}

// connect reports whether the link has a working endpoint.
func (c *carrier) connect(l *link) bool {
	if l.lost != nil || l.Gone() || c.cards == nil {
		return false
	}
	if c.drained = false; l.endpoint != 0 {
		return true
	}
	params := endpointParams{
		mask: endpointAddress | endpointErrorMode | endpointErrorHandler, address: &c.cards[l.Rank][addressAt],
		errorMode: errorModePeer, callback: failureCallback(), argument: uintptr(c.self),
	}
	result := c.ucp.createEndpoint.call(c.worker, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&l.endpoint)))
	if status(result) != statusOK {
		l.endpoint = 0
		c.lose(l, result)
	}
	return l.lost == nil
}

// pump hands UCX all that the link has room for.
func (c *carrier) pump(l *link) {
	if c.connect(l) {
		c.sendStream(l)
		c.startTransfers(l)
		c.flushPuts(l)
	}
}

// reap collects the link's finished requests and reports whether there were any.
func (c *carrier) reap(l *link) bool {
	packets, transfers := c.reapPackets(l), c.reapTransfers(l)
	return packets || transfers
}

// accepted takes what a non-blocking call returned, and reports whether it succeeded or may yet.
func (c *carrier) accepted(l *link, result uintptr) bool {
	if failed(result) {
		c.lose(l, result)
	}
	return !failed(result)
}

// finished frees a request that has succeeded. Nil stands for a call that needed none.
func (c *carrier) finished(l *link, request uintptr) bool {
	if request == 0 {
		return true
	}
	result := c.ucp.checkRequest.direct(request)
	if status(result) == statusOK {
		c.ucp.freeRequest.direct(request)
	} else if status(result) != statusInProgress {
		c.lose(l, result)
	}
	return status(result) == statusOK
}

// watch has Poll look at the link.
func (c *carrier) watch(l *link) {
	if !l.busy {
		l.busy = true
		c.busy = append(c.busy, l)
	}
}

// lose records a failure. UCX has done its own retrying, and what became of one-sided transfers is unknown.
func (c *carrier) lose(l *link, result uintptr) {
	if l.lost == nil {
		l.lost, l.lostAt = c.ucp.check(result), c.Now()
		c.Schedule(l.lostAt)
	}
}

func (c *carrier) Tend() {
	now, limit := c.Now(), c.config.Settings.PeerTimeout
	check := limit > 0 && now >= c.nextCheck && c.cards != nil
	if check {
		c.nextCheck = now + limit/checksPerLimit
	}
	if c.nextCheck > now {
		c.Schedule(c.nextCheck)
	}
	for _, l := range c.links {
		switch {
		case l.Gone():
		case l.lost != nil:
			c.mourn(l)
		case check:
			c.probe(l, limit)
		}
	}
}

func (c *carrier) mourn(l *link) {
	switch due := l.lostAt + stream.DeathGrace; {
	case c.Closing():
		l.Leave()
	case c.Now() < due:
		c.Schedule(due)
	default:
		l.Fail("has ended without finalizing, or UCX cannot reach it (%w). Look for that PE's own message, "+
			"then check the network, UCX_TLS and UCX_NET_DEVICES", l.lost)
	}
}

// probe finds the faults that UCX would notice only after minutes.
func (c *carrier) probe(l *link, limit time.Duration) {
	switch l.silent++; {
	case l.silent >= checksPerLimit:
		l.Fail("has been unreachable for %v (no answer over UCX). Check its host and the network; "+
			"SHMEM_PEER_TIMEOUT sets this limit, and 0 suits a PE that a debugger stops", limit)
	case l.silent == checksToProbe && c.connect(l):
		c.sendPacket(l, kindProbe, c.buffer()[:headerBytes])
	}
}
