package wait

import (
	"cmp"
	"context"
	"time"

	"goshmem/impl/diag"
)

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

// ForFlag is Poll for a condition that may never come, and that need not be noticed sooner than an interruption is.
func ForFlag(ctx context.Context, set func() bool) error {
	return forGoroutine.until(set, completion(ctx.Done()), func(time.Duration) error { return errorOf(ctx) })
}

var forGoroutine = backoff{polls: 1, napShare: 1, longestNap: longestNap}

// ForKernel is Poll for a word that a kernel writes in host memory. It naps for at most longest, and between naps it
// ends with any error that check returns.
func ForKernel(ctx context.Context, longest time.Duration, done func() bool, check func() error) error {
	how := backoff{polls: 1, spinFor: 10 * time.Microsecond, yieldFor: time.Millisecond, napShare: 32, longestNap: longest}
	return how.until(done, nil, func(time.Duration) error { return cmp.Or(errorOf(ctx), check()) })
}

// ForWork runs work on a goroutine, and returns nil when it has ended or else the first error from interrupt. The work
// then goes on in the background. The more PEs wait for the same, the less often each asks interrupt.
func ForWork(work func(), pes int, interrupt func(elapsed time.Duration) error) error {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		work()
	}()
	how := forGoroutine
	how.shortestNap = safetyNap(pes)
	return how.until(completion(ended).Progress, completion(ended), interrupt)
}

// ForChannel returns nil when a channel is closed, or else the first error from interrupt. It uses no processor meanwhile.
func ForChannel(ended <-chan struct{}, interrupt func(elapsed time.Duration) error) error {
	return forGoroutine.until(completion(ended).Progress, completion(ended), interrupt)
}

// ForSignals is ForChannel for a condition that may have changed whenever the channel holds a value.
func ForSignals(signals <-chan struct{}, done func() bool, interrupt func(elapsed time.Duration) error) error {
	return forGoroutine.until(done, completion(signals), interrupt)
}

// completion is a Source whose arrivals are its values, or its closing.
type completion <-chan struct{}

func (c completion) Progress() bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (c completion) Sleep(timeout time.Duration) {
	select {
	case <-c:
	case <-time.After(max(timeout, time.Millisecond)):
	}
}
