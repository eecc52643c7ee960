package bootstrap

import (
	"sync/atomic"
	"syscall"

	"goshmem/impl/bootstrap/control"
)

// Departures carries the news of PEs that go, in a job whose PEs outlive each other. See Options.ReportFailures.
type Departures interface {
	// Listen sets who gets the news. Call it before the first Exchange.
	Listen(listener DepartureListener)
	// AnnounceExit tells all PEs that this one's program has ended in good order, with a record for them to keep.
	// A PE that closes its session without it, or never closes it, counts as lost.
	AnnounceExit(record []byte)
}

// DepartureListener gets that news, on a goroutine of the session. Its methods must not wait.
type DepartureListener interface {
	// Exited passes on an AnnounceExit.
	Exited(rank int, record []byte)
	// Lost tells that a PE has died, or has left after a failure. Every Exchange fails from now on.
	Lost(cause error)
	// CoordinatorLeft tells that the PE which has passed on the news has left in good order, so no more will come.
	CoordinatorLeft(rank int)
}

// departures is a member's Departures.
type departures struct {
	member       *member
	server       int // the coordinator's PE
	serverExited bool
	listener     atomic.Pointer[DepartureListener]
}

func (m *member) Departures() Departures {
	if m.departures == nil {
		return nil
	}
	return m.departures
}

// reportingFailures gives the member its Departures, if they are wanted. It must not have started.
func (m *member) reportingFailures(wanted bool, server int) *member {
	if wanted {
		m.departures = &departures{member: m, server: server}
	}
	return m
}

func (d *departures) Listen(listener DepartureListener) { d.listener.Store(&listener) }

func (d *departures) AnnounceExit(record []byte) {
	d.member.out.Send(control.Message{Kind: control.Exited, Data: record})
}

// receive acts on a message if it is about a departure.
func (d *departures) receive(message control.Message) {
	switch {
	case message.Kind == control.Exited:
		d.serverExited = d.serverExited || message.Number == d.server
		d.tell(func(listener DepartureListener) { listener.Exited(message.Number, message.Data) })
	case message.Kind == control.Lost:
		d.lose(message.Err())
	case message.Kind == control.Leave && d.serverExited:
		d.tell(func(listener DepartureListener) { listener.CoordinatorLeft(d.server) })
	case message.Kind == control.Leave:
		d.lose(control.LossOf(d.server, control.PE{Left: true}))
	}
}

// disconnected acts on the end of the connection, which is no loss if the session has stopped already.
func (d *departures) disconnected() { d.lose(control.LossOf(d.server, control.PE{})) }

func (d *departures) lose(cause error) {
	if d.member.stop(cause) {
		d.tell(func(listener DepartureListener) { listener.Lost(cause) })
	}
}

// tell may drop the news, since a PE without a listener has an Exchange ahead, which fails.
func (d *departures) tell(news func(DepartureListener)) {
	if listener := d.listener.Load(); listener != nil {
		news(*listener)
	}
}

// keepFromChildren hands a socket to Options.KeepFromChildren.
func (j joiner) keepFromChildren(socket any) {
	if !j.ReportFailures || j.KeepFromChildren == nil {
		return
	}
	if raw, err := socket.(syscall.Conn).SyscallConn(); err == nil { // else it is closed
		_ = raw.Control(func(descriptor uintptr) { j.KeepFromChildren(int(descriptor)) })
	}
}
