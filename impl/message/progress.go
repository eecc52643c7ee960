package message

import (
	"slices"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/system"
)

// step does a little of everything that can be done, and reports whether there was anything. The caller holds the lock.
func (s *Service) step() (moved bool) {
	if s.broken != nil {
		return false
	}
	s.linkNewPeers()
	if s.gated.first != nil {
		moved = s.testGates()
	}
	// The links take turns at coming first, for the receives from any source and for the spare pieces.
	if s.turn++; s.turn >= len(s.polled) {
		s.turn = 0
	}
	for _, l := range s.polled[s.turn:] {
		moved = l.step() || moved
	}
	for _, l := range s.polled[:s.turn] {
		moved = l.step() || moved
	}
	return moved
}

// testGates starts the requests whose gates have opened. Each test is a call into a driver, so they get a fifth of the time at most.
func (s *Service) testGates() (opened bool) {
	start := time.Now()
	if start.Before(s.gatesDue) {
		return false
	}
	for r := range s.gated.all {
		open, err := r.gate()
		if err != nil {
			r.abort(err)
		} else if open {
			r.passGate()
		}
		opened = opened || open || err != nil
	}
	if !opened {
		s.gatesDue = start.Add(min(5*time.Since(start), time.Millisecond))
	}
	return opened
}

// driver is a Service as the wait.Source of a thread.
type driver Service

func (d *driver) Progress() bool {
	s := (*Service)(d)
	arrived := s.router.Waiter.Progress()
	if s.mu.Contended() || !s.mu.TryLock() {
		system.Yield() // the holder may be waiting for this core
		return arrived
	}
	defer s.unlock()
	s.called = true
	return s.step() || arrived
}

func (d *driver) Sleep(timeout time.Duration) {
	s := (*Service)(d)
	if s.remote {
		s.router.Network().Sleep(timeout)
	} else {
		s.sleep(timeout)
	}
}

// sleep returns early if a peer or another thread has done anything for this PE.
func (s *Service) sleep(timeout time.Duration) {
	armed := s.bell.arm()
	if !s.look().moved {
		s.bell.sleep(armed, timeout)
	}
}

// drive is the wait of a program's thread.
func (s *Service) drive(done func() bool, describe func() diag.Wait) error {
	s.waiters.Add(1)
	defer s.waiters.Add(-1)
	return s.router.Waiter.Driving((*driver)(s), done, describe)
}

// How the goroutine spends its time.
const (
	spinFor    = 30 * time.Microsecond  // after a step, since the peer's next one takes about as long
	networkFor = 2 * time.Millisecond   // after a step, for which it drives the network too
	standby    = 500 * time.Microsecond // between looks while threads come anyway; a bell would only slow their peers
	lingerFor  = 10 * time.Millisecond  // without a request, since starting anew costs the next call microseconds

	// Nothing rings for a gate or a read over the network, or when the world fails.
	shortestPoll, longestPoll = 50 * time.Microsecond, 2 * time.Millisecond
	longestSleep              = 50 * time.Millisecond
)

// findings is what a step has found.
type findings struct {
	moved, called, needed bool
	silent                bool // work may come without the bell
}

func (s *Service) look() (f findings) {
	s.mu.Lock()
	defer s.unlock()
	f.moved = s.step()
	f.called, s.called = s.called, false
	f.needed = s.needsGoroutine()
	f.silent = s.gated.first != nil || s.remote && slices.ContainsFunc(s.polled, func(l *link) bool { return l.remoteRead != nil })
	return f
}

// serve is the goroutine that drives the protocol while no thread does.
func (s *Service) serve(served chan struct{}) {
	defer close(served)
	defer s.contain()
	lastStep, lastEvent, lastNeed := time.Now(), time.Now(), time.Now()
	for {
		if s.waiters.Load() > 0 && s.failure() == nil {
			system.Nap(standby)
			continue
		}
		for s.mu.Contended() {
			system.Yield()
		}
		found := s.look()
		now := time.Now()
		if found.moved {
			lastStep = now
		}
		if found.moved || found.called {
			lastEvent = now
		}
		if found.needed || found.called {
			lastNeed = now
		}
		if s.retire(now.Sub(lastNeed) > lingerFor) {
			return
		}
		if found.needed && now.Sub(lastStep) < spinFor {
			s.router.Waiter.Progress()
		} else {
			s.pause(found, now.Sub(lastEvent))
		}
	}
}

// retire reports whether the goroutine is to end, and then notes that it has.
func (s *Service) retire(idle bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.failure(); err != nil {
		s.shutDown(err)
	}
	if s.broken == nil && (!idle || s.needsGoroutine()) {
		return false
	}
	s.served = nil
	return true
}

// pause is the goroutine's wait after a step. It never yields: a thread that computes would keep the core for milliseconds.
func (s *Service) pause(found findings, idle time.Duration) {
	switch {
	case !found.needed || found.called:
		system.Nap(standby)
	case s.remote && idle < networkFor:
		s.router.Network().Sleep(4 * shortestPoll)
	case found.silent:
		s.sleep(min(max(idle/16, shortestPoll), longestPoll))
	default:
		s.sleep(longestSleep)
	}
}

// contain turns a fault of the library into the requests' error, since no caller watches the goroutine.
func (s *Service) contain() {
	if fault := recover(); fault != nil {
		s.mu.Lock()
		defer s.unlock()
		s.shutDown(diag.System.Errorf("internal error: %v. Please report it", fault))
		s.served = nil
	}
}
