package bootstrap

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
	"goshmem/impl/diag"
)

// ErrInvalid is for an address, id, rank, size or TLS setting that cannot be right.
var ErrInvalid = diag.Argument.Sentinel("invalid argument")

const maxPort = 65535

// Options describe one PE's part in a job that no launcher holds together.
type Options struct {
	Rank, Size int
	// Context, if it is not nil, cancels the wait for the other PEs to join. It has no effect on the session afterwards,
	// and cannot interrupt a call of MPI.
	Context context.Context
	// Settings give the password, the time that a peer may stay unreachable, and the default of Timeout.
	Settings config.Settings
	// Timeout bounds the wait for the other PEs to join.
	Timeout time.Duration
	// GatherTimeout bounds each later Exchange. Zero means no limit.
	GatherTimeout time.Duration
	// ReportFailures makes a PE's death a failure that the others hear of, and not the end of the job.
	ReportFailures bool
	// KeepFromChildren, if set, gets the sockets of such a job, whose closing is the sign of a PE's death.
	KeepFromChildren func(descriptor int)
	// TLS protects the session's connections, if it is not nil.
	TLS *TLS
	// Socket, if positive, is a descriptor that PE 0 has already bound to Rendezvous's address. It stays the caller's.
	Socket int
}

func (o Options) check() error {
	if o.Size < 1 || o.Size > control.MaxPEs || o.Rank < 0 || o.Rank >= o.Size {
		return fmt.Errorf("%w: there is no PE %d in a job of %d PEs. A job has 1 to %d PEs, numbered from 0",
			ErrInvalid, o.Rank, o.Size, control.MaxPEs)
	}
	return nil
}

// limit is how long joining may take; 0 means for ever.
func (o Options) limit() time.Duration { return cmp.Or(o.Timeout, o.Settings.BootstrapTimeout) }

// Rendezvous joins the job whose PE 0 waits at an address, written host:port, tcp://host:port or tcp6://[host]:port.
// PEs may come in any order. It returns once all have, and by then the port is closed again.
func Rendezvous(address string, options Options) (Session, error) {
	bare := strings.ToLower(strings.TrimSpace(address))
	bare = strings.TrimPrefix(strings.TrimPrefix(bare, "tcp://"), "tcp6://")
	host, port, err := net.SplitHostPort(bare)
	if number, _ := strconv.Atoi(port); err != nil || host == "" || strings.Contains(host, "/") || number < 1 || number > maxPort {
		return nil, fmt.Errorf("%w: %.80q is not an address. Write tcp://host:port or tcp6://[address]:port", ErrInvalid, address)
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	if options.Size == 1 {
		return alone{}, nil
	}
	return socketAddress{network: "tcp", address: bare}.rendezvous(options)
}

// socketAddress is where a coordinator listens.
type socketAddress struct {
	network, address string
	relaySecret      string // if it is a relay that listens there
}

// localAddress is an abstract socket: it opens no port and leaves no file.
func localAddress(name string) socketAddress {
	sum := sha256.Sum256([]byte(name))
	return socketAddress{network: "unix", address: fmt.Sprintf("@shmem-%x", sum[:12])}
}

// rendezvous joins a job whose PE 0 listens at the address.
func (at socketAddress) rendezvous(options Options) (Session, error) {
	j := newJoiner(options, []byte(options.Settings.BootstrapSecret))
	if options.Rank != 0 {
		return j.connect([]socketAddress{at}, listensLater)
	}
	listener, err := at.listen(options.Socket)
	if err != nil {
		return nil, err
	}
	return j.coordinate(listener)
}

func (at socketAddress) listen(bound int) (listener net.Listener, err error) {
	address := at.address
	if host, port, _ := net.SplitHostPort(address); at.network == "tcp" && host != "localhost" {
		if _, err := netip.ParseAddr(host); err != nil {
			address = ":" + port // a host's own name often leads to loopback, where nobody else can come
		}
	}
	if bound > 0 {
		listener, err = listenOnCopy(bound)
	} else {
		var plain net.ListenConfig
		plain.SetMultipathTCP(false) // which lacks the option that watch sets
		listener, err = plain.Listen(context.Background(), at.network, address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot wait for the other PEs at %s: %w. Choose a free port on an address of this host", at.address, cause(err))
	}
	return listener, nil
}

// listenOnCopy listens on a copy of the program's socket, which stays the program's to close.
func listenOnCopy(bound int) (net.Listener, error) {
	if err := unix.Listen(bound, unix.SOMAXCONN); err != nil {
		return nil, err
	}
	descriptor, err := unix.FcntlInt(uintptr(bound), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptor), "rendezvous")
	defer file.Close()
	return net.FileListener(file)
}

// cause drops the addresses and call names that package net puts before an error.
func cause(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	return err
}
