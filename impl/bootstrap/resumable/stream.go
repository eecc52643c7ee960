// Package resumable keeps a byte stream alive across the connections that carry it, one after another. Nothing is lost
// or doubled when a connection breaks and another takes over.
package resumable

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/replay"
)

const (
	maxFrame = 64 << 10
	window   = 1 << 20 // bytes written and not yet read at the other end
)

// ErrReplaced is how Run ends when a newer connection has taken over.
var ErrReplaced = errors.New("replaced by another connection")

// Stream is one end of the stream. A frame is a control.Message whose Rank is its data's position and whose Number is
// how far its sender has read. Both count modulo 2^32, which the window makes unambiguous.
type Stream struct {
	writing sync.Mutex // keeps one Write's bytes together

	mu      sync.Mutex
	changed *sync.Cond
	current *connection
	closed  bool
	silence int // heartbeats since the other end was last heard
	carried int // by so many connections

	out     replay.Buffer
	written uint64 // the furthest position that a connection has taken

	arrived bytes.Buffer
	read    uint64
}

// connection is a socket or a pair of pipes, and what is due on it.
type connection struct {
	io.ReadWriteCloser
	reported  uint64 // how far the other end has been told that this one has read
	heartbeat bool
}

// New returns a stream that waits for its first connection.
func New() *Stream {
	s := &Stream{}
	s.changed = sync.NewCond(&s.mu)
	return s
}

// Run carries the stream over conn until that fails, and says why: io.EOF if the other end closed it. It closes conn.
func (s *Stream) Run(conn io.ReadWriteCloser) error {
	c := &connection{ReadWriteCloser: conn, heartbeat: true}
	if !s.attach(c) {
		conn.Close()
		return net.ErrClosed
	}
	sendErr := make(chan error, 1)
	go func() { sendErr <- s.send(c) }()
	err := s.detach(c, s.receive(c))
	// A reset is reported once. If the writer was told, the reader sees only an end.
	if errors.Is(err, io.EOF) {
		if failure := <-sendErr; WasReset(failure) {
			return failure
		}
	}
	return err
}

// AwaitNext follows a Run that has broken. It calls giveUp unless another connection has come by the end of the grace.
func (s *Stream) AwaitNext(grace time.Duration, giveUp func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		return
	}
	before := s.carried
	time.AfterFunc(grace, func() {
		s.mu.Lock()
		followed := s.carried > before
		s.mu.Unlock()
		if !followed {
			giveUp()
		}
	})
}

// WasReset tells a connection that the network has broken from one that its far end has closed.
func WasReset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.ECONNABORTED) || errors.Is(err, syscall.ETIMEDOUT)
}

// attach moves an open stream to a connection. All that is unacknowledged goes again, and the receiver skips what it has.
func (s *Stream) attach(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	_ = s.out.Rewind(s.out.Acked()) // always in range
	s.use(c)
	s.carried++
	return true
}

// detach takes the error that has ended a connection, and returns the cause.
func (s *Stream) detach(c *connection, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return net.ErrClosed
	case s.current != c:
		return ErrReplaced
	}
	s.use(nil)
	return err
}

func (s *Stream) use(c *connection) {
	if s.current != nil {
		s.current.Close()
	}
	s.current = c
	s.changed.Broadcast()
}

func (s *Stream) send(c *connection) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var data []byte // a copy, since the buffer's bytes move while the lock is free
	for s.current == c {
		from := s.out.Sent()
		to := min(from+maxFrame, s.out.End())
		if from == to && !c.heartbeat && s.read-c.reported < maxFrame {
			s.changed.Wait()
			continue
		}
		data = append(data[:0], s.out.Peek(from, to)...)
		s.out.Advance(len(data))
		c.reported = s.read
		c.heartbeat = false
		s.mu.Unlock()
		err := control.Write(c, control.Message{Kind: control.Private, Rank: int(from), Number: int(c.reported), Data: data})
		s.mu.Lock()
		if err != nil {
			return err
		}
		s.written = max(s.written, to)
		s.changed.Broadcast()
	}
	return nil
}

func (s *Stream) receive(conn io.Reader) error {
	for {
		frame, err := control.Read(conn, maxFrame)
		if err == nil {
			err = s.accept(frame)
		}
		if err != nil {
			return err
		}
	}
}

// distance is how far a position from a frame lies ahead of one of ours.
func distance(ours uint64, theirs int) int { return int(int32(theirs) - int32(ours)) }

func (s *Stream) accept(frame control.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	repeated := -distance(s.read+uint64(s.arrived.Len()), frame.Rank)
	if frame.Kind != control.Private || repeated < 0 || s.arrived.Len() > window+maxFrame {
		return control.ErrMalformed
	}
	newlyRead := max(distance(s.out.Acked(), frame.Number), 0)
	if s.out.Acknowledge(s.out.Acked()+uint64(newlyRead)) != nil {
		return control.ErrMalformed
	}
	s.arrived.Write(frame.Data[min(repeated, len(frame.Data)):])
	s.written = max(s.written, s.out.Acked()) // bytes may get through although their connection reports a failure
	s.silence = 0
	s.changed.Broadcast()
	return nil
}

// Read returns what has arrived, even after Close, and then io.EOF.
func (s *Stream) Read(buffer []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.arrived.Len() == 0 && !s.closed {
		s.changed.Wait()
	}
	n, err := s.arrived.Read(buffer)
	s.read += uint64(n)
	s.changed.Broadcast()
	return n, err
}

// Write returns once a connection has taken the data.
func (s *Stream) Write(data []byte) (queued int, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for queued < len(data) || s.written != s.out.End() {
		if s.closed {
			return queued, net.ErrClosed
		}
		if n := min(len(data)-queued, window-s.out.Copied()); n > 0 {
			queued += copy(s.out.Append(n), data[queued:])
			s.changed.Broadcast()
		}
		s.changed.Wait()
	}
	return queued, nil
}

// Heartbeat shows the other end that this one is alive, and returns the number of heartbeats since that last did the
// same. Counting these and not time means that a process which was stopped does not blame its peer.
func (s *Stream) Heartbeat() (silence int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.heartbeat = true
		s.changed.Broadcast()
	}
	s.silence++
	return s.silence - 1
}

// Close ends the stream and its connection.
func (s *Stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.use(nil)
	return nil
}
