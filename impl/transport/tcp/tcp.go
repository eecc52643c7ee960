// Package tcp carries the streams over TCP or Unix sockets, and resumes them when a connection breaks, through
// a PE of a third host if it must.
package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
)

// backend is one PE's sockets. The engine's lock guards it.
type backend struct {
	*stream.Engine
	config     transport.Config
	ownAddress []byte
	peers      *transport.AddressBook
	networks   []netip.Prefix
	knownHosts *hosts

	epoll           int
	events          [64]unix.EpollEvent
	sockets         map[int32]*socket // by serial number, which unlike a descriptor is not reused within a batch of events
	serial          int32
	listeners       []*socket
	unauthenticated []*socket     // accepted connections that have not said hello, oldest first
	exhaustedAt     time.Duration // since when accepting has failed for lack of resources, or 0

	endpoints   map[int]*endpoint
	down        []*endpoint // those without a direct connection
	tunnels     map[tunnelKey]*tunnel
	waitingLegs map[*leg]int // the PE whose address each waits for
	recent      *socket      // the last to receive
	polls       uint
	scratch     []byte
	vectors     [16]unix.Iovec
}

// Open starts an engine that listens as widely as config.Reach demands.
func Open(config transport.Config) (transport.Transport, error) {
	b := &backend{config: config, sockets: map[int32]*socket{}, endpoints: map[int]*endpoint{}, scratch: make([]byte, scratchBytes)}
	b.tunnels = map[tunnelKey]*tunnel{}
	b.peers, b.waitingLegs = transport.NewAddressBook(config), map[*leg]int{}
	b.Engine = stream.New(config, b)
	var err error
	if b.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("cannot create an epoll instance: %w", err)
	}
	if err = b.listenAll(); err != nil {
		b.Release()
		return nil, err
	}
	if err = b.Start(); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *backend) listenAll() error {
	wanted, networks, err := listenAddresses(b.config.Reach, b.config.Settings)
	if err != nil {
		return err
	}
	var bound []address
	for _, a := range wanted {
		if len(bound) == maxAddresses {
			break
		}
		// One address may be unusable, such as an IPv6 address that is still being checked for duplicates.
		if actual, failure := b.listen(a); failure != nil {
			err = errors.Join(err, fmt.Errorf("cannot listen on %v: %w", a, failure))
		} else {
			bound = append(bound, actual)
		}
	}
	if len(bound) == 0 {
		return err
	}
	b.networks = networks
	b.ownAddress = formatAddresses(bound)
	return nil
}

func (b *backend) Address() []byte { return b.ownAddress }

func (b *backend) SetPeers(first int, addresses [][]byte) error {
	b.Lock()
	defer b.Unlock()
	if err := b.peers.Add(first, addresses, b.checkAddress); err != nil || b.Released() {
		return err
	}
	b.startWaitingLegs()
	b.Schedule(b.Now())
	return nil
}

func (b *backend) checkAddress(rank int, list []byte) error {
	if _, err := parseAddresses(list, b.config.Reach); err != nil {
		return diag.Mismatch.Errorf("PE %d cannot be reached over sockets: %w. Give every PE the same SHMEM_TRANSPORT", rank, err)
	}
	return nil
}

func (b *backend) Send(to *stream.Endpoint) {
	ep := b.endpoint(to.Rank)
	if ep.up() {
		b.write(ep.connection)
	} else {
		b.startDialing(ep)
	}
}

func (b *backend) Poll() bool {
	// Asking the connection that spoke last saves a system call when it speaks again.
	b.polls++
	if b.polls%pollsPerEpoll != 0 && b.recent != nil && b.recent.endpoint.connection == b.recent && !b.recent.blocked {
		return b.read(b.recent)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(b.epoll), uintptr(unsafe.Pointer(&b.events)),
		uintptr(len(b.events)), 0, 0, 0)
	if errno != 0 {
		if errno != unix.EINTR {
			b.epoll = -1 // the number may belong to the program by now
			b.Fail("cannot poll the sockets: %w. The program must not close descriptors that it did not open", errno)
		}
		return false
	}
	for _, event := range b.events[:n] {
		switch s := b.sockets[event.Fd]; {
		case s == nil:
		case s.owner != nil:
			s.owner.ready(s, event.Events)
		case s.stage == listening:
			b.accept(s)
		case s.stage == connecting:
			b.connected(s)
		case s.stage != streaming:
			b.readStep(s)
		default:
			b.exchange(s, event.Events)
		}
	}
	return n > 0
}

func (b *backend) Arm() (int, time.Duration) {
	b.recent = nil
	return b.epoll, stream.Never
}

func (b *backend) RunTimers() {
	b.expireHandshakes()
	b.redial()
}

func (b *backend) Disconnect(failed *stream.Endpoint) {
	ep := b.endpoint(failed.Rank)
	if ep.connection != nil {
		b.discard(ep.connection)
	}
	for len(ep.candidates) > 0 {
		b.discard(ep.candidates[0])
	}
	b.endRerouting(ep)
}

func (b *backend) Release() {
	for _, s := range b.sockets {
		b.discard(s)
	}
	unix.Close(b.epoll)
}
