package impl

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/membership"
	"goshmem/impl/wait"
)

func (o core) Finalize(call diag.Call) error {
	if o.pe.members.ReportsFailures() {
		limit := endLimit(o.pe)
		o.pe.members.LimitWaits(limit)
		if limit.Duration > 0 { // also for the transfers to a PE that does not answer
			defer time.AfterFunc(limit.Duration, func() { o.pe.members.Fail(limit.Err()) }).Stop()
		}
		return depart(o.pe)
	}
	err := lastRound(o.pe, &collective.Call{Call: call, Kind: collective.Finalize})
	o.pe.steps.endedTogether = err == nil
	return err
}

// endLimit bounds the waits of a PE's end, as those of any other call on the world team.
func endLimit(pe *PE) membership.Limit {
	if limit := pe.world.group.Timeout(); limit > 0 {
		return membership.Limit{Duration: limit, Name: fmt.Sprintf("the team's time-out of %g seconds", limit.Seconds())}
	}
	limit := pe.options.Settings.Timeout
	return membership.Limit{Duration: limit, Name: fmt.Sprintf("SHMEM_TIMEOUT=%g seconds", limit.Seconds())}
}

// EndOperations is Finalize, and leaves no request running. With together it comes after the world team's requests and waits
// for the other PEs even in a job that reports failures.
func (pe *PE) EndOperations(call diag.Call, together bool) error {
	waits := together && pe.members.ReportsFailures()
	var interrupted error
	if waits {
		interrupted = pe.world.AwaitRequests(call)
	}
	if interrupted != nil {
		pe.members.Fail(interrupted) // so that the departure waits for nobody
	}
	err := pe.Finalize(call)
	if diag.LeavesTeamWorking(err) {
		return err
	}
	cancelQueued(pe)
	closeMessages(pe)
	if err == nil && waits && canLeaveAlone(pe) {
		return awaitDepartures(pe)
	}
	return err
}

// lastRound completes all operations, and waits for the other PEs to do so, before something that they use is released.
func lastRound(pe *PE, round *collective.Call) error {
	if err := quietAll(pe); err != nil {
		pe.members.Fail(err) // so that the release does not wait for those operations again
		return pe.world.group.Revoke(round.Call, err)
	}
	return pe.world.group.Run(round)
}

// Close follows Finalize and releases everything, on all PEs together or, if they do not come, alone. The session stays open.
func (pe *PE) Close(call diag.Call) error {
	if pe.world.group.Revoked() != nil {
		pe.members.LimitWaits(endLimit(pe))
	}
	cancelQueued(pe)
	evicted := evictThreads(pe, call)
	closeMessages(pe)
	pe.strategy.stopRecording()
	pe.strategy.writeRecords()
	pe.job.File.StopCollapsing()
	announceEnd(pe)
	err := cmp.Or(evicted, pe.Accelerator.close(), disconnect(pe))
	pe.debug("%v", pe.options.Session.Traffic())
	pe.members.Finish(pe.steps.finish())
	pe.members.Leave()
	if evicted == nil { // else those threads may still be on their way out
		pe.job.Close()
	}
	return err
}

// evictThreads ends the waits of threads that are still in the library, and returns an error if there were any.
func evictThreads(pe *PE, call diag.Call) error {
	routine := pe.monitor.Waiting()
	if routine == "" {
		return nil
	}
	err := diag.Argument.Errorf("another thread is still in %s. Let the other threads leave the library first", routine)
	pe.options.Process.Failed(call, err)
	defer pe.threads.interruptAll(diag.Cancelled.Errorf("another thread has called %s. Let this call end first", call.Routine()))()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = wait.Poll(ctx, func() (bool, error) { return pe.monitor.Waiting() == "", nil }) // their memory stays either way
	return err
}

// Linger is for a process that exits without Finalize. It returns nil when all PEs have come to do the same, and an
// error if one waits for this PE instead.
func (pe *PE) Linger() error {
	cancelQueued(pe)
	pe.messages.Finish()
	if pe.members.ReportsFailures() {
		exitInGoodOrder(pe)
		return nil
	}
	together, err := awaitExits(pe)
	switch {
	case err == nil:
		pe.strategy.writeRecords()
		_ = disconnect(pe) // a PE that has gone is the launcher's to report
	case !pe.members.IsElastic():
		return err
	case pe.members.Err() == nil: // the others wait for this PE, and go on as after its death
		return nil
	}
	pe.steps.endedTogether = together
	pe.members.Finish(pe.steps.finish())
	pe.members.Leave()
	return nil
}

// awaitExits reports whether all PEs have come to exit, or else some have gone.
func awaitExits(pe *PE) (together bool, err error) {
	if err := cmp.Or(quietAll(pe), pe.workspace.Release()); err != nil {
		return false, err
	}
	pe.strategy.stopRecording()
	var passed atomic.Bool
	err = pe.monitor.Linger(func() { passed.Store(pe.members.Barrier() == nil) })
	return passed.Load(), err
}

func quietAll(pe *PE) error {
	for context := range pe.contexts.all {
		if err := context.route.Quiet(nil); err != nil {
			return err
		}
	}
	return nil
}

// releaseContexts makes every context give up its channel and queues.
func releaseContexts(pe *PE) (err error) {
	for context := range pe.contexts.all {
		err = cmp.Or(err, context.route.Release())
	}
	return cmp.Or(err, pe.workspace.Release(), pe.messages.Release(), pe.service.Release())
}

// stopOperations ends those that go on in the background.
func stopOperations(pe *PE) {
	defer pe.threads.interruptAll(ErrCancelled)()
	pe.locks.Close()
	pe.messages.Close()
}

func disconnect(pe *PE) error {
	stopOperations(pe)
	pe.monitor.Close()
	err := releaseContexts(pe)
	if network := pe.router.Network(); network != nil {
		err = cmp.Or(err, network.Close(pe.members.Barrier))
		pe.router.Waiter.Drive(nil)
	} else if len(pe.job.Deferred()) > 0 { // then all PEs have some, and a slower one may yet have to open this one's memory
		err = cmp.Or(err, pe.members.Barrier())
	}
	return err
}
