package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// console merges the PEs' output into the launcher's.
type console struct {
	sinks    [3]*sink // by descriptor
	tag      bool
	failures chan error // the first of each sink
}

func newConsole(tag bool) *console {
	c := &console{tag: tag, failures: make(chan error, 2)}
	open := func(descriptor int) io.Writer { return blocking(descriptor) }
	c.sinks[1] = newSink(open, c.failures)
	c.sinks[2] = newSink(open, c.failures)
	stdout, _ := os.Stdout.Stat()
	stderr, _ := os.Stderr.Stat()
	if os.SameFile(stdout, stderr) {
		c.sinks[2] = c.sinks[1]
	}
	return c
}

// write passes on a chunk of a PE's output. An empty chunk ends the stream.
func (c *console) write(rank, descriptor int, chunk []byte) {
	from := outputStream{rank, descriptor}
	if len(chunk) == 0 {
		c.sinks[descriptor].end(from)
		return
	}
	tag := ""
	if c.tag {
		tag = fmt.Sprintf("[%d] ", rank)
	}
	c.sinks[descriptor].write(from, tag, chunk)
}

// say prints the launcher's own text, and returns once it is written.
func (c *console) say(text string) {
	if text != "" {
		from := outputStream{launcherRank, 2}
		c.sinks[2].write(from, "", []byte(strings.TrimSuffix(text, "\n")+"\n"))
		c.sinks[2].end(from)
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
