package main

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
)

// process is a running PE.
type process struct {
	pid            int
	reaped         atomic.Bool
	killGroup      func()
	control, pmi   *control.SendQueue
	stdout, stderr *source
	joined         atomic.Bool  // it runs this library
	initialized    atomic.Bool  // its library hears of the job's end
	writing        atomic.Int32 // streams whose output waits to be written
	written        atomic.Int64 // bytes
}

func (pe *process) signal(s unix.Signal) {
	if !pe.reaped.Load() && unix.Kill(-pe.pid, s) != nil { // it has left its group
		_ = unix.Kill(pe.pid, s)
	}
}

// awaitGrace lets time pass, and does not count the time that the PE's output waits for a reader. A process that has
// not been told to exit might write for ever, so it is spared only up to maxLateOutput.
func (pe *process) awaitGrace(grace time.Duration) {
	const step = 25 * time.Millisecond
	before := pe.written.Load()
	for grace > 0 {
		time.Sleep(step)
		exiting := pe.initialized.Load() && !pe.reaped.Load()
		spared := exiting || pe.written.Load()-before < maxLateOutput
		if pe.writing.Load() == 0 || !spared {
			grace -= step
		}
	}
}
