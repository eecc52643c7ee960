// Package link keeps a byte stream alive across the connections that carry it, one after another. Nothing is lost or
// doubled when a connection breaks and another takes over.
package link

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"goshmem/impl/bootstrap/control"
)

const (
	maxFrame = 64 << 10
	window   = 1 << 20 // bytes written and not yet read at the other end
)

// ErrReplaced is how Carry ends when a newer connection has taken over.
var ErrReplaced = errors.New("replaced by another connection")

// Link is one end of the stream. Positions in the stream count modulo 2^32, which the window makes unambiguous.
// A frame is a control.Message whose Rank is its data's position and whose Number is how far its sender has read.
type Link struct {
	writing sync.Mutex // keeps one Write's bytes together

	mu      sync.Mutex
	changed *sync.Cond
	carrier *carrier
	closed  bool
	silence int // beats since the other end was last heard

	kept        []byte // written and not yet known to be read
	start, sent int32  // the position of kept, and the furthest that has been given to a connection

	arrived bytes.Buffer
	read    int32
}

// carrier is a connection and how far it has come.
type carrier struct {
	conn       io.ReadWriteCloser
	next, told int32
	beat       bool
}

// New returns a link that waits for its first connection.
func New() *Link {
	l := &Link{}
	l.changed = sync.NewCond(&l.mu)
	return l
}

// Carry runs the link over conn until that fails, and says why: io.EOF if the other end closed it. It closes conn.
func (l *Link) Carry(conn io.ReadWriteCloser) error {
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		conn.Close()
		return net.ErrClosed
	}
	c := &carrier{conn: conn, next: l.start, beat: true}
	l.use(c)
	l.mu.Unlock()
	failed := make(chan error, 1)
	go func() { failed <- l.send(c) }()
	err := l.receive(conn)

	l.mu.Lock()
	switch {
	case l.closed:
		err = net.ErrClosed
	case l.carrier != c:
		err = ErrReplaced
	default:
		l.use(nil)
	}
	l.mu.Unlock()
	// A reset is reported once. If the writer was told, the reader sees only an end.
	if errors.Is(err, io.EOF) {
		if failure := <-failed; errors.Is(failure, syscall.ECONNRESET) || errors.Is(failure, syscall.ECONNABORTED) || errors.Is(failure, syscall.ETIMEDOUT) {
			return failure
		}
	}
	return err
}

func (l *Link) use(c *carrier) {
	if l.carrier != nil {
		l.carrier.conn.Close()
	}
	l.carrier = c
	l.changed.Broadcast()
}

func (l *Link) end() int32 { return l.start + int32(len(l.kept)) }

func (l *Link) send(c *carrier) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.carrier == c {
		from := max(int(c.next-l.start), 0)
		data := l.kept[from:min(from+maxFrame, len(l.kept))]
		if len(data) == 0 && !c.beat && l.read-c.told < maxFrame {
			l.changed.Wait()
			continue
		}
		position := l.start + int32(from)
		c.next, c.told, c.beat = position+int32(len(data)), l.read, false
		l.mu.Unlock()
		err := control.Write(c.conn, control.Message{Kind: control.Private, Rank: int(position), Number: int(c.told), Data: data})
		l.mu.Lock()
		if err != nil {
			return err
		}
		if c.next-l.sent > 0 {
			l.sent = c.next
			l.changed.Broadcast()
		}
	}
	return nil
}

func (l *Link) receive(conn io.Reader) error {
	for {
		frame, err := control.Read(conn, maxFrame)
		if err == nil {
			err = l.accept(frame)
		}
		if err != nil {
			return err
		}
	}
}

func (l *Link) accept(frame control.Message) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := int(l.read + int32(l.arrived.Len()) - int32(frame.Rank))
	done := int(int32(frame.Number) - l.start)
	if frame.Kind != control.Private || known < 0 || done > len(l.kept) || l.arrived.Len() > window+maxFrame {
		return control.ErrMalformed
	}
	l.arrived.Write(frame.Data[min(known, len(frame.Data)):])
	if done > 0 {
		l.kept, l.start = l.kept[done:], int32(frame.Number)
	}
	if l.start-l.sent > 0 { // it got through although its connection reported a failure
		l.sent = l.start
	}
	l.silence = 0
	l.changed.Broadcast()
	return nil
}

// Read returns what has arrived, even after Close, and then io.EOF.
func (l *Link) Read(buffer []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.arrived.Len() == 0 && !l.closed {
		l.changed.Wait()
	}
	n, err := l.arrived.Read(buffer)
	l.read += int32(n)
	l.changed.Broadcast()
	return n, err
}

// Write returns once a connection has taken the data.
func (l *Link) Write(data []byte) (written int, err error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	for written < len(data) || l.sent != l.end() {
		if l.closed {
			return written, net.ErrClosed
		}
		if n := min(len(data)-written, window-len(l.kept)); n > 0 {
			l.kept = append(l.kept, data[written:][:n]...)
			written += n
			l.changed.Broadcast()
		}
		l.changed.Wait()
	}
	return written, nil
}

// Beat shows the other end that this one is alive, and returns the number of beats since that last did the same.
// Counting beats and not time means that a process which was stopped does not blame its peer.
func (l *Link) Beat() (silence int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.carrier != nil {
		l.carrier.beat = true
		l.changed.Broadcast()
	}
	l.silence++
	return l.silence - 1
}

// Close ends the link and its connection.
func (l *Link) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.use(nil)
	return nil
}
