package tcp

import (
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/transport/stream"
)

const (
	firstBackoff = time.Millisecond
	lastBackoff  = 250 * time.Millisecond
	headStart    = 250 * time.Millisecond // of one address over the next
	checkEvery   = 100 * time.Millisecond
)

// endpoint adds to the streams of one peer its connection, or the search for one.
type endpoint struct {
	*stream.Endpoint
	connection *socket   // the chosen one
	candidates []*socket // others that are in their handshake
	generation uint64    // counts the connections chosen
	paths      []*path   // best first; nil until the first dial

	dialing     bool          // on the backend's list of endpoints that are down
	checked     time.Duration // when the next two were brought up to date
	unreachable time.Duration
	refused     time.Duration
	nextDial    time.Duration
	rerouting
}

// path is one of a peer's addresses, or a relay's tunnel to it.
type path struct {
	address
	socket  *socket // the attempt under way
	retry   time.Duration
	backoff time.Duration
	worked  bool
	relayed bool
	err     error // of the last attempt
}

func (ep *endpoint) up() bool { return ep.connection != nil && ep.connection.stage == streaming }

func (b *backend) endpoint(rank int) *endpoint {
	ep := b.endpoints[rank]
	if ep == nil {
		ep = &endpoint{Endpoint: b.Endpoint(rank)}
		b.endpoints[rank] = ep
	}
	return ep
}

// startDialing starts the search for a connection, unless it is under way.
func (b *backend) startDialing(ep *endpoint) {
	if ep.dialing || ep.Failed() {
		return
	}
	ep.dialing = true
	ep.checked = b.Now()
	ep.nextDial = 0
	b.down = append(b.down, ep)
	b.dialNext(ep)
}

// dialNext tries the best address that is due. Earlier attempts stay in the race.
func (b *backend) dialNext(ep *endpoint) {
	now := b.Now()
	b.Schedule(now + checkEvery)
	if ep.connection != nil || b.peers.Find(ep.Rank) == nil {
		return
	}
	if ep.paths == nil {
		for _, a := range b.addressesOf(ep.Rank) {
			ep.paths = append(ep.paths, &path{address: a})
		}
	}
	// Taking the one that has been due longest gives every address its turn.
	var best *path
	for _, p := range ep.paths {
		if p.socket == nil && (best == nil || p.retry < best.retry) {
			best = p
		}
	}
	if best == nil {
		return
	}
	if due := max(best.retry, ep.nextDial); now < due {
		b.Schedule(due)
		return
	}
	ep.nextDial = now + headStart
	if err := b.dial(ep, best); err != nil {
		b.attemptFailed(ep, best, err)
	}
}

func (b *backend) dial(ep *endpoint, p *path) error {
	s, err := b.connect(p.address)
	if err == nil {
		ep.addDialled(s, p)
	}
	return err
}

func (ep *endpoint) addDialled(s *socket, p *path) {
	s.endpoint = ep
	s.path = p
	p.socket = s
	ep.candidates = append(ep.candidates, s)
}

func (b *backend) connected(s *socket) {
	err := s.connectError()
	if err == nil {
		err = b.checkOwner(s.fd)
	}
	if err == nil {
		s.path.err = nil
		err = b.sendStep(s, stepHello, awaitChallenge)
	}
	if err != nil {
		b.broken(s, err)
		return
	}
	b.watch(s, unix.EPOLLIN)
}

// attemptFailed records a failed attempt, which lets the next address have its turn at once.
func (b *backend) attemptFailed(ep *endpoint, p *path, err error) {
	p.backoff = min(max(2*p.backoff, firstBackoff), lastBackoff)
	p.err = err
	p.retry = b.Now() + p.backoff
	ep.nextDial = 0
	b.Schedule(b.Now())
}

// addCandidate takes a connection that has said hello. A hello can be replayed, so their number is limited too.
func (b *backend) addCandidate(s *socket, ep *endpoint) {
	b.authenticated(s)
	oldest := slices.IndexFunc(ep.candidates, func(other *socket) bool { return other.path == nil })
	if len(ep.candidates) >= maxCandidates && oldest >= 0 {
		b.discard(ep.candidates[oldest])
	}
	s.endpoint = ep
	ep.candidates = append(ep.candidates, s)
}

// choose makes s the endpoint's connection. Closing the old one fixes the count of received bytes.
func (b *backend) choose(s *socket, generation uint64) {
	ep := s.endpoint
	if ep.connection != nil {
		b.discard(ep.connection)
	}
	ep.candidates = slices.DeleteFunc(ep.candidates, func(other *socket) bool { return other == s })
	// The higher rank keeps its other candidates, since a later choice may be on its way through one of them.
	for b.config.Rank < ep.Rank && len(ep.candidates) > 0 {
		b.discard(ep.candidates[0])
	}
	ep.connection = s
	ep.generation = generation
}

// resume starts the stream at the byte that the peer lacks.
func (b *backend) resume(s *socket, position uint64) error {
	ep := s.endpoint
	if err := ep.Rewind(position); err != nil {
		ep.Fail(diag.PEFailed, "broke the protocol: %w", err)
		return err
	}
	s.stage = streaming
	ep.unreachable = 0
	ep.refused = 0
	for _, p := range ep.paths {
		p.retry = 0
		p.backoff = 0
		p.err = nil
	}
	if s.path != nil {
		s.path.worked = true
	}
	b.endRerouting(ep)
	if ep.relayed() {
		b.startDialing(ep) // a direct path
	}
	b.drain(s)
	return nil
}

// broken closes a socket that has failed, and looks for another if it was its endpoint's connection.
func (b *backend) broken(s *socket, err error) {
	if s.owner != nil {
		s.owner.broken(s, err)
		return
	}
	ep := s.endpoint
	chosen := ep != nil && ep.connection == s
	wasUp := chosen && s.stage == streaming
	if wasUp {
		ep.unreachable = min(silence(s.fd), b.config.Settings.PeerLimit()/2)
		ep.checked = b.Now() // it may still be listed from its last search, and has been up since
	}
	b.discard(s)
	if s.path != nil && (!wasUp || !wasReset(err)) {
		b.attemptFailed(ep, s.path, err)
	}
	if chosen {
		// Even with nothing to send: a PE that only waits must learn that its peer is dead.
		ep.nextDial = 0
		b.Schedule(b.Now())
		if !b.Closing() || !ep.Complete() {
			b.startDialing(ep)
		}
	}
}

// wasReset recognises a failure that shows that the path works, and so is no reason to prefer a worse one.
func wasReset(err error) bool {
	return errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.EPIPE) || errors.Is(err, io.EOF)
}

// silence is how long the peer's kernel has not been heard from, or 0 for a Unix socket.
func silence(fd int) time.Duration {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
}

func (b *backend) redial() {
	b.down = slices.DeleteFunc(b.down, func(ep *endpoint) bool {
		if !ep.up() && !ep.Failed() {
			b.reroute(ep)
			b.checkReachable(ep)
		}
		ep.dialing = !ep.Failed() && (!ep.up() || ep.relayed())
		switch {
		case ep.dialing && ep.up():
			b.probeDirectPaths(ep)
		case ep.dialing:
			b.dialNext(ep)
		}
		return !ep.dialing
	})
}
