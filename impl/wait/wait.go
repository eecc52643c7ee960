// Package wait is the one way in which a PE waits: it spins, then yields, then sleeps in short naps, because a plain
// store may be what ends the wait. Meanwhile it drives the network and keeps the monitor informed.
package wait

import (
	"fmt"
	"sync/atomic"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/system"
	"goshmem/impl/transport"
)

const (
	spinFor    = 10 * time.Microsecond
	pollFor    = 50 * time.Microsecond // in its place with a network, whose round trip takes longer
	yieldFor   = time.Millisecond
	longestNap = 16 * time.Millisecond
	napShare   = 32 // a nap lasts this fraction of the wait so far, which bounds the delay it adds
	quickPolls = 64 // between two readings of the clock
)

// Waiter waits for one PE's threads.
type Waiter struct {
	Crowded bool // PEs outnumber cores, so spinning would only keep the awaited PE from running
	Monitor *diag.Monitor
	Calling func() diag.Call // if set, returns the program's call that the calling thread is in
	engine  atomic.Pointer[transport.Transport]
}

// Drive makes waits drive an engine, or none if it is nil.
func (w *Waiter) Drive(engine transport.Transport) {
	if engine == nil {
		w.engine.Store(nil)
	} else {
		w.engine.Store(&engine)
	}
}

// Progress lets the network send and receive once, and reports whether anything arrived.
func (w *Waiter) Progress() bool {
	engine := w.engine.Load()
	return engine != nil && (*engine).Progress()
}

// Miss is called after a test that failed, since the program probably tests in a loop.
func (w *Waiter) Miss(call diag.Call, describe func() string) {
	if w.Monitor.Sampling() {
		w.Monitor.Missed(call, describe)
	}
	if !w.Progress() && w.Crowded {
		system.Yield()
	}
}

// Reaches polls a counter for a moment, if that can pay, and reports whether it has come to a value. It spares the
// shortest waits the cost of starting an Until.
func (w *Waiter) Reaches(counter *atomic.Uint64, value uint64) bool {
	return !w.Crowded && w.engine.Load() == nil && poll(counter, value, quickPolls)
}

// ForAnswer waits for the network to bring an answer from a PE, or from several if it is diag.NoPE.
func (w *Waiter) ForAnswer(pe int, done func() bool) {
	w.ForNetwork(done, func() string {
		if pe == diag.NoPE {
			return "waiting for transfers over the network to complete"
		}
		return fmt.Sprintf("waiting for an answer from PE %d over the network", pe)
	})
}

// ForNetwork waits for something that needs no call by another PE's program.
func (w *Waiter) ForNetwork(done func() bool, describe func() string) {
	w.Until(done, func() diag.Wait {
		wait := diag.Wait{Blocker: diag.NoPE, Passing: true, Text: describe()}
		if w.Calling != nil {
			wait.Call = w.Calling()
		}
		return wait
	})
}

// Until returns when done does. Describe is called only once the wait has become long.
func (w *Waiter) Until(done func() bool, describe func() diag.Wait) {
	b := backoff{polls: 1, yieldFor: yieldFor, napShare: napShare, longestNap: longestNap}
	var arrivals source
	if engine := w.engine.Load(); engine != nil {
		arrivals = *engine
	}
	switch {
	case w.Crowded:
	case arrivals != nil:
		b.spinFor = pollFor
	default:
		b.polls, b.spinFor = quickPolls, spinFor
	}
	var watch diag.Watch
	next := diag.Notice
	_ = b.until(done, arrivals, func(elapsed time.Duration) error {
		if elapsed >= next {
			w.Monitor.Observe(&watch, describe(), elapsed)
			next = elapsed + diag.Refresh
		}
		return nil
	})
	w.Monitor.Finish(&watch)
}
