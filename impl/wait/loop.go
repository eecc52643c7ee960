package wait

import (
	"context"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/system"
)

// backoff says how a wait spends its time: it spins, then yields, then sleeps in ever longer naps.
type backoff struct {
	polls             int           // of the condition between two readings of the clock, while it spins
	spinFor, yieldFor time.Duration // since the wait began, or since something last arrived
	napShare          time.Duration // a nap lasts this fraction of the wait so far, which bounds the delay that it adds
	longestNap        time.Duration
}

// source is where arrivals come from, which may end a wait.
type source interface {
	// Progress handles what has arrived, and reports whether anything had.
	Progress() bool
	// Sleep blocks until something arrives or the timeout passes.
	Sleep(timeout time.Duration)
}

// until is the one loop. It returns nil when done returns true, or the first error from interrupt, which it asks
// between its polls once it has stopped spinning. Arrivals may be nil.
func (b backoff) until(done func() bool, arrivals source, interrupt func(elapsed time.Duration) error) error {
	var (
		start       time.Time
		lastArrival time.Duration
	)
	for {
		for range b.polls {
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
		nap := min(elapsed/b.napShare, b.longestNap)
		switch idle := elapsed - lastArrival; {
		case arrivals != nil && arrivals.Progress():
			lastArrival = elapsed
		case idle < b.spinFor:
		case idle < b.yieldFor:
			b.polls = 1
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

// costly suits a condition that takes a call into a driver to test.
var costly = backoff{polls: 1, napShare: 4, longestNap: 2 * time.Millisecond}

// Poll is the wait of the library's own goroutines, which no report shows. It returns when done reports true or an
// error, or when the context ends. Then the error has the code diag.Timeout or diag.Cancelled, and wraps the context's.
func Poll(ctx context.Context, done func() (bool, error)) error {
	var failure error
	over := func() bool {
		var met bool
		met, failure = done()
		return met || failure != nil
	}
	if err := costly.until(over, nil, func(time.Duration) error { return errorOf(ctx) }); err != nil {
		return err
	}
	return failure
}

func errorOf(ctx context.Context) error {
	switch err := ctx.Err(); err { //nolint:errorlint // a context gives these very values
	case nil:
		return nil
	case context.DeadlineExceeded:
		return diag.Timeout.Errorf("%w", err)
	default:
		return diag.Cancelled.Errorf("%w", err)
	}
}
