package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// console merges the PEs' output into the launcher's.
type console struct {
	sinks [3]*sink // by descriptor
	tag   bool
	fail  func(error)
}

func newConsole(tag bool, fail func(error)) *console {
	c := &console{tag: tag, fail: fail, sinks: [3]*sink{1: {}, 2: {}}}
	stdout, _ := os.Stdout.Stat()
	stderr, _ := os.Stderr.Stat()
	if os.SameFile(stdout, stderr) {
		c.sinks[2] = c.sinks[1]
	}
	return c
}

// write passes on a chunk of a PE's output. An empty chunk ends the stream.
func (c *console) write(rank, descriptor int, chunk []byte) {
	tag := ""
	if c.tag {
		tag = fmt.Sprintf("[%d] ", rank)
	}
	if err := c.sinks[descriptor].write(blocking(descriptor), stream{rank, descriptor}, tag, chunk); err != nil {
		c.fail(err)
	}
}

// say prints the launcher's own text.
func (c *console) say(text string) {
	if text != "" {
		_ = c.sinks[2].write(blocking(2), stream{-1, 2}, "", []byte(strings.TrimSuffix(text, "\n")+"\n"))
	}
}

// blocking writes to a descriptor that another process may have made non-blocking.
type blocking int

func (b blocking) Write(data []byte) (written int, err error) {
	for written < len(data) {
		n, err := unix.Write(int(b), data[written:])
		if errors.Is(err, unix.EAGAIN) {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(b), Events: unix.POLLOUT}}, -1)
		} else if err != nil && !errors.Is(err, unix.EINTR) {
			return written, err
		}
		written += max(n, 0)
	}
	return written, nil
}

type stream struct{ rank, descriptor int }

// patience is how long output waits for another PE to finish its line. That PE may be waiting for this one.
const patience = 2 * time.Second

// sink is one file that many streams write to. A stream that has begun a line keeps the file until it ends the line.
type sink struct {
	mu       sync.Mutex
	midLine  bool
	owner    stream
	since    time.Time
	released chan struct{} // nil unless the owner may still finish its line
	broken   bool
}

func (s *sink) write(w io.Writer, from stream, tag string, chunk []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(chunk) == 0 {
		if s.owner == from {
			s.release()
		}
		return nil
	}
	s.awaitTurn(from)
	if s.broken {
		return nil
	}
	continues := s.midLine && s.owner == from
	text := chunk
	if tag != "" {
		text = nil
		for line := range bytes.Lines(chunk) {
			if text != nil || !continues {
				text = append(text, tag...)
			}
			text = append(text, line...)
		}
	}
	if s.midLine && !continues {
		text = append([]byte{'\n'}, text...)
	}
	began := time.Now()
	_, err := w.Write(text)
	s.since = s.since.Add(time.Since(began)) // a slow reader is not the owner's fault
	s.broken, s.owner, s.midLine = err != nil, from, chunk[len(chunk)-1] != '\n'
	if !continues || bytes.IndexByte(chunk, '\n') >= 0 {
		s.release()
	}
	if s.midLine && s.released == nil {
		s.released, s.since = make(chan struct{}), time.Now()
	}
	return err
}

func (s *sink) awaitTurn(from stream) {
	for s.released != nil && s.owner.rank != from.rank && time.Since(s.since) < patience {
		released, limit := s.released, time.After(patience-time.Since(s.since))
		s.mu.Unlock()
		select {
		case <-released:
		case <-limit:
		}
		s.mu.Lock()
	}
}

func (s *sink) release() {
	if s.released != nil {
		close(s.released)
		s.released = nil
	}
}
