package control

import (
	"fmt"
	"io"
	"sync/atomic"
)

// Traffic counts a process's control connections and their bytes. The zero value is ready, and it is safe for concurrent use.
type Traffic struct{ Sent, Received, Connections atomic.Int64 }

// NoteConnection counts one.
func (t *Traffic) NoteConnection() { t.Connections.Add(1) }

// NoteSent counts a message's frame.
func (t *Traffic) NoteSent(m Message) { t.Sent.Add(int64(headerSize + len(m.Data))) }

// NoteReceived counts a message's frame.
func (t *Traffic) NoteReceived(m Message) { t.Received.Add(int64(headerSize + len(m.Data))) }

// Count notes a connection, and returns one that counts what passes.
func (t *Traffic) Count(conn io.ReadWriteCloser) io.ReadWriteCloser {
	t.NoteConnection()
	return counted{conn, t}
}

// String completes a sentence that begins with the process's name.
func (t *Traffic) String() string {
	return fmt.Sprintf("has sent %d and received %d bytes over %d control connections", t.Sent.Load(), t.Received.Load(), t.Connections.Load())
}

type counted struct {
	io.ReadWriteCloser
	traffic *Traffic
}

func (c counted) Read(into []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(into)
	c.traffic.Received.Add(int64(n))
	return n, err
}

func (c counted) Write(from []byte) (int, error) {
	n, err := c.ReadWriteCloser.Write(from)
	c.traffic.Sent.Add(int64(n))
	return n, err
}
