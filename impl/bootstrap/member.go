package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"goshmem/impl/bootstrap/control"
)

// ErrTimeout marks the failure of a wait that outlasted its limit.
var ErrTimeout = errors.New("timed out")

// parting bounds how long a PE that aborts or leaves waits for its last words to go out.
const parting = 400 * time.Millisecond

// lateAnswer is how long the hub gets to say who is missing, before it counts as missing itself.
const lateAnswer = 2 * time.Second

// member is the session of a PE that speaks the control protocol, to shmemrun or to a hub.
type member struct {
	rank, size int
	server     string        // names the other end in messages
	timeout    time.Duration // of one Allgather; 0 means none
	hub        *hub          // set in the PE that serves
	toShmemrun bool

	conn       io.ReadWriteCloser
	out        *control.Outbox
	attendance attendance

	gathering sync.Mutex
	answers   chan control.Message

	once  sync.Once
	over  chan struct{} // closed when no answer can come any more
	cause error

	allFlushed chan struct{} // closed also when the other end has gone
}

func (m *member) start(conn io.ReadWriteCloser) *member {
	m.conn = conn
	m.out = control.NewOutbox(func(message control.Message) error { return control.Write(conn, message) })
	m.answers, m.over = make(chan control.Message, 1), make(chan struct{})
	m.allFlushed = make(chan struct{})
	go m.listen()
	return m
}

func (m *member) Rank() int { return m.rank }
func (m *member) Size() int { return m.size }

func (m *member) listen() {
	serverAttends := true
	endExitBarrier := sync.OnceFunc(func() { close(m.allFlushed) })
	defer endExitBarrier()
	for {
		message, err := control.Read(m.conn, control.MaxResult)
		if err != nil {
			cause := fmt.Errorf("%s has gone", m.server)
			if m.stop(cause) && serverAttends {
				if m.attendance.current() != nil {
					show(fmt.Sprintf("shmem: PE %d: %v, so the job ends.", m.rank, cause))
				}
				m.attendance.end(1)
			}
			return
		}
		switch message.Kind {
		case control.Gathered, control.Failed:
			select {
			case m.answers <- message:
			default:
			}
		case control.Late:
			m.stop(timedOut(time.Duration(message.Number)*time.Millisecond, string(message.Data)))
		case control.Attend:
			serverAttends = message.Number != 0
		case control.Leave:
			m.stop(fmt.Errorf("%s has left the job", m.server))
			endExitBarrier()
		case control.Flushed:
			endExitBarrier()
		case control.Exit:
			m.attendance.end(message.Number)
			m.stop(fmt.Errorf("the job is ending with status %d", message.Number))
		case control.Ask:
			go m.report(message.Number)
		}
	}
}

func timedOut(limit time.Duration, awaited string) error {
	return fmt.Errorf("%w after %v waiting for %s", ErrTimeout, limit, awaited)
}

func (m *member) report(request int) {
	text := ""
	if handlers := m.attendance.current(); handlers != nil && handlers.Report != nil {
		text = handlers.Report()
	}
	m.out.Send(control.Message{Kind: control.Report, Number: request, Data: clip(text)})
}

func clip(text string) []byte { return []byte(text[:min(len(text), control.MaxValue)]) }

// stop makes every Allgather fail from now on.
func (m *member) stop(cause error) (first bool) {
	m.once.Do(func() {
		m.cause, first = cause, true
		close(m.over)
	})
	return first
}

func (m *member) Allgather(value []byte) ([][]byte, error) {
	return m.gather(value, m.timeout, time.Now())
}

// gather is Allgather with a time limit, if positive, that counts from start.
func (m *member) gather(value []byte, limit time.Duration, start time.Time) ([][]byte, error) {
	if len(value) > control.MaxValue {
		return nil, fmt.Errorf("%d bytes of start-up data exceed the limit of %d", len(value), control.MaxValue)
	}
	m.gathering.Lock()
	defer m.gathering.Unlock()
	select {
	case <-m.over:
	default:
		m.out.Send(control.Message{Kind: control.Offer, Data: append([]byte{}, value...)})
	}
	if limit > 0 {
		left := max(time.Until(start.Add(limit)), 0)
		late := control.Message{Kind: control.Late, Number: int(min(limit.Milliseconds(), math.MaxInt32))}
		defer time.AfterFunc(left, func() { m.out.Send(late) }).Stop()
		defer time.AfterFunc(left+lateAnswer, func() { m.stop(timedOut(limit, m.server)) }).Stop()
	}
	answer, err := m.await()
	if err != nil {
		return nil, err
	}
	if answer.Kind == control.Failed {
		return nil, errors.New(string(answer.Data))
	}
	return control.Unpack(answer.Data, m.size)
}

func (m *member) await() (control.Message, error) {
	select {
	case answer := <-m.answers:
		return answer, nil
	case <-m.over:
	}
	select {
	case answer := <-m.answers: // it came just before the end
		return answer, nil
	default:
		return control.Message{}, m.cause
	}
}

func (m *member) Attend(handlers *Handlers) {
	m.attendance.set(handlers)
	state := control.Message{Kind: control.Attend}
	if handlers != nil {
		state.Number = 1
	}
	m.out.Send(state)
	// The process may end at any moment from here on, and the job must know in which state.
	deadline := time.Now().Add(parting)
	m.out.Flush(deadline)
	if m.hub != nil {
		m.hub.announce(state, deadline)
	}
}

func (m *member) Abort(status int, message string) {
	first := m.attendance.exit()
	select {
	case <-m.over:
		if first {
			show(message)
		}
	default:
	}
	m.out.Send(control.Message{Kind: control.Abort, Number: status, Data: clip(message)})
	m.out.Flush(time.Now().Add(parting))
	if m.hub != nil {
		m.hub.abort(status, message)
	}
}

func (m *member) ExitBarrier() func() {
	if m.toShmemrun {
		return nil
	}
	return func() {
		m.out.Send(control.Message{Kind: control.Flushed})
		<-m.allFlushed
	}
}

func (m *member) Close() error {
	m.stop(errors.New("the session is closed"))
	m.out.Send(control.Message{Kind: control.Leave})
	m.out.Flush(time.Now().Add(parting))
	if m.hub != nil {
		m.hub.close()
	}
	_ = m.conn.Close() // the other end may have gone first, which is no fault
	return nil
}
