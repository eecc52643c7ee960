package stream

import (
	"math"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
)

const (
	// Never is a time that does not come.
	Never = time.Duration(math.MaxInt64)
	// tick bounds how long a small operation waits for others to share its packet, and how soon a PE that stops polling is served.
	tick         = time.Millisecond
	ticksPerTurn = 7

	futexWait, futexWake = 128, 129 // FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE
)

// What the background goroutine is waiting for.
const (
	watching int32 = iota // the network, for a tick at most, because operations are being issued
	standby               // a tick: a thread polls, and waking for each message would only take its core
	parked                // the network, for as long as it takes
)

// background serves a PE whose threads compute or sleep, and runs the timers.
type background struct {
	started time.Time
	wakeFD  int     // an eventfd that interrupts the goroutine's wait
	wakeups [8]byte // where its count is read to
	stopped chan struct{}
	state   atomic.Int32
	due     atomic.Int64 // when the backend has a timer to run
	polled  atomic.Bool  // by a thread, since the goroutine last looked
	queued  atomic.Bool  // something since the goroutine last looked

	ticks   uint
	turnDue atomic.Bool // see standBy

	sleepers atomic.Int32
	arrivals atomic.Uint32 // a futex
	noticed  atomic.Uint32 // arrivals when Sleep last returned
}

// Start begins to serve peers. If it fails, the backend has been released.
func (e *Engine) Start() (err error) {
	if e.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		e.backend.Release()
		return diag.System.Errorf("cannot create an eventfd: %w", err)
	}
	e.stopped = make(chan struct{})
	go e.run()
	return nil
}

// stopBackground makes the goroutine end. The caller holds the lock, and has released the backend.
func (e *Engine) stopBackground() {
	e.due.Store(0)          // takes the goroutine out of standby, whoever still polls
	e.state.Store(watching) // the one state in which nobody wakes it
	if e.stopped != nil {
		e.wake()
	}
}

func (e *Engine) joinBackground() {
	<-e.stopped
	unix.Close(e.wakeFD)
}

// Now is the clock of Schedule.
func (e *Engine) Now() time.Duration { return time.Since(e.started) }

// Schedule has the backend's RunTimers called at a time. The caller holds the lock.
func (e *Engine) Schedule(at time.Duration) {
	if int64(at) < e.due.Load() {
		e.due.Store(int64(at))
		e.wakeIfParked()
	}
}

// activity is what the PE's threads have done since the goroutine last looked.
type activity struct{ polled, issued bool }

// pause is what the goroutine waits for after a round of work.
type pause struct {
	fd    int
	limit time.Duration
}

func (e *Engine) run() {
	defer close(e.stopped)
	for {
		threads := activity{polled: e.polled.Swap(false) && e.sleepers.Load() == 0, issued: e.queued.Swap(false)}
		// A thread that keeps polling also flushes. If it has stopped, the next round finds out.
		if threads.polled && e.state.Load() == standby && e.Now() < time.Duration(e.due.Load()) {
			e.standBy()
			continue
		}
		next, running := e.serve(threads)
		if !running {
			return
		}
		if e.state.Load() == standby {
			e.standBy()
		} else {
			e.wait(next.fd, next.limit)
		}
	}
}

// serve does a round of work and says what to wait for.
func (e *Engine) serve(threads activity) (next pause, running bool) {
	e.Lock()
	defer e.Unlock()
	e.state.Store(watching)
	if len(e.dirty) > 0 && !threads.polled {
		e.pacing.leftToBackground()
	}
	e.drive()
	if !e.released && e.Now() >= time.Duration(e.due.Load()) {
		e.due.Store(int64(Never))
		e.backend.RunTimers()
		e.flush()
	}
	if e.released {
		return pause{}, false
	}
	if threads.polled {
		e.state.Store(standby)
		return pause{fd: -1}, true
	}
	fd, limit := e.backend.Arm()
	if e.failure != nil {
		e.release()
		return pause{}, false
	}
	if threads.issued {
		return pause{fd, min(limit, tick)}, true
	}
	e.state.Store(parked)
	untilTimer := time.Duration(e.due.Load()) - e.Now()
	return pause{fd, max(0, min(limit, untilTimer))}, true
}

// wait blocks until fd, which may be -1, is readable, the goroutine is woken or the time is up. An early return is harmless.
func (e *Engine) wait(fd int, limit time.Duration) {
	fds := [2]unix.PollFd{{Fd: int32(e.wakeFD), Events: unix.POLLIN}, {Fd: int32(fd), Events: unix.POLLIN}}
	timeout := unix.NsecToTimespec(int64(min(limit, time.Hour)))
	if _, err := unix.Ppoll(fds[:], &timeout, nil); err == nil && fds[0].Revents != 0 {
		_, _ = unix.Read(e.wakeFD, e.wakeups[:]) // it is readable, and nobody else reads it
	}
}

// standBy waits for a tick, and now and then has this goroutine and a polling thread pass through the scheduler.
// The runtime's monitor takes the processor from one that has not for 10 ms, and then wakes every 20 µs for a while,
// on the core of the thread that polls.
func (e *Engine) standBy() {
	e.ticks++
	if e.ticks%ticksPerTurn == 0 {
		e.turnDue.Store(true)
		runtime.Gosched()
	}
	e.wait(-1, tick)
}

func (e *Engine) wake() {
	one := uint64(1)
	unix.RawSyscallNoError(unix.SYS_WRITE, uintptr(e.wakeFD), uintptr(unsafe.Pointer(&one)), 8)
}

// wakeIfParked makes a parked goroutine look at what the threads are doing. The caller holds the lock.
func (e *Engine) wakeIfParked() {
	if e.state.Load() == parked {
		e.state.Store(watching)
		e.wake()
	}
}

// noteIssued makes sure that an operation makes progress even if no further call comes. The caller holds the lock.
func (e *Engine) noteIssued() {
	if !e.queued.Load() {
		e.queued.Store(true)
	}
	e.wakeIfParked()
}

// notePolled notes that a thread is driving the engine.
func (e *Engine) notePolled() {
	if !e.polled.Load() {
		e.polled.Store(true)
	}
}

// Sleep implements transport.Transport. It hands the network to the background goroutine. It returns at once if
// anything has arrived since the last Sleep, because that may have been after the caller looked at its condition.
func (e *Engine) Sleep(timeout time.Duration) {
	e.sleepers.Add(1)
	defer e.sleepers.Add(-1)
	if seen := e.arrivals.Load(); seen == e.noticed.Load() {
		e.Lock()
		e.polled.Store(false)
		if e.state.Load() == standby {
			e.wake()
		}
		e.Unlock()
		limit := unix.NsecToTimespec(int64(max(timeout, 0)))
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&e.arrivals)), futexWait, uintptr(seen),
			uintptr(unsafe.Pointer(&limit)), 0, 0) // every outcome means: look again
	}
	e.noticed.Store(e.arrivals.Load())
}

func (e *Engine) wakeSleepers() {
	e.arrivals.Add(1)
	if e.sleepers.Load() > 0 {
		unix.RawSyscallNoError(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&e.arrivals)), futexWake, math.MaxInt32)
	}
}
