package tcp

import (
	"errors"

	"golang.org/x/sys/unix"

	"goshmem/impl/system"
)

// maxTunnels bounds the descriptors that a PE spends on others. A pair that finds no room asks another PE.
const maxTunnels = 256

// tunnel is a relay's part in a path between two other PEs. It only passes bytes on: the pair prove the secret to
// each other through it, and resume their stream as on any connection. So it may close at any moment.
type tunnel struct {
	backend *backend
	tunnelKey
	leg  leg
	ends [2]*socket // to the PE that asked, and to the target once that is connected
}

type tunnelKey struct{ from, target int }

// challengeForTunnel answers a relay hello. That can be replayed, so the connection stays unauthenticated.
func (b *backend) challengeForTunnel(s *socket, hello handshakeMessage) error {
	s.theirs = hello.nonce
	s.stage = awaitRelayRequest
	s.chooseNonce()
	return b.sendMessage(s, handshakeMessage{step: stepRelayChallenge, to: hello.from})
}

// openTunnel serves a PE that has proved the secret. It names its target by rank, so no tunnel leads out of the job.
func (b *backend) openTunnel(s *socket, request handshakeMessage) error {
	target := request.generation
	if target >= uint64(b.config.Size) || target == uint64(b.config.Rank) || target == uint64(request.from) {
		return errUnproven
	}
	b.authenticated(s)
	t := &tunnel{backend: b, tunnelKey: tunnelKey{int(request.from), int(target)}, ends: [2]*socket{s}}
	s.stage = forwarding
	s.owner = t
	if old := b.tunnels[t.tunnelKey]; old != nil {
		old.close()
	}
	b.tunnels[t.tunnelKey] = t
	switch {
	case len(b.tunnels) > maxTunnels:
		t.answer(nil, unix.EBUSY)
	case system.AllowDescriptors(maxAddresses) != nil:
		t.answer(nil, unix.EMFILE)
	default:
		t.leg.start(b, t.target, t.answer)
	}
	return nil
}

// answer tells the PE that asked whether its target has been reached.
func (t *tunnel) answer(toTarget *socket, failure error) {
	m := handshakeMessage{step: stepRelayAnswer, to: uint32(t.from)}
	if failure != nil {
		errno := unix.EIO
		errors.As(failure, &errno)
		m.received = uint64(errno)
	}
	t.ends[1] = toTarget
	if t.backend.sendMessage(t.ends[0], m) != nil || failure != nil {
		t.close()
		return
	}
	toTarget.stage = forwarding
	toTarget.owner = t
	t.backend.watch(toTarget, unix.EPOLLIN)
}

func (t *tunnel) ready(s *socket, events uint32) {
	other := t.ends[0]
	if s == other {
		other = t.ends[1]
	}
	// Before the answer, the PE that asked has nothing to say but that it has gone.
	if other == nil || events&(unix.EPOLLERR|unix.EPOLLHUP) != 0 {
		t.close()
		return
	}
	var err error
	if events&unix.EPOLLOUT != 0 {
		err = t.forward(other, s)
	}
	if events&unix.EPOLLIN != 0 && err == nil && t.open() {
		err = t.forward(s, other)
	}
	if err != nil {
		t.close()
	}
}

// forward takes from one socket only what the other has accepted, so that a tunnel holds no bytes of its own.
func (t *tunnel) forward(from, to *socket) error {
	scratch := t.backend.scratch
	blocked := false
	for range readsPerPoll {
		waiting, err := from.receiveWith(scratch, unix.MSG_PEEK)
		if err != nil {
			return err
		}
		if waiting == 0 {
			break
		}
		sent, errno := to.send([]unix.Iovec{{Base: &scratch[0], Len: uint64(waiting)}})
		if errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR {
			return errno
		}
		if sent > 0 {
			if dropped, _ := from.receiveWith(scratch[:sent], unix.MSG_TRUNC); dropped != sent {
				return unix.EIO
			}
		}
		blocked = sent < waiting
		if sent < len(scratch) {
			break
		}
	}
	if blocked != to.blocked {
		to.blocked = blocked
		t.backend.watch(from, awaitedEvents(from, to))
		t.backend.watch(to, awaitedEvents(to, from))
	}
	return nil
}

// awaitedEvents is what one end of a tunnel waits for. It is not read while the other has no room.
func awaitedEvents(s, other *socket) (events uint32) {
	if !other.blocked {
		events |= unix.EPOLLIN
	}
	if s.blocked {
		events |= unix.EPOLLOUT
	}
	return events
}

func (t *tunnel) broken(*socket, error) { t.close() }

func (t *tunnel) open() bool { return t.backend.tunnels[t.tunnelKey] == t }

func (t *tunnel) close() {
	t.leg.cancel()
	for _, s := range t.ends {
		if s != nil {
			t.backend.discard(s)
		}
	}
	if t.open() {
		delete(t.backend.tunnels, t.tunnelKey)
	}
}
