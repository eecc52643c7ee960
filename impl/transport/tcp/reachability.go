package tcp

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/transport/stream"
)

// checkReachable gives up a peer that has ended or has been unreachable for too long.
func (b *backend) checkReachable(ep *endpoint) {
	// Time during which this process was itself stopped does not count against the peer.
	now := b.Now()
	elapsed := min(now-ep.checked, 5*checkEvery)
	ep.checked = now
	if b.peerAddresses == nil || ep.listened() {
		return
	}
	ep.unreachable += elapsed
	switch {
	case !ep.refuses():
		ep.refused = 0
	case b.Closing():
		ep.PeerClosed()
		return
	default:
		ep.refused += elapsed
	}
	switch limit := b.config.Settings.PeerLimit(); {
	case ep.refused >= stream.DeathGrace:
		ep.Fail(diag.PEFailed, "has ended without finalizing, or a firewall rejects it (%s). Look for that PE's own message", ep.attempts())
	case ep.unreachable >= limit && slices.ContainsFunc(ep.paths, func(p *path) bool { return errors.Is(p.err, unix.EMFILE) }):
		ep.Fail(diag.System, "cannot be reached, since this PE has too many open files. Raise ulimit -n")
	case ep.unreachable >= limit && ep.refused == 0:
		ep.Fail(diag.PEFailed, "has been unreachable for %v (%s). Check its host and the network; "+
			"SHMEM_INTERFACES chooses the network and SHMEM_PEER_TIMEOUT sets this limit", limit, ep.attempts())
	}
}

// listened reports whether the peer's kernel holds a connection that the PE has not answered yet: it is stopped or busy.
func (ep *endpoint) listened() bool {
	return ep.connection != nil || slices.ContainsFunc(ep.paths, func(p *path) bool {
		return p.socket != nil && p.socket.stage != connecting || errors.Is(p.err, unix.EAGAIN) // a full Unix backlog
	})
}

// refuses reports whether nothing listens where the peer was found before, or at any of its addresses.
func (ep *endpoint) refuses() bool {
	all := len(ep.paths) > 0
	for _, p := range ep.paths {
		refused := errors.Is(p.err, unix.ECONNREFUSED)
		if refused && p.worked {
			return true
		}
		all = all && refused
	}
	return all
}

func (ep *endpoint) attempts() string {
	var results []string
	for _, p := range ep.paths {
		result := "no answer"
		if errors.Is(p.err, io.EOF) {
			result = "connection closed"
		} else if p.err != nil {
			result = p.err.Error()
		}
		results = append(results, fmt.Sprintf("%v: %s", p.address, result))
	}
	return strings.Join(results, "; ")
}
