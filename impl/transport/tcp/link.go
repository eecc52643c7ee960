package tcp

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/transport/stream"
)

const (
	firstBackoff = time.Millisecond
	lastBackoff  = 250 * time.Millisecond
	headStart    = 250 * time.Millisecond // of one address over the next
	checkEvery   = 100 * time.Millisecond
)

// link is the connection to one peer, or the search for it.
type link struct {
	*stream.Peer
	socket     *socket   // the chosen one
	candidates []*socket // others that are in their handshake
	epoch      uint64    // counts the connections chosen
	routes     []*route  // best first; nil until the first dial

	sought      bool          // on the carrier's list of links that are down
	checked     time.Duration // when the next two were brought up to date
	unreachable time.Duration
	refused     time.Duration
	nextDial    time.Duration
}

// route is one of a peer's addresses.
type route struct {
	address
	socket  *socket // the attempt under way
	retry   time.Duration
	backoff time.Duration
	worked  bool
	err     error // of the last attempt
}

func (l *link) up() bool { return l.socket != nil && l.socket.stage == streaming }

func (c *carrier) link(rank int) *link {
	l := c.links[rank]
	if l == nil {
		l = &link{Peer: c.Peer(rank)}
		c.links[rank] = l
	}
	return l
}

// seek starts the search for a connection, unless it is under way.
func (c *carrier) seek(l *link) {
	if l.sought || l.Gone() {
		return
	}
	l.sought, l.checked, l.nextDial = true, c.Now(), 0
	c.down = append(c.down, l)
	c.dialNext(l)
}

// dialNext tries the best address that is due. Earlier attempts stay in the race.
func (c *carrier) dialNext(l *link) {
	now := c.Now()
	c.Schedule(now + checkEvery)
	if c.cards == nil || l.socket != nil {
		return
	}
	if l.routes == nil {
		addresses, _ := parseCard(c.cards[l.Rank], c.config.Reach) // SetPeers has checked it
		preferNear(addresses, c.networks)
		for _, a := range addresses {
			l.routes = append(l.routes, &route{address: a})
		}
	}
	// Taking the one that has been due longest gives every address its turn.
	var best *route
	for _, r := range l.routes {
		if r.socket == nil && (best == nil || r.retry < best.retry) {
			best = r
		}
	}
	if best == nil {
		return
	}
	if due := max(best.retry, l.nextDial); now < due {
		c.Schedule(due)
		return
	}
	l.nextDial = now + headStart
	if err := c.dial(l, best); err != nil {
		c.missed(l, best, err)
	}
}

func (c *carrier) dial(l *link, r *route) error {
	fd, sockaddr, err := newSocket(r.address)
	if err != nil {
		return err
	}
	if err = c.tune(fd); err == nil {
		err = unix.Connect(fd, sockaddr)
	}
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		unix.Close(fd)
		return err
	}
	s, err := c.adopt(fd, connecting, unix.EPOLLOUT)
	if err == nil {
		s.link, s.route, r.socket = l, r, s
		l.candidates = append(l.candidates, s)
	}
	return err
}

func (c *carrier) connected(s *socket) {
	code, err := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if code != 0 {
		err = unix.Errno(code)
	}
	if err == nil {
		err = c.checkOwner(s.fd)
	}
	if err == nil {
		s.route.err = nil
		err = c.greet(s, stepHello, awaitChallenge)
	}
	if err != nil {
		c.broken(s, err)
		return
	}
	c.watch(s, unix.EPOLLIN)
}

// missed records a failed attempt, which lets the next address have its turn at once.
func (c *carrier) missed(l *link, r *route, err error) {
	r.backoff = min(max(2*r.backoff, firstBackoff), lastBackoff)
	r.err, r.retry, l.nextDial = err, c.Now()+r.backoff, 0
	c.Schedule(c.Now())
}

// befriend makes a stranger a candidate. A hello can be replayed, so their number is limited too.
func (c *carrier) befriend(s *socket, l *link) {
	c.strangers = slices.DeleteFunc(c.strangers, func(other *socket) bool { return other == s })
	if len(l.candidates) >= maxCandidates {
		c.discard(l.candidates[slices.IndexFunc(l.candidates, func(other *socket) bool { return other.route == nil })])
	}
	s.link, l.candidates = l, append(l.candidates, s)
}

// choose makes s the link's connection. Closing the old one fixes the count of received bytes.
func (c *carrier) choose(s *socket, epoch uint64) {
	l := s.link
	if l.socket != nil {
		c.discard(l.socket)
	}
	l.candidates = slices.DeleteFunc(l.candidates, func(other *socket) bool { return other == s })
	// The higher rank keeps its other candidates, since a later choice may be on its way through one of them.
	for c.config.Rank < l.Rank && len(l.candidates) > 0 {
		c.discard(l.candidates[0])
	}
	l.socket, l.epoch = s, epoch
}

// resume starts the stream at the byte that the peer lacks.
func (c *carrier) resume(s *socket, position uint64) error {
	l := s.link
	if err := l.Rewind(position); err != nil {
		l.Fail("broke the protocol: %w", err)
		return err
	}
	s.stage, l.unreachable, l.refused = streaming, 0, 0
	for _, r := range l.routes {
		r.retry, r.backoff, r.err = 0, 0, nil
	}
	if s.route != nil {
		s.route.worked = true
	}
	c.drain(s)
	return nil
}

// broken closes a socket that has failed, and looks for another if it carried the link.
func (c *carrier) broken(s *socket, err error) {
	l := s.link
	chosen := l != nil && l.socket == s
	wasUp := chosen && s.stage == streaming
	if wasUp {
		l.unreachable = min(silence(s.fd), c.config.Settings.PeerLimit()/2)
		l.checked = c.Now() // it may still be listed from its last search, and has been up since
	}
	c.discard(s)
	// A reset shows that the path works, so it is no reason to prefer a worse address.
	reset := errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.EPIPE) || errors.Is(err, io.EOF)
	if s.route != nil && (!wasUp || !reset) {
		c.missed(l, s.route, err)
	}
	if chosen {
		// Even with nothing to send: a PE that only waits must learn that its peer is dead.
		l.nextDial = 0
		c.Schedule(c.Now())
		if !c.Closing() || !l.Settled() {
			c.seek(l)
		}
	}
}

// silence is how long the peer's kernel has not been heard from, or 0 for a Unix socket.
func silence(fd int) time.Duration {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
}

func (c *carrier) tendLinks() {
	c.down = slices.DeleteFunc(c.down, func(l *link) bool {
		if !l.up() && !l.Gone() {
			c.judge(l)
		}
		if l.sought = !l.up() && !l.Gone(); l.sought {
			c.dialNext(l)
		}
		return !l.sought
	})
}

// judge gives up a peer that has ended or has been unreachable for too long.
func (c *carrier) judge(l *link) {
	// Time during which this process was itself stopped does not count against the peer.
	now := c.Now()
	elapsed := min(now-l.checked, 5*checkEvery)
	l.checked = now
	if c.cards == nil || l.listened() {
		return
	}
	l.unreachable += elapsed
	if !l.refuses() {
		l.refused = 0
	} else if l.refused += elapsed; c.Closing() {
		l.Leave()
		return
	}
	switch limit := c.config.Settings.PeerLimit(); {
	case l.refused >= stream.DeathGrace:
		l.Fail("has ended without finalizing, or a firewall rejects it (%s). Look for that PE's own message", l.attempts())
	case l.unreachable >= limit && slices.ContainsFunc(l.routes, func(r *route) bool { return errors.Is(r.err, unix.EMFILE) }):
		l.Fail("cannot be reached, since this PE has too many open files. Raise ulimit -n")
	case l.unreachable >= limit && l.refused == 0:
		l.Fail("has been unreachable for %v (%s). Check its host and the network; "+
			"SHMEM_INTERFACES chooses the network and SHMEM_PEER_TIMEOUT sets this limit", limit, l.attempts())
	}
}

// listened reports whether the peer's kernel holds a connection that the PE has not answered yet: it is stopped or busy.
func (l *link) listened() bool {
	return l.socket != nil || slices.ContainsFunc(l.routes, func(r *route) bool {
		return r.socket != nil && r.socket.stage != connecting || errors.Is(r.err, unix.EAGAIN) // a full Unix backlog
	})
}

// refuses reports whether nothing listens where the peer was found before, or at any of its addresses.
func (l *link) refuses() bool {
	all := len(l.routes) > 0
	for _, r := range l.routes {
		refused := errors.Is(r.err, unix.ECONNREFUSED)
		if refused && r.worked {
			return true
		}
		all = all && refused
	}
	return all
}

func (l *link) attempts() string {
	var results []string
	for _, r := range l.routes {
		result := "no answer"
		if errors.Is(r.err, io.EOF) {
			result = "connection closed"
		} else if r.err != nil {
			result = r.err.Error()
		}
		results = append(results, fmt.Sprintf("%v: %s", r.address, result))
	}
	return strings.Join(results, "; ")
}
