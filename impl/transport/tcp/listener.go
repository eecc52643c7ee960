package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxStrangers   = 64
	handshakeLimit = 10 * time.Second // a real peer that misses it just dials again
	acceptsPerPoll = 32
	starvedPause   = 100 * time.Millisecond
)

// listen returns the address with the port that the kernel chose.
func (c *carrier) listen(a address) (address, error) {
	fd, sockaddr, err := newSocket(a)
	if err != nil {
		return a, err
	}
	if err = errors.Join(c.tune(fd), unix.Bind(fd, sockaddr)); err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err == nil {
		sockaddr, err = unix.Getsockname(fd)
	}
	if err != nil {
		unix.Close(fd)
		return a, err
	}
	switch bound := sockaddr.(type) {
	case *unix.SockaddrInet4:
		a.port = netip.AddrPortFrom(a.port.Addr(), uint16(bound.Port))
	case *unix.SockaddrInet6:
		a.port = netip.AddrPortFrom(a.port.Addr(), uint16(bound.Port))
	}
	s, err := c.adopt(fd, listening, unix.EPOLLIN)
	if err == nil {
		c.listeners = append(c.listeners, s)
	}
	return a, err
}

func (c *carrier) accept(listener *socket) {
	for range acceptsPerPoll {
		fd, _, err := unix.Accept4(listener.fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
		switch {
		case err == nil:
			c.starved = 0
			c.admit(fd)
		case errors.Is(err, unix.EAGAIN):
			return
		case exhausted(err):
			c.starve(listener, err)
			return
		}
	}
}

func exhausted(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.ENOMEM)
}

// admit gives a new connection its chance to greet us. Strangers push each other out, and never a peer.
func (c *carrier) admit(fd int) {
	if c.checkOwner(fd) != nil {
		unix.Close(fd)
		return
	}
	s, err := c.adopt(fd, awaitHello, unix.EPOLLIN)
	if err != nil {
		return
	}
	c.strangers = append(c.strangers, s)
	c.Schedule(s.opened + handshakeLimit)
	c.shake(s)
	if len(c.strangers) > maxStrangers {
		c.discard(c.strangers[0])
	}
}

// starve frees a descriptor if a stranger has one, and otherwise pauses the listener.
func (c *carrier) starve(listener *socket, err error) {
	if len(c.strangers) > 0 {
		c.discard(c.strangers[0])
		return
	}
	if c.starved == 0 {
		c.starved = c.Now()
	}
	if c.Now()-c.starved > c.config.Settings.PeerLimit() {
		c.Fail(fmt.Errorf("cannot accept connections from other PEs: %w. Raise ulimit -n", err))
	}
	listener.blocked = true
	c.watch(listener, 0)
	c.Schedule(c.Now() + starvedPause)
}

// tendAccepted resumes paused listeners and closes accepted connections whose handshake takes too long.
func (c *carrier) tendAccepted() {
	for _, s := range c.listeners {
		if s.blocked {
			s.blocked = false
			c.watch(s, unix.EPOLLIN)
		}
	}
	now := c.Now()
	for _, s := range c.sockets {
		if s.stage != awaitHello && s.stage != awaitClaim {
			continue
		}
		if deadline := s.opened + handshakeLimit; now < deadline {
			c.Schedule(deadline)
		} else {
			c.discard(s)
		}
	}
}
