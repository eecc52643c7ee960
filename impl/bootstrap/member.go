package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/bootstrap/elastic"
	"goshmem/impl/diag"
)

// ErrTimeout is the failure of a wait that outlasted its limit.
var ErrTimeout = diag.Timeout.Sentinel("timed out")

// errEnding stops a session whose job has been ended, with its one message, by shmemrun or the coordinator.
var errEnding = errors.New("the job is ending")

// flushLimit bounds how long a PE that aborts or leaves waits for its last messages to go out.
const flushLimit = 400 * time.Millisecond

// lateAnswer is how long the coordinator gets to say who is missing, before it counts as missing itself.
const lateAnswer = 2 * time.Second

// member is the session of a PE that speaks the control protocol, to shmemrun or to a coordinator.
type member struct {
	rank, size  int
	server      string        // names the other end in messages
	timeout     time.Duration // of one Exchange; 0 means none
	coordinator *coordinator  // set in the PE that serves
	toShmemrun  bool
	departures  *departures     // nil unless the job reports failures
	elastic     *elastic.Member // nil unless the job is elastic

	conn     io.ReadWriteCloser
	out      *control.SendQueue
	handlers handlerState

	gathering sync.Mutex
	answers   chan control.Message
	lookups   lookups
	traffic   control.Traffic // with that of the coordinator, in the PE that serves

	once    sync.Once
	stopped chan struct{} // closed when no answer can come any more
	cause   error

	allFlushed chan struct{} // closed also when the other end has gone
}

func (m *member) start(conn io.ReadWriteCloser) *member {
	m.conn = conn
	if m.coordinator == nil {
		m.conn = m.traffic.Count(conn)
	}
	m.out = control.NewSendQueue(m.conn)
	m.answers = make(chan control.Message, 1)
	m.stopped = make(chan struct{})
	m.allFlushed = make(chan struct{})
	go m.listen()
	return m
}

func (m *member) Rank() int {
	if m.elastic != nil && m.elastic.Rank() != diag.NoPE {
		return m.elastic.Rank()
	}
	return m.rank
}

func (m *member) Size() int { return m.size }

func (m *member) Traffic() *control.Traffic { return &m.traffic }

func (m *member) listen() {
	serverInitialized := true
	endExitBarrier := sync.OnceFunc(func() { close(m.allFlushed) })
	defer endExitBarrier()
	for {
		message, err := control.Read(m.conn, control.MaxResult)
		if err != nil && m.departures != nil {
			m.departures.disconnected()
			return
		}
		if err != nil {
			cause := diag.PEFailed.Errorf("%s has gone", m.server)
			if m.stop(cause) && serverInitialized {
				if m.handlers.current() != nil {
					show(fmt.Sprintf("shmem: PE %d: %v, so the job ends.", m.Rank(), cause))
				}
				m.handlers.end(1)
			}
			return
		}
		if m.departures != nil {
			m.departures.receive(message)
		}
		if m.elastic != nil && elastic.Receives(message.Kind) {
			m.elastic.Receive(message)
			continue
		}
		switch message.Kind {
		case control.Gathered, control.Failed:
			select {
			case m.answers <- message:
			default:
			}
		case control.Found:
			m.lookups.answer(message)
		case control.Late:
			m.stop(timedOut(time.Duration(message.Number)*time.Millisecond, string(message.Data)))
		case control.InitState:
			serverInitialized = message.Number != 0
		case control.Leave:
			m.stop(diag.PEFailed.Errorf("%s has left the job", m.server))
			endExitBarrier()
		case control.Flushed:
			endExitBarrier()
		case control.Exit:
			m.handlers.end(message.Number)
			m.stop(diag.PEFailed.Errorf("%w with status %d", errEnding, message.Number))
		case control.Ask:
			go m.report(message.Number)
		case control.Ping:
			m.out.Send(message)
		}
	}
}

func timedOut(limit time.Duration, awaited string) error {
	return fmt.Errorf("%w after %v waiting for %s", ErrTimeout, limit, awaited)
}

func (m *member) report(request int) {
	text := ""
	if handlers := m.handlers.current(); handlers != nil && handlers.Report != nil {
		text = handlers.Report()
	}
	m.out.Send(control.Message{Kind: control.Report, Number: request, Data: clip(text)})
}

func clip(text string) []byte { return []byte(text[:min(len(text), control.MaxValue)]) }

// stop makes every Exchange fail from now on.
func (m *member) stop(cause error) (first bool) {
	m.once.Do(func() {
		m.cause = cause
		first = true
		close(m.stopped)
	})
	return first
}

func (m *member) Exchange(mine control.Contribution) (control.Result, error) {
	return m.gather(mine, m.timeout, time.Now())
}

// gather is Exchange with a time limit, if positive, that counts from start.
func (m *member) gather(mine control.Contribution, limit time.Duration, start time.Time) (control.Result, error) {
	m.gathering.Lock()
	defer m.gathering.Unlock()
	mine.Holds = m.lookups.heldDirectories()
	offer := mine.Encode(m.rank)
	if len(offer) > control.MaxValue {
		return control.Result{}, diag.Argument.Errorf("%d bytes of start-up data exceed the limit of %d", len(offer), control.MaxValue)
	}
	select {
	case <-m.stopped:
	default:
		m.out.Send(control.Message{Kind: control.Offer, Data: offer})
	}
	if limit > 0 {
		left := max(time.Until(start.Add(limit)), 0)
		late := control.Message{Kind: control.Late, Number: int(min(limit.Milliseconds(), math.MaxInt32))}
		defer time.AfterFunc(left, func() { m.out.Send(late) }).Stop()
		defer time.AfterFunc(left+lateAnswer, func() { m.stop(timedOut(limit, m.server)) }).Stop()
	}
	answer, err := m.await()
	if err != nil {
		return control.Result{}, err
	}
	if answer.Kind == control.Failed {
		return control.Result{}, answer.Err()
	}
	m.lookups.hold(answer.Number)
	return control.DecodeResult(answer, m.size)
}

func (m *member) await() (control.Message, error) {
	select {
	case answer := <-m.answers:
		return answer, nil
	case <-m.stopped:
	}
	select {
	case answer := <-m.answers: // it came just before the end
		return answer, nil
	default:
		return control.Message{}, m.cause
	}
}

func (m *member) SetHandlers(handlers *Handlers) {
	m.handlers.set(handlers)
	state := control.Message{Kind: control.InitState}
	if handlers != nil {
		state.Number = 1
	}
	m.out.Send(state)
	// The process may end at any moment from here on, and the job must know in which state.
	deadline := time.Now().Add(flushLimit)
	m.out.Flush(deadline)
	if m.coordinator != nil {
		m.coordinator.announce(state, deadline)
	}
}

func (m *member) Abort(status int, message string) {
	first := m.handlers.exit()
	if first && m.mustShowOwnMessage() {
		show(message)
	}
	m.out.Send(control.Message{Kind: control.Abort, Number: status, Data: clip(message)})
	m.out.Flush(time.Now().Add(flushLimit))
	if m.coordinator != nil {
		m.coordinator.abort(status, message)
	}
}

// mustShowOwnMessage reports whether the session has stopped with nobody left to explain the job's end. News of that end
// may come at any moment, also during Abort.
func (m *member) mustShowOwnMessage() bool {
	select {
	case <-m.stopped:
		return !errors.Is(m.cause, errEnding)
	default:
		return false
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
	closed := diag.Cancelled.Errorf("the session is closed")
	m.stop(closed)
	if m.elastic != nil { // at any other end the process exits, and its program should not see an error first
		m.elastic.Stop(closed)
	}
	m.out.Send(control.Message{Kind: control.Leave})
	m.out.Flush(time.Now().Add(flushLimit))
	if m.coordinator != nil {
		m.coordinator.close()
	}
	_ = m.conn.Close() // the other end may have gone first, which is no fault
	return nil
}
