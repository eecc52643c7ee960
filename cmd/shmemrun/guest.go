package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/resumable"
)

// redialGrace is how long a guest gets to connect anew after a reset, which may also mean that it has been killed.
const redialGrace = 2 * time.Second

var errClosed = errors.New("its connection has closed")

// guest is a shmemrun that has joined the job. To the job it is one more host.
type guest struct {
	peerTimeout time.Duration
	stream      *lifeline
	out         *control.SendQueue
	roster      roster
	ctx         context.Context // its cause is why the guest has gone, if it has
	end         context.CancelCauseFunc

	// The job's loop alone uses these.
	block   *block
	leaving bool // it starts no more PEs
	outcome outcome
}

func newGuest(peerTimeout time.Duration) *guest {
	g := &guest{peerTimeout: peerTimeout, stream: newLifeline()}
	g.out = control.NewSendQueue(g.stream)
	g.ctx, g.end = context.WithCancelCause(context.Background())
	context.AfterFunc(g.ctx, func() { g.stream.Close() })
	return g
}

func (g *guest) deliver(m control.Message) {
	switch m.Kind {
	case kindFinish, kindPMI: // it gets a verdict of its own, and has no founder
		return
	case kindStart:
		g.roster.add(m.Rank)
	}
	g.out.Send(m)
}

// dismiss tells the guest how to end. It then hangs up, unless it is stopped.
func (g *guest) dismiss(status int, message string) {
	g.out.Send(control.Message{Kind: kindVerdict, Rank: control.Everyone, Number: status, Data: []byte(message)})
	time.AfterFunc(redialGrace, func() { g.end(errClosed) })
}

// runOver carries the stream over one connection.
func (g *guest) runOver(conn net.Conn) {
	switch err := g.stream.runOver(conn); {
	case errors.Is(err, resumable.ErrReplaced):
	case !canResume(conn, err):
		g.end(errClosed)
	default:
		g.stream.AwaitNext(redialGrace, func() { g.end(errClosed) })
	}
}

// canResume reports whether the network may have ended a connection, and not one of its processes.
func canResume(conn net.Conn, err error) bool {
	peer, isTCP := conn.RemoteAddr().(*net.TCPAddr)
	return isTCP && !peer.IP.IsLoopback() && isBreak(err) && !errors.Is(err, io.EOF)
}

// watch loses a guest that stays silent.
func (g *guest) watch() {
	for g.ctx.Err() == nil {
		time.Sleep(heartbeatInterval(g.peerTimeout))
		if g.stream.beat(g.peerTimeout) >= heartbeatsToLose {
			g.end(fmt.Errorf("it does not answer, and SHMEM_PEER_TIMEOUT is %v", g.peerTimeout))
		}
	}
}

// listen passes on what the guest says of its PEs, of which first is one, until it has gone.
func (g *guest) listen(host string, first int, emit func(control.Message)) {
	for {
		m, err := control.Read(g.stream, control.MaxValue)
		if err == nil && (!g.roster.has(m.Rank) || !isGuestKind(m.Kind)) {
			err = control.ErrMalformed
		}
		if err != nil {
			g.end(err)
			break
		}
		emit(m)
	}
	reason := fmt.Sprintf("lost the shmemrun that has joined from %s: %v", host, context.Cause(g.ctx))
	emit(control.Message{Kind: kindLost, Rank: first, Data: []byte(reason)})
}

func isGuestKind(kind control.Kind) bool {
	return kind >= control.Join && kind <= control.Late || slices.Contains([]control.Kind{
		control.Membership, kindExited, kindFault, kindSilent, kindVanished, kindLeaving, kindSignal,
	}, kind)
}
