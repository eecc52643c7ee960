package wait

import (
	"time"

	"goshmem/impl/system"
)

// backoff says how a wait spends its time: it spins, then yields, then sleeps in ever longer naps.
type backoff struct {
	polls                   int           // of the condition between two readings of the clock, while it spins
	spinFor, yieldFor       time.Duration // since the wait began, or since something last arrived
	napShare                time.Duration // a nap lasts this fraction of the wait so far, which bounds the delay that it adds
	shortestNap, longestNap time.Duration
}

// longestNap bounds how long an interruption goes unnoticed.
const longestNap = 16 * time.Millisecond

// Source is where arrivals come from, which may end a wait.
type Source interface {
	// Progress handles what has arrived, and reports whether anything had.
	Progress() bool
	// Sleep blocks until something arrives or the timeout passes.
	Sleep(timeout time.Duration)
}

// until is the one loop. It returns nil when done returns true, or the first error from interrupt, which it asks
// between its polls once it has stopped spinning. Arrivals may be nil.
func (b *backoff) until(done func() bool, arrivals Source, interrupt func(elapsed time.Duration) error) error {
	var (
		start       time.Time
		lastArrival time.Duration
		polls       = b.polls
	)
	for {
		for range polls {
			if done() {
				return nil
			}
		}
		if start.IsZero() {
			start = time.Now()
		}
		elapsed := time.Since(start)
		if elapsed >= b.yieldFor {
			if err := interrupt(elapsed); err != nil {
				return err
			}
		}
		// Naps do not start over when something arrives: that ends a nap anyway, and the monitors' inquiries would
		// keep the naps short.
		nap := max(min(elapsed/b.napShare, b.longestNap), b.shortestNap)
		switch idle := elapsed - lastArrival; {
		case arrivals != nil && arrivals.Progress():
			lastArrival = elapsed
		case idle < b.spinFor:
		case idle < b.yieldFor:
			polls = 1
			system.Yield()
		case arrivals == nil:
			system.Nap(nap)
		default:
			before := time.Now()
			arrivals.Sleep(nap)
			if time.Since(before) < nap {
				lastArrival = time.Since(start)
			}
		}
	}
}
