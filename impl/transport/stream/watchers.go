package stream

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// On a core that the program keeps busy, Linux runs a waking thread at once only if the program has made up for that thread's
	// last turn, and otherwise at the next clock tick, milliseconds later. So there several threads take turns.
	watchersOnOneCore = 3
	// turnsAlone is how often the first watcher serves a busy PE before the others are worth starting.
	turnsAlone = 32

	nobody = -1
)

// watchers are the goroutines that wait for the network, each on an epoll instance of its own. One at a time is armed, which
// takes no waking. The first is the background goroutine. The engine's lock guards them.
type watchers struct {
	epolls     []int
	registered int // how many of them know the backend's descriptor
	descriptor int // the backend's
	armed      int // or nobody
	last       int // to be armed
	turns      int
	unserved   atomic.Uint32 // a bit for each that the network has woken, and so disarmed; it needs no lock
	running    sync.WaitGroup
}

func (w *watchers) add() (epoll int, err error) {
	if epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err == nil {
		w.epolls = append(w.epolls, epoll)
	}
	return epoll, err
}

// arm makes the next watcher wake when the descriptor is readable, unless one is armed.
func (w *watchers) arm(descriptor int) error {
	if w.armed != nobody {
		return nil
	}
	next, operation := (w.last+1)%len(w.epolls), unix.EPOLL_CTL_MOD
	if w.registered < len(w.epolls) {
		next, operation = w.registered, unix.EPOLL_CTL_ADD
		w.registered++
	}
	w.descriptor, w.armed, w.last = descriptor, next, next
	return control(w.epolls[next], operation, descriptor, unix.EPOLLIN|unix.EPOLLONESHOT)
}

func (w *watchers) disarm() {
	if w.armed != nobody {
		_ = control(w.epolls[w.armed], unix.EPOLL_CTL_MOD, w.descriptor, unix.EPOLLONESHOT) // it would only wake in vain
		w.armed = nobody
	}
}

func control(epoll, operation, descriptor int, events uint32) error {
	return unix.EpollCtl(epoll, operation, descriptor, &unix.EpollEvent{Events: events, Fd: int32(descriptor)})
}

// awaitEvents reports whether the engine's eventfd and whether the network has ended the wait. An early return is harmless. A
// descriptor that the program has closed counts as the eventfd.
func (e *Engine) awaitEvents(epoll int, limit time.Duration) (woken, fired bool) {
	var events [2]unix.EpollEvent
	milliseconds := (min(limit, time.Hour) + time.Millisecond - 1).Milliseconds()
	count, err := unix.EpollWait(epoll, events[:], int(milliseconds))
	woken = err != nil && !errors.Is(err, unix.EINTR)
	for _, event := range events[:max(count, 0)] {
		isWake := int(event.Fd) == e.wakeFD
		woken, fired = woken || isWake, fired || !isWake
	}
	return woken, fired
}

// noteTurn counts an arrival that a watcher has served while the program ran.
func (e *Engine) noteTurn() {
	e.watchers.turns++
	if e.watchers.turns != turnsAlone || runtime.NumCPU() > 1 || e.released {
		return
	}
	for watcher := 1; watcher < watchersOnOneCore; watcher++ {
		epoll, err := e.watchers.add()
		if err != nil {
			return // fewer do as well, only later
		}
		e.watchers.running.Go(func() { e.watch(watcher, epoll) })
	}
}

func (e *Engine) watch(watcher, epoll int) {
	for {
		woken, fired := e.awaitEvents(epoll, Never)
		if woken {
			return
		}
		if fired {
			e.serveOrDelegate(watcher)
		}
	}
}

// serveOrDelegate leaves a watcher's work to the lock's holder, if there is one. The watcher may have taken that thread's core, and
// if it gave the core back to wait, it would not get it again for milliseconds.
func (e *Engine) serveOrDelegate(watcher int) {
	e.watchers.unserved.Or(1 << watcher)
	e.serveForWatchers()
}

func (e *Engine) serveForWatchers() {
	w := &e.watchers
	for w.unserved.Load() != 0 && e.tryLock() {
		if fired := w.unserved.Swap(0); w.armed != nobody && fired>>w.armed&1 != 0 {
			w.armed = nobody
		}
		if len(e.dirty) > 0 && !e.threadPolled(lateAfter) {
			e.pacing.leftToBackground()
		}
		if e.drive() && e.sleepers.Load() == 0 && !e.threadPolled(pollGap) {
			e.noteTurn()
		}
		if !e.released && (e.leavesToThreads() || e.armWatcher() != Never) {
			e.wakeIfParked()
		}
		e.mu.Unlock()
	}
}

// stopWatchers follows the backend's release, on the background goroutine.
func (e *Engine) stopWatchers() {
	e.wake()
	for _, epoll := range e.watchers.epolls[1:] {
		_ = control(epoll, unix.EPOLL_CTL_ADD, e.wakeFD, unix.EPOLLIN) // it fails only without memory
	}
	e.watchers.running.Wait()
	for _, epoll := range e.watchers.epolls {
		unix.Close(epoll)
	}
}
