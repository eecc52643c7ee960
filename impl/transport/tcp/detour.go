package tcp

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// detour is a PE's attempt to reach a peer through a relay. Once the relay has a tunnel, the connection goes to the
// peer's endpoint like any that was dialled.
type detour struct {
	backend   *backend
	endpoint  *endpoint
	relay     int
	started   time.Duration
	leg       leg
	asking    *socket // to the relay, until that has answered
	path              // from then on
	tunnelled bool
}

func (b *backend) startDetour(ep *endpoint, relay int) {
	d := &detour{backend: b, endpoint: ep, relay: relay, started: b.Now(), path: path{relayed: true}}
	ep.detours = append(ep.detours, d)
	d.leg.start(b, relay, d.ask)
}

func (d *detour) over() bool { return !d.leg.underWay() && d.asking == nil && d.socket == nil }

func (d *detour) ask(s *socket, err error) {
	if err != nil {
		d.fail(err)
		return
	}
	d.asking = s
	s.owner = d
	s.stage = awaitRelayChallenge
	s.chooseNonce()
	if err := d.backend.sendMessage(s, handshakeMessage{step: stepRelayHello, to: uint32(d.relay)}); err != nil {
		d.fail(err)
		return
	}
	d.backend.watch(s, unix.EPOLLIN)
}

func (d *detour) ready(s *socket, _ uint32) {
	complete, err := s.readMessage()
	if complete {
		err = d.handleStep(s)
	}
	if err != nil {
		d.backend.broken(s, err)
	}
}

func (d *detour) handleStep(s *socket) error {
	b, ep := d.backend, d.endpoint
	m, proven := verify(&s.incoming, &b.config.Secret, s.ours)
	if !proven || !b.expects(s, m) || int(m.from) != d.relay {
		return errUnproven
	}
	if m.step == stepRelayChallenge {
		s.theirs = m.nonce
		s.stage = awaitRelayAnswer
		return b.sendMessage(s, handshakeMessage{step: stepRelayRequest, to: m.from, generation: uint64(ep.Rank)})
	}
	if m.received != 0 {
		return fmt.Errorf("it cannot connect either, %w", unix.Errno(m.received))
	}
	d.asking = nil
	d.tunnelled = true
	s.owner = nil
	s.handshake = handshake{}
	ep.addDialled(s, &d.path)
	return b.sendStep(s, stepHello, awaitChallenge)
}

func (d *detour) broken(_ *socket, err error) { d.fail(err) }

func (d *detour) fail(err error) {
	d.cancel()
	d.err = err
	d.backend.Schedule(d.backend.Now())
}

// cancel stops asking the relay. A connection that the endpoint has taken over is left to it.
func (d *detour) cancel() {
	d.leg.cancel()
	if d.asking != nil {
		d.backend.discard(d.asking)
		d.asking = nil
	}
}
