package main

import (
	"sync/atomic"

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
