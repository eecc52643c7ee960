package startup

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"goshmem/impl/wait"
)

// Successor is Start for the next world of an elastic job. The new job has this one's heap, and a control area of its own,
// so that no flag of the old world can be taken for one of the new. This job stays whole until the new one calls Replace.
func (j *Job) Successor(options Options, failure error) (*Job, error) {
	next := &Job{File: j.File, Kept: j.Kept, options: options, predecessor: j}
	return next.startOrClose(failure)
}

// Replace releases what only the predecessor has used, such as the memory of the PEs that have gone.
func (j *Job) Replace() {
	j.predecessor.closeExcept(j)
	j.predecessor = nil
}

// Fence returns once some PEs that the job has given up can no longer write to this one's memory. Their launcher has usually
// seen them end. If it was lost with them, as one that is stopped is, they may still run on this machine, and are killed.
func (j *Job) Fence(lost []int) error {
	for _, rank := range lost {
		peer := j.onMachine.of(rank)
		if j.onMachine[rank] == nil || peer.process == j.own.process || !peer.areHeld() { // which also proves that the id is still its own
			continue
		}
		_ = unix.Kill(peer.process, unix.SIGKILL) // it may have ended just now
		ctx, cancel := context.WithTimeout(context.Background(), j.options.Settings.PeerLimit())
		err := wait.Poll(ctx, func() (bool, error) { return !peer.areHeld(), nil })
		cancel()
		if err != nil {
			return fmt.Errorf("the former PE %d was given up, but its process %d still maps this PE's memory and does not end", rank, peer.process)
		}
	}
	return nil
}
