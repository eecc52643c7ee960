package main

import (
	"cmp"
	"io"
	"sync/atomic"
	"time"

	"goshmem/impl/bootstrap/resumable"
)

// Both ends of a lifeline send several heartbeats within the limit on an unreachable host.
const (
	heartbeatsPerLimit   = 20
	heartbeatsToFailOver = 4  // of silence, after which other ways to the host are tried
	heartbeatsToLose     = 17 // which leaves time to end the job within the limit
)

// unconnectedLimit stands in for a SHMEM_PEER_TIMEOUT of 0 while there is no connection, or PEs could be left for ever.
const unconnectedLimit = 30 * time.Second

// lifeline is one end of the stream between the launcher and an agent.
type lifeline struct {
	*resumable.Stream
	connections atomic.Int32
	unconnected int // heartbeats since there last was a connection
}

func newLifeline() *lifeline { return &lifeline{Stream: resumable.New()} }

// runOver carries the stream until the connection ends or is replaced.
func (l *lifeline) runOver(conn io.ReadWriteCloser) error {
	l.connections.Add(1)
	defer l.connections.Add(-1)
	return l.Run(conn)
}

// beat sends a heartbeat, and returns how many have passed in a silence that counts against the other end.
func (l *lifeline) beat(peerTimeout time.Duration) (silence int) {
	silence = l.Heartbeat()
	if peerTimeout > 0 {
		return silence
	}
	l.unconnected++
	if l.connections.Load() > 0 {
		l.unconnected = 0
	}
	return l.unconnected
}

// silenceLimit is the timeout to give to beat. A shmemrun that has stopped itself is silent, but keeps its connection.
func silenceLimit(peerTimeout time.Duration, paused bool) time.Duration {
	if paused {
		return 0
	}
	return peerTimeout
}

func heartbeatInterval(peerTimeout time.Duration) time.Duration {
	return max(cmp.Or(peerTimeout, unconnectedLimit)/heartbeatsPerLimit, 10*time.Millisecond)
}

// duplex is a connection that is left open when a stream is done with it.
type duplex struct {
	io.Reader
	io.Writer
}

func (duplex) Close() error { return nil }
