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
	"goshmem/impl/bootstrap/link"
	"goshmem/impl/config"
)

// A connection between hosts may be reset, or lose its network while another remains. The hub therefore gives each
// PE of another host an id of its own, by which it can come back over any of the hub's addresses.

// silence is how long a connection may stay silent before it counts as broken, and grace how long it may then take
// to replace it. Together they keep within the limit on an unreachable peer.
func (m meeting) silence() time.Duration { return m.Settings.PeerTimeout / 3 }
func (m meeting) grace() time.Duration   { return m.Settings.PeerTimeout * 6 / 10 }

// backDoor is where PEs come back. It opens with the first PE of another host, so a one-host job has none.
type backDoor struct {
	meeting
	over context.Context

	mu    sync.Mutex
	id    []byte
	links map[int]*returning // by rank
}

// returning is the hub's end of a link.
type returning struct {
	*link.Link
	connections atomic.Int64
}

// invite returns the id for a caller, or nil if it needs none or the door cannot open.
func (d *backDoor) invite(conn net.Conn) []byte {
	own, _ := conn.LocalAddr().(*net.TCPAddr)
	other, _ := conn.RemoteAddr().(*net.TCPAddr)
	if own == nil || other == nil || own.IP.IsLoopback() || own.IP.Equal(other.IP) {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.id != nil {
		return d.id
	}
	i, listener, err := openInvitation(config.Launch{})
	if err != nil {
		return nil
	}
	context.AfterFunc(d.over, func() { listener.Close() })
	d.id, d.links = i.encode(), map[int]*returning{}
	again := newMeeting(d.Options, i.head.Secret[:])
	go func() {
		_ = again.receive(d.over, listener, func(net.Conn) []byte { return nil }, d.readmit) // a PE that cannot return ends the job
	}()
	return d.id
}

// hold turns a PE's first connection into a link.
func (d *backDoor) hold(rank int, conn net.Conn) io.ReadWriteCloser {
	d.mu.Lock()
	defer d.mu.Unlock()
	r := &returning{Link: link.New()}
	d.links[rank] = r
	go r.carry(conn, d.grace())
	return r
}

func (d *backDoor) readmit(c caller) {
	d.mu.Lock()
	r := d.links[c.rank]
	d.mu.Unlock()
	if r == nil {
		c.conn.Close()
		return
	}
	r.carry(c.conn, d.grace())
}

func (r *returning) carry(conn net.Conn, grace time.Duration) {
	number := r.connections.Add(1)
	if err := r.Carry(conn); final(err) {
		r.Close()
	} else if grace > 0 && !errors.Is(err, link.ErrReplaced) {
		time.AfterFunc(grace, func() {
			if r.connections.Load() == number {
				r.Close()
			}
		})
	}
}

// final tells a connection that one of its ends has closed from one that the network has broken.
func final(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, control.ErrMalformed)
}

// visiting is a PE's end of a link.
type visiting struct {
	*link.Link
	stop func()
}

func (v visiting) Close() error {
	v.stop()
	return v.Link.Close()
}

// keepAlive turns a connection to the hub into a link, if the hub has given an id to come back by.
func (m meeting) keepAlive(conn net.Conn, id []byte) io.ReadWriteCloser {
	i, err := decodeInvitation(id)
	if err != nil {
		return conn
	}
	over, stop := context.WithCancel(context.Background())
	v, again := visiting{link.New(), stop}, newMeeting(m.Options, i.head.Secret[:])
	go func() {
		defer v.Close()
		for conn != nil && !final(v.Carry(conn)) {
			conn = again.comeBack(over, i.venues())
		}
	}()
	return v
}

// comeBack returns nil if the hub is gone or stays out of reach.
func (m meeting) comeBack(over context.Context, venues []venue) net.Conn {
	const round = 3 * time.Second // after which a fresh call is quicker than the kernel's own retries
	if m.grace() > 0 {
		var end func()
		over, end = context.WithTimeout(over, m.grace())
		defer end()
	}
	for pause := time.Millisecond; over.Err() == nil; pause = longer(pause) {
		attempt, end := context.WithTimeout(over, round)
		welcome, all := m.tryAll(attempt, venues)
		end()
		if welcome.conn != nil || !slices.ContainsFunc(all, func(err error) bool { return !errors.Is(err, unix.ECONNREFUSED) }) {
			return welcome.conn
		}
		sleep(over, pause)
	}
	return nil
}
