package wait

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/diag"
)

const (
	shortestSweepPause = 100 * time.Microsecond
	sweepShare         = 50 // a pause lasts this many times as long as the sweep before it, or longer
	revocationPause    = 500 * time.Millisecond
)

// Parking holds waits that may be many, may last for the rest of the job, and are not urgent. Their goroutines sleep, and
// one polls for all. They have no time limit, and no status shows them.
type Parking struct {
	mu        sync.Mutex
	waits     map[*parked]bool
	changed   time.Time     // when a wait last began or ended
	swept     chan struct{} // closed when the polling goroutine ends; nil if there is none
	emptied   chan struct{} // ends its pause
	inquiring atomic.Bool
}

type parked struct {
	diag.Wait
	done    func() bool
	outcome chan error
}

// Until is a Waiter's Until for such a wait. The context ends it with its cause, and so does an error from failure.
func (p *Parking) Until(ctx context.Context, w *Waiter, failure func() error, done func() bool, wait diag.Wait) error {
	entry := &parked{Wait: wait, done: done, outcome: make(chan error, 1)}
	p.mu.Lock()
	if p.swept == nil {
		p.waits, p.swept, p.emptied = map[*parked]bool{}, make(chan struct{}), make(chan struct{}, 1)
		go p.poll(w, failure, p.swept, p.emptied)
	}
	p.waits[entry], p.changed = true, time.Now()
	p.mu.Unlock()
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.end(entry, context.Cause(ctx))
	})()
	return <-entry.outcome
}

// Settle follows the end of all waits, and returns when nothing polls any more.
func (p *Parking) Settle() {
	p.mu.Lock()
	swept := p.swept
	p.mu.Unlock()
	if swept != nil {
		<-swept
	}
}

// end ends a wait whose condition holds, or else with err unless that is nil. The caller holds the lock.
func (p *Parking) end(entry *parked, err error) {
	switch {
	case !p.waits[entry]:
		return
	case entry.done():
		err = nil
	case err == nil:
		return
	}
	delete(p.waits, entry)
	p.changed = time.Now()
	entry.outcome <- err
	if len(p.waits) == 0 && len(p.emptied) == 0 {
		p.emptied <- struct{}{}
	}
}

func (p *Parking) poll(w *Waiter, failure func() error, swept, emptied chan struct{}) {
	defer close(swept)
	lastInquiry := time.Now()
	for {
		w.Progress()
		pause, empty := p.sweep(failure(), w.Monitor.ExitCheck())
		if empty {
			return
		}
		// A stopped PE does not answer, which must hold up nothing else.
		if time.Since(lastInquiry) > revocationPause && !p.inquiring.Swap(true) {
			lastInquiry = time.Now()
			go p.inquire(w.Monitor.RevocationCheck())
		}
		select {
		case <-time.After(pause):
		case <-emptied:
		}
	}
}

// sweep looks at every wait once. If none is left, it notes that the polling ends.
func (p *Parking) sweep(failure error, check func(diag.Wait) error) (pause time.Duration, empty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	start := time.Now()
	for entry := range p.waits {
		if failure != nil {
			p.end(entry, failure)
		} else {
			p.end(entry, check(entry.Wait))
		}
	}
	if len(p.waits) == 0 {
		p.swept = nil
		return 0, true
	}
	pause = min(max(time.Since(p.changed)/4, shortestSweepPause), longestNap)
	return max(pause, min(sweepShare*time.Since(start), diag.Refresh)), false
}

func (p *Parking) inquire(check func(diag.Wait) error) {
	defer p.inquiring.Store(false)
	p.mu.Lock()
	entries := slices.Collect(maps.Keys(p.waits))
	p.mu.Unlock()
	for _, entry := range entries {
		if err := check(entry.Wait); err != nil {
			p.mu.Lock()
			p.end(entry, err)
			p.mu.Unlock()
		}
	}
}
