package membership

import (
	"encoding/json"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/diag"
)

// lossGrace is how long waits go on after the news of a lost PE. It may have died just after its last collective, which
// slower PEs have yet to finish.
const lossGrace = 100 * time.Millisecond

// departures is what a world knows of the PEs that have gone. It is a bootstrap.DepartureListener.
type departures struct {
	world             *World
	mu                sync.Mutex // for changes of exits
	exits             atomic.Pointer[diag.Exits]
	loss              atomic.Pointer[error]
	formerCoordinator atomic.Pointer[int]
}

func (d *departures) Exited(rank int, record []byte) {
	var rounds diag.Rounds
	_ = json.Unmarshal(record, &rounds) // they stay unknown
	d.world.NoteExit(rank, rounds)
}

func (d *departures) Lost(cause error) {
	if d.loss.CompareAndSwap(nil, &cause) {
		time.AfterFunc(lossGrace, func() { d.world.Fail(cause) })
	}
}

func (d *departures) CoordinatorLeft(rank int) { d.formerCoordinator.Store(&rank) }

// ReportsFailures reports whether the PEs outlive each other. Otherwise one that dies ends the job.
func (w *World) ReportsFailures() bool { return w.session.Departures() != nil }

// AnnounceExit tells the others that this PE's program has ended in good order, after these rounds.
func (w *World) AnnounceExit(rounds diag.Rounds) {
	record, _ := json.Marshal(rounds) // a map of numbers has no way to fail
	w.session.Departures().AnnounceExit(record)
}

// NoteExit records another PE's AnnounceExit.
func (w *World) NoteExit(rank int, rounds diag.Rounds) {
	d := &w.departures
	d.mu.Lock()
	defer d.mu.Unlock()
	if rank == w.Rank() {
		return
	}
	exits := diag.Exits{rank: rounds}
	maps.Copy(exits, w.Exits())
	d.exits.Store(&exits)
}

// Exits returns the other PEs that have announced their exit. The map never changes.
func (w *World) Exits() diag.Exits {
	if exits := w.departures.exits.Load(); exits != nil {
		return *exits
	}
	return nil
}

// NoteLoss makes the world fail in a moment, since a PE has died or has left after a failure.
func (w *World) NoteLoss(cause error) { w.departures.Lost(cause) }

// Loss returns the first cause that NoteLoss or the session has given, or nil. Err has it a moment later.
func (w *World) Loss() error {
	if cause := w.departures.loss.Load(); cause != nil {
		return *cause
	}
	return nil
}

// CoordinatorLeft reports whether the session's news has ended with the exit of a PE, and which that is.
func (w *World) CoordinatorLeft() (rank int, left bool) {
	if former := w.departures.formerCoordinator.Load(); former != nil {
		return *former, true
	}
	return diag.NoPE, false
}
