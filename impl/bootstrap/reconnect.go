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
// the PEs of other hosts a second unique id, by which they can reconnect over any of its addresses.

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
}

// serverStream is the coordinator's end of a stream to a PE.
type serverStream struct {
	*resumable.Stream
	connections atomic.Int64
}

// idFor returns the id by which a client can reconnect, or nil if it needs none or the port cannot open.
func (r *reconnectServer) idFor(conn net.Conn) []byte {
	own, _ := conn.LocalAddr().(*net.TCPAddr)
	other, _ := conn.RemoteAddr().(*net.TCPAddr)
	if own == nil || other == nil || own.IP.IsLoopback() || own.IP.Equal(other.IP) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.id != nil {
		return r.id
	}
	id, listener, err := openUniqueID(config.Launch{})
	if err != nil {
		return nil
	}
	context.AfterFunc(r.ctx, func() { listener.Close() })
	r.id = id.encode()
	r.streams = map[int]*serverStream{}
	again := newJoiner(r.Options, id.head.Secret[:])
	go func() {
		_ = again.accept(r.ctx, listener, func(net.Conn) []byte { return nil }, r.resume) // a PE that cannot reconnect ends the job
	}()
	return r.id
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
	number := s.connections.Add(1)
	if err := s.Run(conn); final(err) {
		s.Close()
	} else if grace > 0 && !errors.Is(err, resumable.ErrReplaced) {
		time.AfterFunc(grace, func() {
			if s.connections.Load() == number {
				s.Close()
			}
		})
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
}

func (s clientStream) Close() error {
	s.stopDialling()
	return s.Stream.Close()
}

// keepAlive turns a connection into a resumable stream, if the coordinator has given an id to reconnect by.
func (j joiner) keepAlive(conn net.Conn, reconnectID []byte) io.ReadWriteCloser {
	id, err := decodeUniqueID(reconnectID)
	if err != nil {
		return conn
	}
	ctx, cancel := context.WithCancel(context.Background()) // Options.Context covers only joining
	s := clientStream{resumable.New(), cancel}
	again := newJoiner(j.Options, id.head.Secret[:])
	go func() {
		defer s.Close()
		for conn != nil && !final(s.Run(conn)) {
			conn = again.reconnect(ctx, id.socketAddresses())
		}
	}()
	return s
}

// reconnect returns nil if the coordinator is gone or stays out of reach.
func (j joiner) reconnect(ctx context.Context, addresses []socketAddress) net.Conn {
	const round = 3 * time.Second // after which dialling afresh is quicker than the kernel's own retries
	if j.grace() > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, j.grace())
		defer cancel()
	}
	mayRecover := func(err error) bool { return !errors.Is(err, unix.ECONNREFUSED) }
	for pause := time.Millisecond; ctx.Err() == nil; pause = longer(pause) {
		attempt, cancel := context.WithTimeout(ctx, round)
		s, all := j.dialAll(attempt, addresses)
		cancel()
		if s.conn != nil || !slices.ContainsFunc(all, mayRecover) {
			return s.conn
		}
		sleep(ctx, pause)
	}
	return nil
}
