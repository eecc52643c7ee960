package shm

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Lender passes a PE's memory files to its neighbours, and borrows theirs, for as long as the job runs. Unlike a FileServer
// it has to work whatever the program has done to its process since. So it trusts the job's secret alone, as users may
// change, and opens its sockets at the start. They carry datagrams, which cost the receiver no descriptor and cannot hold it up.
type Lender struct {
	secret  []byte
	rank    int
	lending *net.UnixConn
	running sync.WaitGroup
	// borrowing is always connected, if only to this PE's other socket, so that no stranger can write to it.
	borrowing int
}

// Lend offers a PE's files until Close.
func Lend(secret []byte, rank int, files ...Handle) (_ *Lender, err error) {
	l := &Lender{secret: secret, rank: rank}
	if l.lending, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: l.nameOf(rank)}); err != nil {
		return nil, err
	}
	if l.borrowing, err = unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
		l.lending.Close()
		return nil, err
	}
	attempt := &unix.Timeval{Sec: 1}
	if err := cmp.Or(
		l.turnTo(rank),
		unix.Bind(l.borrowing, &unix.SockaddrUnix{}), // to a name that the kernel chooses
		unix.SetsockoptTimeval(l.borrowing, unix.SOL_SOCKET, unix.SO_SNDTIMEO, attempt),
		unix.SetsockoptTimeval(l.borrowing, unix.SOL_SOCKET, unix.SO_RCVTIMEO, attempt),
	); err != nil {
		l.Close()
		return nil, err
	}
	l.running.Go(func() { l.serve(files) })
	return l, nil
}

func (l *Lender) prove(purpose string, owner int, file Identity) []byte {
	proof := hmac.New(sha256.New, l.secret)
	fmt.Fprintln(proof, purpose, owner, file.Device, file.Inode)
	return proof.Sum(nil)
}

// nameOf cannot be guessed, and so cannot be taken before its PE has.
func (l *Lender) nameOf(rank int) string {
	return fmt.Sprintf("@goshmem-lender-%x", l.prove("name", rank, Identity{})[:16])
}

// turnTo connects the borrowing socket to a PE, which also drops what another has sent.
func (l *Lender) turnTo(rank int) error {
	return unix.Connect(l.borrowing, &unix.SockaddrUnix{Name: l.nameOf(rank)})
}

func (l *Lender) serve(files []Handle) {
	defer l.lending.Close() // or borrowers would wait for one that has failed
	asked := make([]byte, sha256.Size)
	for {
		n, borrower, err := l.lending.ReadFromUnix(asked)
		if err != nil {
			return
		}
		for _, file := range files {
			if file.Inode != 0 && hmac.Equal(asked[:n], l.prove("request", l.rank, file.Identity())) {
				l.answer(borrower, file)
			}
		}
	}
}

// answer may give up, since the borrower asks again. All of a user's descriptors that are on their way count against the
// sender's ulimit -n, so it waits a little for others to arrive.
func (l *Lender) answer(borrower *net.UnixAddr, file Handle) {
	const attempts = 100
	proof := l.prove("answer", l.rank, file.Identity())
	for range attempts {
		if _, _, err := l.lending.WriteMsgUnix(proof, unix.UnixRights(file.Descriptor), borrower); !errors.Is(err, unix.ETOOMANYREFS) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Borrow gets a descriptor of a neighbour's file. While no answer comes it calls giveUp about once a second, and ends with
// that function's first error. It is not safe for concurrent use.
func (l *Lender) Borrow(owner int, file Handle, giveUp func() error) (descriptor int, err error) {
	if err := l.turnTo(owner); err != nil {
		return -1, err
	}
	defer l.turnTo(l.rank) //nolint:errcheck // every answer is checked anyway
	for {
		if err := unix.Send(l.borrowing, l.prove("request", owner, file.Identity()), unix.MSG_NOSIGNAL); err != nil && !isDelay(err) {
			return -1, err
		}
		if descriptor, err := l.receive(owner, file); !isDelay(err) {
			return descriptor, err
		}
		if err := giveUp(); err != nil {
			return -1, err
		}
	}
}

func isDelay(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// receive fails with EAGAIN unless the next message is the answer. Another may be a late one, or come from a stranger who has
// taken the name of a PE that has ended.
func (l *Lender) receive(owner int, file Handle) (descriptor int, err error) {
	answer, rights := make([]byte, sha256.Size), make([]byte, unix.CmsgLen(4)) // room for only one descriptor
	n, rightsSize, _, _, err := unix.Recvmsg(l.borrowing, answer, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return -1, err
	}
	descriptor, err = onlyDescriptor(rights[:rightsSize])
	switch {
	case !hmac.Equal(answer[:n], l.prove("answer", owner, file.Identity())):
		err = unix.EAGAIN
	case err != nil:
		err = unix.EMFILE // the kernel drops a descriptor for which there is no room
	case Offer(descriptor).Identity() != file.Identity():
		err = errors.New("its owner has closed the file")
	default:
		return descriptor, nil
	}
	if descriptor >= 0 {
		unix.Close(descriptor)
	}
	return -1, err
}

// Close stops lending. The lender may be nil.
func (l *Lender) Close() {
	if l == nil {
		return
	}
	l.lending.Close()
	l.running.Wait()
	unix.Close(l.borrowing)
}
