// Package wait is the one way in which a PE waits: it spins, then yields, then sleeps in short naps, because a plain
// store may be what ends the wait. Meanwhile it drives the network, keeps the monitor informed, and asks whether the
// wait has been interrupted.
package wait

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/system"
	"goshmem/impl/transport"
)

const quickPolls = 64

// The ways in which the program's threads wait. A network's round trip takes longer than a store does.
var (
	forMemory          = backoff{polls: quickPolls, spinFor: 10 * time.Microsecond, yieldFor: time.Millisecond, napShare: 32, longestNap: longestNap}
	forNetwork         = backoff{polls: 1, spinFor: 50 * time.Microsecond, yieldFor: time.Millisecond, napShare: 32, longestNap: longestNap}
	whenOversubscribed = backoff{polls: 1, yieldFor: time.Millisecond, napShare: 32, longestNap: longestNap}
	whenRevoked        = backoff{polls: 1, napShare: 32, longestNap: longestNap} // asks for its interruption at once
)

// Thread tells about the calling thread.
type Thread interface {
	// Calling returns the program's call that the thread works for, if any.
	Calling() diag.Call
	// Interrupted returns the error with which the thread's waits are to end, or nil.
	Interrupted() error
}

// Waiter waits for one PE's threads.
type Waiter struct {
	Oversubscribed bool // PEs outnumber cores, so spinning would only keep the awaited PE from running
	PEsPerCPU      int  // see Crowded
	Monitor        *diag.Monitor
	Thread         Thread
	network        atomic.Pointer[transport.Transport]
	revoked        atomic.Bool
	bounds         sync.Map // by thread id, what Bounded was given
}

// Drive makes waits drive a network, or none if it is nil.
func (w *Waiter) Drive(network transport.Transport) {
	if network == nil {
		w.network.Store(nil)
	} else {
		w.network.Store(&network)
	}
}

// Revoke is for a world that has failed and is to be replaced. Its waits then fail without spinning first, and so do the
// tests that miss, since a program may make many before it looks at an error.
func (w *Waiter) Revoke() { w.revoked.Store(true) }

// Revocation returns the error of every wait after Revoke, and before that nil.
func (w *Waiter) Revocation() error {
	if w.revoked.Load() {
		return w.Thread.Interrupted()
	}
	return nil
}

// Progress lets the network send and receive once, and reports whether anything arrived.
func (w *Waiter) Progress() bool {
	network := w.network.Load()
	return network != nil && (*network).Progress()
}

// Miss is called after a test that failed, since the program probably tests in a loop.
func (w *Waiter) Miss(call diag.Call, describe func() string) error {
	if w.Monitor.Sampling() {
		w.Monitor.Missed(call, describe)
	}
	if !w.Progress() && w.Oversubscribed {
		system.Yield()
	}
	if network := w.network.Load(); network != nil {
		(*network).StopPolling()
	}
	return w.Revocation()
}

// Reaches polls a counter for a moment, if that can pay, and reports whether it has come to a value. It spares the
// shortest waits the cost of starting an Until.
func (w *Waiter) Reaches(counter *atomic.Uint64, value uint64) bool {
	return !w.Oversubscribed && w.network.Load() == nil && poll(counter, value, quickPolls)
}

// ForAnswer waits for the network to bring an answer from a PE, or from several if it is diag.NoPE.
func (w *Waiter) ForAnswer(pe int, done func() bool) error {
	return w.ForNetwork(done, func() string {
		if pe == diag.NoPE {
			return "waiting for transfers over the network to complete"
		}
		return fmt.Sprintf("waiting for an answer from PE %d over the network", pe)
	})
}

// ForNetwork waits for something that needs no call by another PE's program.
func (w *Waiter) ForNetwork(done func() bool, describe func() string) error {
	return w.UntilArrival(done, func() diag.Wait {
		wait := diag.Wait{Call: w.Thread.Calling(), Blocker: diag.NoPE, Transient: true, Text: describe()}
		if bound, found := w.bounds.Load(unix.Gettid()); found {
			bound.(func(*diag.Wait))(&wait)
		}
		return wait
	})
}

// Bounded runs work, and has bound amend the description of each of its waits for the network. The routes carry no call,
// so the thread tells whose waits they are.
func (w *Waiter) Bounded(bound func(*diag.Wait), work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	w.bounds.Store(thread, bound)
	defer w.bounds.Delete(thread)
	return work()
}

// Until returns nil when done returns true, or an error when the wait is interrupted, times out or can never end.
// Describe is called only once the wait has become long.
func (w *Waiter) Until(done func() bool, describe func() diag.Wait) error {
	if network := w.network.Load(); network != nil {
		defer (*network).StopPolling()
		return w.until(&forNetwork, *network, done, describe)
	}
	return w.until(&forMemory, nil, done, describe)
}

// Driving is Until for a protocol that takes steps on the waiting thread, and drives the network by itself. The thread
// naps only when those steps have stopped.
func (w *Waiter) Driving(protocol Source, done func() bool, describe func() diag.Wait) error {
	return w.until(&forNetwork, protocol, done, describe)
}

func (w *Waiter) until(how *backoff, arrivals Source, done func() bool, describe func() diag.Wait) error {
	if w.revoked.Load() {
		how = &whenRevoked
	} else if w.Oversubscribed && how.shortestNap == 0 { // which only a wait that is woken has
		how = &whenOversubscribed
	}
	var entry diag.Entry
	nextReport := max(diag.Notice, w.reportDelay())
	err := how.until(done, arrivals, func(elapsed time.Duration) error {
		if err := w.Thread.Interrupted(); err != nil || elapsed < nextReport {
			return err
		}
		nextReport = elapsed + max(diag.Refresh, w.reportDelay())
		wait := describe()
		if wait.Ended != nil {
			return wait.Ended
		}
		return w.Monitor.Observe(&entry, wait, elapsed)
	})
	w.Monitor.Finish(&entry)
	return err
}
