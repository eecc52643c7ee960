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

// relayGrace is how long relays get to reach a peer that refuses connections.
const relayGrace = 3 * stream.DeathGrace

// checkReachable gives up a peer that has ended or has been unreachable for too long.
func (b *backend) checkReachable(ep *endpoint) {
	// Time during which this process was itself stopped does not count against the peer.
	now := b.Now()
	elapsed := min(now-ep.checked, 5*checkEvery)
	ep.checked = now
	if ep.listened() || b.peers.Find(ep.Rank) == nil {
		return
	}
	ep.unreachable += elapsed
	ep.searched += elapsed
	refuses := ep.refuses()
	if refuses {
		ep.refused += elapsed
	} else {
		ep.refused = 0
	}
	// A firewall between two hosts refuses as a dead PE's host does, and only a third host can tell them apart.
	ended := refuses && (b.relaysHaveFailed(ep) || ep.refused >= relayGrace)
	switch limit := b.config.Settings.PeerLimit(); {
	case ended && b.Closing():
		ep.PeerClosed()
	case ended && ep.refused >= stream.DeathGrace:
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
	tunnelled := slices.ContainsFunc(ep.detours, func(d *detour) bool { return d.socket != nil })
	return ep.connection != nil || tunnelled || slices.ContainsFunc(ep.paths, func(p *path) bool {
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

// attempts lists the peer's addresses and the relays that were last tried, each with its outcome.
func (ep *endpoint) attempts() string {
	var results []string
	for _, p := range ep.paths {
		results = append(results, fmt.Sprintf("%v: %s", p.address, p.outcome()))
	}
	listed := map[int]bool{}
	for _, d := range slices.Concat(ep.failedDetours, ep.detours) {
		if !listed[d.relay] {
			listed[d.relay] = true
			results = append(results, fmt.Sprintf("through PE %d: %s", d.relay, d.outcome()))
		}
	}
	return strings.Join(results, "; ")
}

func (p *path) outcome() string {
	switch {
	case p.err == nil:
		return "no answer"
	case errors.Is(p.err, io.EOF):
		return "connection closed"
	}
	return p.err.Error()
}
