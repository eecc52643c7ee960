package bootstrap

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/system"
)

// A handshake is three Join messages. TLS, if it is on, starts after the first.
//
//	hub:     its rank, its version; the magic, whether TLS is on, a nonce
//	visitor: its rank, the job's size; a nonce, a proof of the secret
//	hub:     a proof of the secret and perhaps an id to come back by, or else Failed
const (
	magic     = "goshmem rendezvous"
	nonceSize = 16
	maxHello  = 256
)

// errRefused marks a failure that trying again will not mend.
var errRefused = errors.New("refused")

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // never fails
	return data
}

func (m meeting) greetingText() []byte { return fmt.Appendf(nil, "%s tls=%t ", magic, m.TLS != nil) }

// proof is bound to its author's role and to this connection's nonces, so that it cannot be used again.
func (m meeting) proof(role string, greeting control.Message, rank, size int, nonce []byte) []byte {
	mac := hmac.New(sha256.New, m.secret)
	fmt.Fprintf(mac, "%s %x %d %d %x", role, greeting.Data, rank, size, nonce)
	return mac.Sum(nil)
}

// caller is a process that has proved itself to the hub.
type caller struct {
	conn       net.Conn
	rank, size int
	invited    bool // it was given an id to come back by
}

// examine is the hub's side.
func (m meeting) examine(conn net.Conn, invite func(net.Conn) []byte) (caller, error) {
	if err := m.watch(conn); err != nil {
		return caller{}, err
	}
	greeting := control.Message{Kind: control.Join, Rank: m.Rank, Number: control.Version, Data: append(m.greetingText(), random(nonceSize)...)}
	if err := control.Write(conn, greeting); err != nil {
		return caller{}, err
	}
	if m.TLS != nil {
		conn = abrupt{tls.Server(conn, m.TLS.config)}
	}
	claim, err := control.Read(conn, maxHello)
	if err != nil {
		return caller{}, err
	}
	if claim.Kind != control.Join || len(claim.Data) < nonceSize {
		return caller{}, control.ErrMalformed
	}
	nonce, proof := claim.Data[:nonceSize], claim.Data[nonceSize:]
	if !hmac.Equal(proof, m.proof("visitor", greeting, claim.Rank, claim.Number, nonce)) {
		return caller{}, errors.Join(errRefused, control.Write(conn, control.Message{Kind: control.Failed}))
	}
	id := invite(conn)
	answer := append(m.proof("hub", greeting, claim.Rank, claim.Number, nonce), id...)
	return caller{conn, claim.Rank, claim.Number, id != nil}, control.Write(conn, control.Message{Kind: control.Join, Data: answer})
}

// call is a connection on which a hub has greeted. It closes with its context, unless keep is called first.
type call struct {
	conn     net.Conn
	greeting control.Message
	keep     func() bool
}

// knock says nothing until it has heard a hub, so that a wrong port's owner is sent no byte.
func knock(over context.Context, v venue) (c call, err error) {
	if c.conn, err = new(net.Dialer).DialContext(over, v.network, v.address); err != nil {
		return c, err
	}
	c.keep = context.AfterFunc(over, func() { c.conn.Close() })
	if c.conn.LocalAddr().String() == c.conn.RemoteAddr().String() && v.network == "tcp" {
		return c, unix.ECONNREFUSED // TCP connects to itself now and then when nobody listens
	}
	c.greeting, err = control.Read(c.conn, maxHello)
	switch {
	case errors.Is(err, control.ErrMalformed) || err == nil && !bytes.HasPrefix(c.greeting.Data, []byte(magic)):
		err = fmt.Errorf("%w: another program has this port. Choose a free one", errRefused)
	case err == nil && c.greeting.Number != control.Version:
		err = fmt.Errorf("%w: PE %d runs another release of the library", errRefused, c.greeting.Rank)
	}
	return c, err
}

// welcome is a hub that has proved itself.
type welcome struct {
	conn net.Conn
	hub  int
	id   []byte
}

// prove is the visitor's side.
func (m meeting) prove(c call) (welcome, error) {
	conn, hub := c.conn, c.greeting.Rank
	if err := m.watch(conn); err != nil {
		return welcome{}, err
	}
	if !bytes.HasPrefix(c.greeting.Data, m.greetingText()) {
		return welcome{}, fmt.Errorf("%w: only one of PE %d and PE %d has TLS on. Turn it on for all or for none", errRefused, hub, m.Rank)
	}
	if m.TLS != nil {
		conn = abrupt{tls.Client(conn, m.TLS.config)}
	}
	nonce := random(nonceSize)
	claim := append(nonce, m.proof("visitor", c.greeting, m.Rank, m.Size, nonce)...)
	err := control.Write(conn, control.Message{Kind: control.Join, Rank: m.Rank, Number: m.Size, Data: claim})
	var answer control.Message
	if err == nil {
		answer, err = control.Read(conn, maxHello)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return welcome{}, fmt.Errorf("%w: PE %d does not accept the certificate of PE %d (%s)", errRefused, hub, m.Rank, alert.Err.Error())
	}
	proof := answer.Data[:min(len(answer.Data), sha256.Size)]
	if err == nil && !hmac.Equal(proof, m.proof("hub", c.greeting, m.Rank, m.Size, nonce)) {
		err = fmt.Errorf("%w: PE %d has another secret. All PEs need the same unique id or SHMEM_BOOTSTRAP_SECRET", errRefused, hub)
	}
	return welcome{conn, hub, answer.Data[len(proof):]}, err
}

// abrupt closes without TLS's farewell, which may block. The protocol has its own.
type abrupt struct{ *tls.Conn }

func (a abrupt) Close() error { return a.NetConn().Close() }

// watch keeps other users off a local socket, and makes a network connection fail when its peer stays unreachable.
// The peer's kernel answers the probes, so a PE that is stopped in a debugger does not count as dead.
func (m meeting) watch(conn net.Conn) error {
	if local, ok := conn.(*net.UnixConn); ok {
		return system.CheckPeer(local)
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(descriptor uintptr) { failure = limitSilence(int(descriptor), m.silence()) })
	return errors.Join(err, failure)
}

func limitSilence(descriptor int, limit time.Duration) error {
	if limit <= 0 {
		return nil
	}
	limit = min(limit, 24*time.Hour)
	// The kernel looks at the limit only when a probe is due, so it is set one probe short, but so that one is sent.
	probe := max(limit/4, time.Second).Truncate(time.Second)
	set := func(option int, value int64) error {
		return unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, option, int(value))
	}
	return errors.Join(set(unix.TCP_KEEPIDLE, int64(probe.Seconds())), set(unix.TCP_KEEPINTVL, int64(probe.Seconds())),
		set(unix.TCP_USER_TIMEOUT, max(limit-probe, probe+probe/2).Milliseconds()))
}
