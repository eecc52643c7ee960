package main

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

// openInput returns the input of a local PE that reads, and where to copy the launcher's if that is not the same
// file. A PE is not in the terminal's foreground, so it cannot read there itself.
func openInput(local bool) (stdin *os.File, input io.WriteCloser, err error) {
	if !local || !isTerminal(0) {
		return os.Stdin, nil, nil
	}
	return os.Pipe()
}

// forwardInput copies the launcher's input until it ends. In the background of a terminal it waits to be brought back,
// where a plain read would stop the launcher. Call it once all children have started: they would inherit the ignoring.
func forwardInput(to io.WriteCloser) {
	defer to.Close()
	signal.Ignore(unix.SIGTTIN)
	buffer := make([]byte, maxChunk)
	for {
		n, err := os.Stdin.Read(buffer)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EIO) && isTerminal(0) {
			time.Sleep(promptDelay)
			continue
		}
		if err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
