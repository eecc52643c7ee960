package impl

import (
	"cmp"
	"context"
	"time"

	"goshmem/impl/agree"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/wait"
)

// This file is the end of a PE in a job that reports failures. There an exit with status 0 and Finalize are the same to the
// other PEs, which go on among themselves.

// depart cancels this PE's requests, completes its other operations, and tells the others that it will start no more. It
// waits for them only if they need its process.
func depart(pe *PE) error {
	cancelQueued(pe)
	pe.messages.Finish()
	closeMessages(pe)
	err := cmp.Or(pe.members.Err(), pe.members.Loss())
	if err == nil {
		err = cmp.Or(quietAll(pe), pe.workspace.Release(), pe.messages.Release())
	}
	if err == nil {
		pe.members.AnnounceExit(pe.monitor.ShowExit())
		if !canLeaveAlone(pe) {
			err = pe.members.Barrier()
		}
	}
	if err != nil {
		pe.members.Fail(err) // so that the release waits for nobody
	}
	return err
}

// canLeaveAlone reports whether the PEs do without each other's processes: they keep their mappings of a PE that has
// gone, can see that it has, and have no profile to write together. It is the same on all.
func canLeaveAlone(pe *PE) bool {
	return pe.router.Network() == nil && pe.job.SeesPeers() && pe.options.Settings.Profile == ""
}

// awaitDepartures follows depart where the PEs can leave alone, and returns when all have left. A barrier would fail at the
// first of them that has gone without it.
func awaitDepartures(pe *PE) error {
	limit := endLimit(pe)
	start := time.Now()
	next := 0
	return wait.Poll(context.Background(), func() (bool, error) {
		for next < pe.Size() && hasLeft(pe, next) {
			next++
		}
		if next == pe.Size() {
			return true, nil
		}
		if limit.Passed(time.Since(start)) {
			return false, diag.Timeout.Errorf("PE %d has neither finalized nor exited within %s. See what it is doing", next, limit.Name)
		}
		return false, cmp.Or(pe.members.Err(), pe.threads.cancelled())
	})
}

func hasLeft(pe *PE, rank int) bool {
	_, exited := pe.monitor.ReadExit(rank)
	return exited || !pe.job.IsPresent(rank)
}

// exitInGoodOrder is Linger for such a job. No error matters to a program that has succeeded.
func exitInGoodOrder(pe *PE) {
	_ = depart(pe)
	pe.strategy.stopRecording()
	pe.strategy.writeRecords()
	pe.Accelerator.standBy()
	_ = disconnect(pe)
	pe.members.Leave()
}

// standBy takes this PE's part in the agreements of the others' Accelerator.close. It leaves its own heaps to the process's
// exit, since the vendor's runtime may have ended already.
func (a *Accelerator) standBy() {
	for _, id := range []memory.Segment{memory.DeviceHost, memory.Device, memory.Selected} {
		if a.Heap(id) != nil && (id != memory.Selected || !a.anyPEKeeps()) {
			_ = agree.Outcome(a.pe.members, nil)
		}
	}
}

// findDepartures stands in for the coordinator's news once that has left. Only long waits, and requests that are tested for long, need it.
func findDepartures(pe *PE) {
	coordinator, left := pe.members.CoordinatorLeft()
	if !left {
		return
	}
	if !canLeaveAlone(pe) {
		pe.members.NoteLoss(diag.PEFailed.Errorf("PE %d has left the job before the others", coordinator))
		return
	}
	// Programs that test requests come here far more often than waits do.
	now := time.Now()
	if last := pe.departuresSought.Load(); last != nil && now.Sub(*last) < diag.Refresh/2 {
		return
	}
	pe.departuresSought.Store(&now)
	var lost []int
	for rank := range pe.Size() {
		if _, known := pe.members.Exits()[rank]; known || rank == pe.Rank() {
			continue
		}
		present := pe.job.IsPresent(rank) // first, since a PE shows its exit before it goes
		if rounds, exited := pe.monitor.ReadExit(rank); exited {
			pe.members.NoteExit(rank, rounds)
		} else if !present {
			lost = append(lost, rank)
		}
	}
	if lost != nil {
		pe.members.NoteLoss(diag.PEFailed.Errorf("the job has lost %s. Look for the cause there, then finalize and start a new job", diag.PEs(lost)))
	}
}
