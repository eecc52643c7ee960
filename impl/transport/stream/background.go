package stream

import (
	"fmt"
	"math"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Never is a time that does not come.
	Never = time.Duration(math.MaxInt64)
	// tick bounds how long a small operation waits for company, and how soon a PE that stops polling is served.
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
	born    time.Time
	bell    int     // an eventfd that interrupts the goroutine's wait
	rings   [8]byte // where its count is read to
	stopped chan struct{}
	state   atomic.Int32
	due     atomic.Int64 // when the carrier wants to be tended
	polled  atomic.Bool  // by a thread, since the goroutine last looked
	queued  atomic.Bool  // something since the goroutine last looked

	ticks   uint
	turnDue atomic.Bool // see standBy

	sleepers atomic.Int32
	arrivals atomic.Uint32 // a futex
	noticed  atomic.Uint32 // arrivals when Sleep last returned
}

// Start begins to serve peers. If it fails, the carrier has been released.
func (e *Engine) Start() (err error) {
	if e.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		e.carrier.Release()
		return fmt.Errorf("cannot create an eventfd: %w", err)
	}
	e.stopped = make(chan struct{})
	go e.run()
	return nil
}

func (e *Engine) stop() {
	e.due.Store(0) // takes the goroutine out of standby, whoever still polls
	e.ring()
	<-e.stopped
	e.Lock()
	defer e.Unlock()
	e.state.Store(watching) // the one state in which nobody rings
	unix.Close(e.bell)
}

// Now is the clock of Schedule.
func (e *Engine) Now() time.Duration { return time.Since(e.born) }

// Schedule has the carrier tended at a time. The caller holds the lock.
func (e *Engine) Schedule(at time.Duration) {
	if int64(at) < e.due.Load() {
		e.due.Store(int64(at))
		e.rouse()
	}
}

func (e *Engine) run() {
	defer close(e.stopped)
	for {
		attended := e.polled.Swap(false) && e.sleepers.Load() == 0
		busy := e.queued.Swap(false)
		// A thread that keeps polling also flushes. If it has stopped, the next round finds out.
		if attended && e.state.Load() == standby && e.Now() < time.Duration(e.due.Load()) {
			e.standBy()
			continue
		}
		fd, limit, open := e.serve(attended, busy)
		if !open {
			return
		}
		if e.state.Load() == standby {
			e.standBy()
		} else {
			e.wait(fd, limit)
		}
	}
}

// serve does a round of work and says what to wait for.
func (e *Engine) serve(attended, busy bool) (fd int, limit time.Duration, open bool) {
	e.Lock()
	defer e.Unlock()
	if e.closed {
		return 0, 0, false
	}
	e.state.Store(watching)
	if len(e.dirty) > 0 && !attended {
		e.pacing.leftToBackground()
	}
	e.drive()
	if e.Now() >= time.Duration(e.due.Load()) {
		e.due.Store(int64(Never))
		e.carrier.Tend()
		e.flush()
	}
	if attended {
		e.state.Store(standby)
		return -1, 0, true
	}
	fd, limit = e.carrier.Arm()
	if busy {
		return fd, min(limit, tick), true
	}
	e.state.Store(parked)
	return fd, max(0, min(limit, time.Duration(e.due.Load())-e.Now())), true
}

// wait blocks until fd, which may be -1, is readable, the bell rings or the time is up. An early return is harmless.
func (e *Engine) wait(fd int, limit time.Duration) {
	fds := [2]unix.PollFd{{Fd: int32(e.bell), Events: unix.POLLIN}, {Fd: int32(fd), Events: unix.POLLIN}}
	timeout := unix.NsecToTimespec(int64(min(limit, time.Hour)))
	if _, err := unix.Ppoll(fds[:], &timeout, nil); err == nil && fds[0].Revents != 0 {
		_, _ = unix.Read(e.bell, e.rings[:]) // it is readable, and nobody else reads it
	}
}

// standBy waits for a tick, and now and then has this goroutine and a polling thread pass through the scheduler.
// The runtime's monitor takes the processor from one that has not for 10 ms, and then wakes every 20 µs for a while,
// on the core of the thread that polls.
func (e *Engine) standBy() {
	if e.ticks++; e.ticks%ticksPerTurn == 0 {
		e.turnDue.Store(true)
		runtime.Gosched()
	}
	e.wait(-1, tick)
}

func (e *Engine) ring() {
	one := uint64(1)
	unix.RawSyscallNoError(unix.SYS_WRITE, uintptr(e.bell), uintptr(unsafe.Pointer(&one)), 8)
}

// rouse makes a parked goroutine look at what the threads are doing. The caller holds the lock.
func (e *Engine) rouse() {
	if e.state.Load() == parked {
		e.state.Store(watching)
		e.ring()
	}
}

// issued makes sure that an operation makes progress even if no further call comes. The caller holds the lock.
func (e *Engine) issued() {
	if !e.queued.Load() {
		e.queued.Store(true)
	}
	e.rouse()
}

// attend notes that a thread is driving the engine.
func (e *Engine) attend() {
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
			e.ring()
		}
		e.Unlock()
		limit := unix.NsecToTimespec(int64(max(timeout, 0)))
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&e.arrivals)), futexWait, uintptr(seen),
			uintptr(unsafe.Pointer(&limit)), 0, 0) // every outcome means: look again
	}
	e.noticed.Store(e.arrivals.Load())
}

func (e *Engine) wakeSleepers() {
	if e.arrivals.Add(1); e.sleepers.Load() > 0 {
		unix.RawSyscallNoError(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&e.arrivals)), futexWake, math.MaxInt32)
	}
}
