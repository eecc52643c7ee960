package stream

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/system"
)

const (
	// Never is a time that does not come.
	Never = time.Duration(math.MaxInt64)
	// tick bounds how long a small operation waits for others to share its packet, and how soon a PE that stops polling is served.
	tick = time.Millisecond
	// pollGap is the most that lies between two polls of a waiting thread, with the background goroutine's waking in it.
	pollGap = 100 * time.Microsecond
	// An arrival that no thread has polled for in lateAfter may have held up a program that spins on its own memory. For exactFor,
	// the network then changes hands at the start and end of every wait, which costs two system calls.
	lateAfter, exactFor = 300 * time.Microsecond, 50 * time.Millisecond
)

// What the background goroutine is waiting for.
const (
	watching int32 = iota // the network, for a tick at most, because operations are being issued
	standby               // a tick, after which a thread may have stopped polling
	parked                // the network, for as long as it takes
)

// background serves a PE whose threads compute or sleep, and runs the timers.
type background struct {
	started  time.Time
	wakeFD   int     // an eventfd that interrupts the goroutine's wait
	wakeups  [8]byte // where its count is read to
	stopped  chan struct{}
	state    atomic.Int32
	due      atomic.Int64 // when the backend has a timer to run
	lastPoll atomic.Int64 // by a thread
	queued   atomic.Bool  // something since the goroutine last looked

	watchers   watchers
	exactUntil time.Duration // the lock guards it
	handedOver atomic.Bool   // to a thread, until its StopPolling

	sleepers atomic.Int32
	arrivals atomic.Uint32     // a futex
	noticed  [16]atomic.Uint32 // arrivals when Sleep last returned, by thread, so that one does not hide news from another
}

// Start begins to serve peers. If it fails, the backend has been released.
func (e *Engine) Start() (err error) {
	if e.wakeFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		e.backend.Release()
		return diag.System.Errorf("cannot create an eventfd: %w", err)
	}
	epoll, err := e.watchers.add()
	if err == nil {
		if err = control(epoll, unix.EPOLL_CTL_ADD, e.wakeFD, unix.EPOLLIN); err != nil {
			unix.Close(epoll)
		}
	}
	if err != nil {
		unix.Close(e.wakeFD)
		e.backend.Release()
		return diag.System.Errorf("cannot create an epoll instance: %w", err)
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

func (e *Engine) run() {
	defer close(e.stopped)
	defer e.stopWatchers()
	epoll := e.watchers.epolls[0]
	for limit, running := time.Duration(0), true; running; {
		woken, fired := e.awaitEvents(epoll, limit)
		if woken {
			_, _ = unix.Read(e.wakeFD, e.wakeups[:]) // it is readable, and nobody else reads it
		}
		if fired {
			e.serveOrDelegate(0)
		}
		limit = tick
		switch {
		case e.Now() >= time.Duration(e.due.Load()):
			e.Lock()
		case e.state.Load() == standby && e.threadPolled(pollGap): // that thread also flushes
			continue
		case !e.tryLock():
			continue
		}
		limit, running = e.serve(!fired)
		e.Unlock()
	}
}

// serve does a round of work and says how long to wait. The caller holds the lock.
func (e *Engine) serve(looks bool) (limit time.Duration, running bool) {
	issued := e.queued.Swap(false)
	stoodBy := e.state.Swap(watching) == standby && e.watchers.armed == nobody
	unattended := !e.threadPolled(lateAfter)
	if unattended {
		e.handedOver.Store(false)
		if len(e.dirty) > 0 {
			e.pacing.leftToBackground()
		}
	}
	if looks && e.drive() && stoodBy && unattended && e.sleepers.Load() == 0 {
		e.exactUntil = e.Now() + exactFor
	}
	if !e.released && e.Now() >= time.Duration(e.due.Load()) {
		e.due.Store(int64(Never))
		e.backend.RunTimers()
		e.flush()
	}
	if e.released {
		return 0, false
	}
	limit = Never
	if e.leavesToThreads() {
		e.watchers.disarm()
	} else {
		limit = e.armWatcher()
	}
	switch {
	case e.failure != nil:
		e.release()
		return 0, false
	case limit > 0 && e.threadPolled(tick):
		e.state.Store(standby)
		return tick, true
	case issued || e.watchers.armed == nobody:
		return min(limit, tick), true
	}
	e.state.Store(parked)
	return max(0, min(limit, time.Duration(e.due.Load())-e.Now())), true
}

// threadPolled reports whether one has within some time, and none sleeps.
func (e *Engine) threadPolled(within time.Duration) bool {
	return e.Now()-time.Duration(e.lastPoll.Load()) < within && e.sleepers.Load() == 0
}

// leavesToThreads reports whether no watcher is wanted, since waking for each arrival would only take a polling thread's core.
func (e *Engine) leavesToThreads() bool {
	if e.Now() < e.exactUntil {
		return e.handedOver.Load() && e.sleepers.Load() == 0
	}
	return e.threadPolled(tick)
}

// armWatcher returns how long one may rely on it. The caller holds the lock.
func (e *Engine) armWatcher() time.Duration {
	descriptor, limit := e.backend.Arm()
	if descriptor < 0 && limit == 0 && !e.exchange() && !e.released { // the backend first wants a poll that finds nothing
		descriptor, limit = e.backend.Arm()
	}
	if descriptor >= 0 {
		if err := e.watchers.arm(descriptor); err != nil {
			e.Fail("cannot wait for the network: %w. The program must not close descriptors that it did not open", err)
			return 0
		}
	}
	return limit
}

// takeOver disarms the watcher for a thread that polls, if the network changes hands exactly. The caller holds the lock.
func (e *Engine) takeOver(now time.Duration) {
	if now < e.exactUntil && !e.handedOver.Load() && !e.released {
		e.handedOver.Store(true)
		e.watchers.disarm()
		e.wakeIfParked()
	}
}

// StopPolling implements transport.Transport.
func (e *Engine) StopPolling() {
	if !e.handedOver.Load() {
		return
	}
	e.Lock()
	defer e.Unlock()
	if e.handedOver.Swap(false) && !e.released && e.armWatcher() != Never {
		e.wakeIfParked()
	}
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

// notePolled notes that a thread is driving the engine, and returns the time.
func (e *Engine) notePolled() time.Duration {
	now := e.Now()
	e.lastPoll.Store(int64(now))
	return now
}

// Sleep implements transport.Transport. It hands the network to the background goroutine. It returns at once if
// anything has arrived since the thread's last Sleep, because that may have been after the caller looked at its condition.
func (e *Engine) Sleep(timeout time.Duration) {
	e.sleepers.Add(1)
	defer e.sleepers.Add(-1)
	noticed := &e.noticed[unix.Gettid()%len(e.noticed)]
	if seen := e.arrivals.Load(); seen == noticed.Load() {
		e.Lock()
		e.lastPoll.Store(int64(-tick))
		standsBy := e.state.Load() == standby
		e.Unlock()
		if standsBy { // only now, since the goroutine may run at once and does not wait for the lock
			e.wake()
		}
		system.SleepWhile(&e.arrivals, seen, max(timeout, 0))
	}
	noticed.Store(e.arrivals.Load())
}

func (e *Engine) wakeSleepers() {
	e.arrivals.Add(1)
	if e.sleepers.Load() > 0 {
		system.WakeAll(&e.arrivals)
	}
}
