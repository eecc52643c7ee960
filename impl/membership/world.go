// Package membership knows which PEs are in the job and whether it has lost one, and lets them talk without a transport.
package membership

import (
	"sync/atomic"
	"time"

	"goshmem/impl/bootstrap"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/diag"
	"goshmem/impl/wait"
)

// World is the PEs of a job, as one of them sees it. It is an agree.Peers.
type World struct {
	session     bootstrap.Session
	rank, size  int
	interrupted func() error
	failure     atomic.Pointer[error]
	limit       atomic.Pointer[Limit] // of one Exchange
	departures  departures
	epoch       *epoch // nil unless the job is elastic
}

// New makes the world of a session. Interrupted returns the error with which the calling thread's waits are to end, or nil.
func New(session bootstrap.Session, interrupted func() error) *World {
	w := &World{session: session, rank: session.Rank(), size: session.Size(), interrupted: interrupted}
	w.departures.world = w
	if news := session.Departures(); news != nil {
		news.Listen(&w.departures)
	}
	return w
}

// Rank is this PE's number.
func (w *World) Rank() int { return w.rank }

// Size is the number of PEs.
func (w *World) Size() int { return w.size }

// SetHandlers makes this PE answer the job's requests to exit or to report.
func (w *World) SetHandlers(handlers bootstrap.Handlers) { w.session.SetHandlers(&handlers) }

// Leave ends that. The session stays open.
func (w *World) Leave() { w.session.SetHandlers(nil) }

// Fail notes that the PEs can no longer count on each other. Only the first cause is kept. In an elastic job
// the other PEs hear of it.
func (w *World) Fail(cause error) {
	if w.failure.CompareAndSwap(nil, &cause) && w.epoch != nil {
		w.epoch.Revoke(cause, unreachablePeer(cause))
	}
}

// Err returns that cause, or nil.
func (w *World) Err() error {
	if cause := w.failure.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Limit is how long a PE waits for the others.
type Limit struct {
	Duration time.Duration // 0 means for ever
	Name     string        // with the value, such as "SHMEM_TIMEOUT=5 seconds"
}

// Passed reports whether a wait has lasted that long.
func (l Limit) Passed(elapsed time.Duration) bool { return l.Duration > 0 && elapsed >= l.Duration }

// Err is the error of such a wait.
func (l Limit) Err() error {
	return diag.Timeout.Errorf("the other PEs have not come within %s", l.Name)
}

// LimitWaits gives each later Exchange a time limit, for when some PEs may never come.
func (w *World) LimitWaits(limit Limit) { w.limit.Store(&limit) }

// Exchange is one round, in which all PEs call it together. One that is interrupted leaves the PEs out of step, so the
// world fails with it.
func (w *World) Exchange(mine control.Contribution) (control.Result, error) {
	if err := w.Err(); err != nil {
		return control.Result{}, err
	}
	if w.epoch != nil {
		return w.epoch.Exchange(mine, w.interruption)
	}
	var (
		result  control.Result
		failure error
	)
	if err := w.await(func() { result, failure = w.session.Exchange(mine) }); err != nil {
		return control.Result{}, err
	}
	return result, failure
}

// Allgather returns every PE's value by rank. Equal values share their memory.
func (w *World) Allgather(value []byte) ([][]byte, error) {
	result, err := w.Exchange(control.Contribution{Value: value})
	if err != nil {
		return nil, err
	}
	return result.Values.ByRank(w.size), nil
}

// await runs work that blocks in the session. After an error that may still be running.
func (w *World) await(work func()) error {
	err := wait.ForWork(work, w.size, w.interruption)
	if err != nil {
		w.Fail(err)
	}
	return err
}

func (w *World) interruption(elapsed time.Duration) error {
	if limit := w.limit.Load(); limit != nil && limit.Passed(elapsed) {
		return limit.Err()
	}
	if err := w.Err(); err != nil {
		return err
	}
	return w.interrupted()
}

// Barrier waits for the other PEs, with neither shared memory nor a network.
func (w *World) Barrier() error {
	_, err := w.Exchange(control.Contribution{})
	return err
}
