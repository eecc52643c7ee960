// Package tcp carries the streams over TCP or Unix sockets, and resumes them when a connection breaks.
package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
)

// carrier is one PE's sockets. The engine's lock guards it.
type carrier struct {
	*stream.Engine
	config   transport.Config
	card     []byte
	cards    [][]byte // nil until SetPeers
	networks []netip.Prefix

	epoll     int
	events    [64]unix.EpollEvent
	sockets   map[int32]*socket // by serial number, which unlike a descriptor is not reused within a batch of events
	serial    int32
	listeners []*socket
	strangers []*socket     // accepted connections that have not greeted us, oldest first
	starved   time.Duration // since when accepting has failed for lack of resources, or 0

	links   map[int]*link
	down    []*link // those without a connection
	recent  *socket // the last to receive
	polls   uint
	scratch []byte
	vectors [16]unix.Iovec
}

// Open starts an engine that listens as widely as config.Reach demands.
func Open(config transport.Config) (transport.Transport, error) {
	c := &carrier{config: config, sockets: map[int32]*socket{}, links: map[int]*link{}, scratch: make([]byte, scratchBytes)}
	c.Engine = stream.New(config, c)
	var err error
	if c.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("cannot create an epoll instance: %w", err)
	}
	if err = c.listenAll(); err != nil {
		c.Release()
		return nil, err
	}
	if err = c.Start(); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *carrier) listenAll() error {
	wanted, networks, err := listenAddresses(c.config.Reach, c.config.Settings)
	if err != nil {
		return err
	}
	var bound []address
	for _, a := range wanted {
		if len(bound) == maxAddresses {
			break
		}
		// One address may be unusable, such as an IPv6 address that is still being checked for duplicates.
		if actual, failure := c.listen(a); failure != nil {
			err = errors.Join(err, fmt.Errorf("cannot listen on %v: %w", a, failure))
		} else {
			bound = append(bound, actual)
		}
	}
	if len(bound) == 0 {
		return err
	}
	c.networks, c.card = networks, formatCard(bound)
	return nil
}

func (c *carrier) Address() []byte { return c.card }

func (c *carrier) SetPeers(cards [][]byte) error {
	if err := c.CheckCards(cards); err != nil {
		return err
	}
	for rank, card := range cards {
		if _, err := parseCard(card, c.config.Reach); err != nil {
			return fmt.Errorf("PE %d cannot be reached over sockets: %w. Give every PE the same SHMEM_TRANSPORT", rank, err)
		}
	}
	c.Lock()
	defer c.Unlock()
	c.cards = cards
	c.Schedule(c.Now())
	return nil
}

func (c *carrier) Send(p *stream.Peer) {
	l := c.link(p.Rank)
	if l.up() {
		c.write(l.socket)
	} else {
		c.seek(l)
	}
}

func (c *carrier) Poll() bool {
	// Asking the connection that spoke last saves a system call when it speaks again.
	if c.polls++; c.polls%pollsPerSurvey != 0 && c.recent != nil && c.recent.link.socket == c.recent && !c.recent.blocked {
		return c.read(c.recent)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(c.epoll), uintptr(unsafe.Pointer(&c.events)),
		uintptr(len(c.events)), 0, 0, 0)
	if errno != 0 {
		if errno != unix.EINTR {
			c.Fail(fmt.Errorf("cannot poll the sockets: %w. The program must not close descriptors that it did not open", errno))
		}
		return false
	}
	for _, event := range c.events[:n] {
		switch s := c.sockets[event.Fd]; {
		case s == nil:
		case s.stage == listening:
			c.accept(s)
		case s.stage == connecting:
			c.connected(s)
		case s.stage != streaming:
			c.shake(s)
		default:
			c.exchange(s, event.Events)
		}
	}
	return n > 0
}

func (c *carrier) Arm() (int, time.Duration) {
	c.recent = nil
	return c.epoll, stream.Never
}

func (c *carrier) Tend() {
	c.tendAccepted()
	c.tendLinks()
}

func (c *carrier) Release() {
	for _, s := range c.sockets {
		c.discard(s)
	}
	unix.Close(c.epoll)
}
