package tcp

import (
	"errors"
	"io"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/system"
	"goshmem/impl/transport"
)

const (
	scratchBytes   = 64 << 10
	inPlaceBytes   = 16 << 10 // a payload that lacks this much is received where it belongs
	readsPerPoll   = 8        // so that one busy peer does not starve the others
	pollsPerSurvey = 4        // of all sockets
)

// stage is what a socket waits for.
type stage uint8

const (
	listening stage = iota
	connecting
	awaitHello
	awaitChallenge
	awaitClaim
	awaitChoice
	awaitResume
	streaming
)

type socket struct {
	fd      int
	serial  int32
	stage   stage
	link    *link  // nil for a listener or a stranger
	route   *route // nil unless we dialled
	opened  time.Duration
	blocked bool // waits for room to write
	handshake
}

func newSocket(a address) (int, unix.Sockaddr, error) {
	family, sockaddr := a.sockaddr()
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, sockaddr, err
}

// adopt takes over a descriptor, even if it fails.
func (c *carrier) adopt(fd int, at stage, events uint32) (*socket, error) {
	for c.serial++; c.sockets[c.serial] != nil; {
		c.serial++
	}
	s := &socket{fd: fd, serial: c.serial, stage: at, opened: c.Now()}
	if err := unix.EpollCtl(c.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events, Fd: s.serial}); err != nil {
		unix.Close(fd)
		return nil, err
	}
	c.sockets[s.serial] = s
	return s, nil
}

func (c *carrier) watch(s *socket, events uint32) {
	if err := unix.EpollCtl(c.epoll, unix.EPOLL_CTL_MOD, s.fd, &unix.EpollEvent{Events: events, Fd: s.serial}); err != nil {
		c.broken(s, err)
	}
}

// discard closes a socket, in a way that also holds if a forked child shares it.
func (c *carrier) discard(s *socket) {
	if c.sockets[s.serial] != s {
		return
	}
	delete(c.sockets, s.serial)
	_ = unix.EpollCtl(c.epoll, unix.EPOLL_CTL_DEL, s.fd, nil)
	_ = unix.Shutdown(s.fd, unix.SHUT_RDWR) // fails only if it is not connected
	unix.Close(s.fd)
	same := func(other *socket) bool { return other == s }
	if s.link == nil {
		c.strangers = slices.DeleteFunc(c.strangers, same)
		return
	}
	s.link.candidates = slices.DeleteFunc(s.link.candidates, same)
	if s.link.socket == s {
		s.link.socket = nil
	}
	if s.route != nil {
		s.route.socket = nil
	}
}

// stall is how long a peer's kernel may be silent before its connection is replaced.
func (c *carrier) stall() time.Duration {
	return min(max(c.config.Settings.PeerLimit()/6, 250*time.Millisecond), 5*time.Second)
}

// tune sets a socket's options; accepted sockets inherit the listener's. The kernels do the probing, so that a PE
// which is stopped or busy is not taken for a lost one.
func (c *carrier) tune(fd int) error {
	if c.config.Reach == transport.ReachSocket {
		return nil
	}
	if c.config.Reach == transport.ReachLoopback {
		// Loopback has no congestion, and a default that paces, such as BBR, only delays. A refusal changes nothing else.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, max(1, int(c.stall().Seconds()))),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(c.stall().Milliseconds())),
	)
}

// checkOwner closes Unix sockets to other users.
func (c *carrier) checkOwner(fd int) error {
	if c.config.Reach != transport.ReachSocket {
		return nil
	}
	return system.CheckUser(fd)
}

// receive returns 0 and no error if nothing is there yet.
func (s *socket) receive(into []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(s.fd), uintptr(memory.Pointer(into)), uintptr(len(into)), 0, 0, 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

// available is the number of bytes that wait to be received. Errors are left to receive.
func (s *socket) available() int {
	var n int32
	unix.RawSyscallNoError(unix.SYS_IOCTL, uintptr(s.fd), unix.SIOCINQ, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

func (c *carrier) exchange(s *socket, events uint32) {
	if events&^unix.EPOLLOUT != 0 {
		c.recent = s
		c.read(s)
	}
	if events&unix.EPOLLOUT != 0 && s.link.socket == s {
		c.drain(s)
	}
}

// read reports whether anything arrived.
func (c *carrier) read(s *socket) (arrived bool) {
	p := s.link.Peer
	for range readsPerPoll {
		into, take := c.scratch, p.Feed
		if p.Expected() >= inPlaceBytes {
			into, take = p.Window(s.available()), p.Filled
		}
		n, err := s.receive(into)
		if n > 0 {
			take(into[:n])
			arrived = true
		}
		if errors.Is(err, unix.EFAULT) {
			p.Fail("sent data for memory that is not writable. Check the pointer and the count of gets from it")
		}
		if err != nil || p.Gone() {
			c.broken(s, err)
		}
		if n < len(into) || p.Gone() {
			break
		}
	}
	return arrived
}

func (c *carrier) write(s *socket) {
	if !s.blocked {
		c.drain(s)
	}
}

// drain writes until the stream or the socket's room runs out.
func (c *carrier) drain(s *socket) {
	p, blocked := s.link.Peer, false
	for !blocked {
		count, total := 0, 0
		for ; count < len(c.vectors); count++ {
			piece := p.Unsent(total)
			if piece == nil {
				break
			}
			c.vectors[count] = unix.Iovec{Base: &piece[0], Len: uint64(len(piece))}
			total += len(piece)
		}
		if count == 0 {
			break
		}
		n, errno := s.send(c.vectors[:count])
		clear(c.vectors[:count])
		switch errno {
		case 0, unix.EAGAIN, unix.EINTR:
		case unix.EFAULT:
			p.Fail("cannot be sent a put: its source is not readable memory. Check the pointer and the count")
			fallthrough
		default:
			c.broken(s, errno)
			return
		}
		p.Sent(n)
		blocked = n < total
	}
	if blocked != s.blocked {
		events := uint32(unix.EPOLLIN)
		if s.blocked = blocked; blocked {
			events |= unix.EPOLLOUT
		}
		c.watch(s, events)
	}
}

func (s *socket) send(vectors []unix.Iovec) (int, unix.Errno) {
	var n uintptr
	var errno unix.Errno
	if len(vectors) == 1 {
		n, _, errno = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(vectors[0].Base)),
			uintptr(vectors[0].Len), unix.MSG_NOSIGNAL, 0, 0)
	} else {
		message := unix.Msghdr{Iov: &vectors[0], Iovlen: uint64(len(vectors))}
		n, _, errno = unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	}
	return max(int(n), 0), errno
}
