package bootstrap

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/resumable"
	"goshmem/impl/config"
)

// A connection between hosts may be reset, or lose its network while another remains. The coordinator therefore gives
// the PEs of other hosts a second unique id, by which they can reconnect over any of its addresses, or through a
// relay.

// appointment, behind that id, asks a PE to be a relay.
const appointment = 1

// dialRound is the time after which dialling afresh is quicker than the kernel's own retries.
const dialRound = 3 * time.Second

// silence is how long a connection may stay silent before it counts as broken, and grace how long it may then take
// to replace it. Together they keep within the limit on an unreachable peer.
func (j joiner) silence() time.Duration { return j.Settings.PeerTimeout / 3 }
func (j joiner) grace() time.Duration   { return j.Settings.PeerTimeout * 6 / 10 }

// reconnectServer opens its port with the first PE of another host, so a one-host job has none.
type reconnectServer struct {
	joiner
	ctx context.Context // the coordinator's

	mu      sync.Mutex
	id      []byte
	streams map[int]*serverStream // by rank
	relays  []net.IP              // the hosts on which one has been appointed
}

// serverStream is the coordinator's end of a stream to a PE.
type serverStream struct{ *resumable.Stream }

// idFor returns the id by which a client can reconnect, or nil if it needs none or the port cannot open.
func (r *reconnectServer) idFor(conn net.Conn) []byte {
	own, _ := conn.LocalAddr().(*net.TCPAddr)
	other, _ := conn.RemoteAddr().(*net.TCPAddr)
	if own == nil || other == nil || own.IP.IsLoopback() || own.IP.Equal(other.IP) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.id == nil && r.open() != nil {
		return nil
	}
	if len(r.relays) == maxRelays || slices.ContainsFunc(r.relays, other.IP.Equal) {
		return r.id
	}
	r.relays = append(r.relays, other.IP)
	return append(slices.Clone(r.id), appointment)
}

func (r *reconnectServer) open() error {
	id, listener, err := openUniqueID(config.Launch{})
	if err != nil {
		return err
	}
	context.AfterFunc(r.ctx, func() { listener.Close() })
	r.id = id.encode()
	r.streams = map[int]*serverStream{}
	again := newJoiner(r.Options, id.head.Secret[:])
	go func() {
		_ = again.accept(r.ctx, listener, func(net.Conn) []byte { return nil }, r.resume) // a PE that cannot reconnect ends the job
	}()
	return nil
}

// newStream starts a PE's stream on its first connection.
func (r *reconnectServer) newStream(rank int, conn net.Conn) io.ReadWriteCloser {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &serverStream{Stream: resumable.New()}
	r.streams[rank] = s
	go s.run(conn, r.grace())
	return s
}

func (r *reconnectServer) resume(pe client) {
	r.mu.Lock()
	s := r.streams[pe.rank]
	r.mu.Unlock()
	if s == nil {
		pe.conn.Close()
		return
	}
	s.run(pe.conn, r.grace())
}

// run closes the stream unless another connection follows this one within the grace.
func (s *serverStream) run(conn net.Conn, grace time.Duration) {
	if err := s.Run(conn); final(err) {
		s.Close()
	} else if grace > 0 && !errors.Is(err, resumable.ErrReplaced) {
		s.AwaitNext(grace, func() { s.Close() })
	}
}

// final tells a connection that one of its ends has closed from one that the network has broken.
func final(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, control.ErrMalformed)
}

// clientStream is a PE's end of a stream to the coordinator.
type clientStream struct {
	*resumable.Stream
	stopDialling func()
	ownRelay     *relay // nil unless this PE has been appointed
	otherRelays  atomic.Pointer[[]socketAddress]
}

func (s *clientStream) Close() error {
	s.stopDialling()
	err := s.Stream.Close()
	if s.ownRelay != nil {
		s.ownRelay.close()
	}
	return err
}

// offer is what this PE tells the others as the job starts.
func (s *clientStream) offer() []byte {
	if s.ownRelay == nil {
		return nil
	}
	return s.ownRelay.id
}

// useRelays also ends this PE's own, if the job has no third host that could need it.
func (s *clientStream) useRelays(others []socketAddress) {
	s.otherRelays.Store(&others)
	if s.ownRelay != nil && len(others) == 0 {
		s.ownRelay.stop()
	}
}

// keepAlive turns a connection into a resumable stream. It returns nil if the coordinator has given no id to reconnect by.
func (j joiner) keepAlive(conn net.Conn, reconnectID []byte) *clientStream {
	id, err := decodeUniqueID(reconnectID[:min(len(reconnectID), IDSize)])
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background()) // Options.Context covers only joining
	s := &clientStream{Stream: resumable.New(), stopDialling: cancel}
	s.otherRelays.Store(new([]socketAddress))
	if len(reconnectID) > IDSize && reconnectID[IDSize] == appointment {
		s.ownRelay = j.startRelay(id.socketAddresses())
	}
	again := newJoiner(j.Options, id.head.Secret[:])
	go func() {
		defer s.Close()
		for conn != nil && !final(s.Run(conn)) {
			conn = again.reconnect(ctx, id.socketAddresses(), *s.otherRelays.Load())
		}
	}()
	return s
}

// reconnect tries the coordinator's own addresses and the relays in turn. It returns nil if the coordinator is gone or
// stays out of reach.
func (j joiner) reconnect(ctx context.Context, addresses, relays []socketAddress) net.Conn {
	directRound := dialRound
	if j.grace() > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, j.grace())
		defer cancel()
		if len(relays) > 0 {
			directRound = min(dialRound, j.grace()/3)
		}
	}
	mayRecover := func(err error) bool { return !errors.Is(err, unix.ECONNREFUSED) }
	for pause := time.Millisecond; ctx.Err() == nil; pause = longer(pause) {
		conn, direct := j.dialWithin(ctx, directRound, addresses)
		if conn == nil {
			conn, _ = j.dialWithin(ctx, dialRound, relays)
		}
		if conn != nil || !slices.ContainsFunc(direct, mayRecover) {
			return conn
		}
		sleep(ctx, pause)
	}
	return nil
}

func (j joiner) dialWithin(ctx context.Context, limit time.Duration, addresses []socketAddress) (net.Conn, failures) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s, all := j.dialAll(ctx, addresses)
	return s.conn, all
}
