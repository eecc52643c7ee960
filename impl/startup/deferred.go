package startup

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport/shm"
)

// deferredMappings are those of the neighbours that a PE maps when it first needs them. Their addresses are reserved at the
// start, so that a job which does not fit fails there.
type deferredMappings struct {
	ranks     []int
	addresses []byte
	lender    *shm.Lender // nil if the process has no room for its sockets
	spare     spareDescriptor
}

// mayDefer is false where PEs outlive each other, since they go on reading the memory of one that has gone.
func (j *Job) mayDefer() bool {
	return !j.options.World.IsElastic() && !j.options.World.ReportsFailures()
}

// Deferred lists the neighbours for which MapDeferred has to be called before their Bases are used.
func (j *Job) Deferred() []int { return j.deferred.ranks }

func (j *Job) memorySize() uint64 { return j.ControlSize + j.HeapSize + j.Margins }

func (j *Job) deferMappings(ranks []int) error {
	var globalsSize uint64
	if j.SharedGlobals {
		globalsSize = memory.AlignUp(j.GlobalsSize, uint64(unix.Getpagesize()))
	}
	overflow, size := bits.Mul64(uint64(len(ranks)), j.memorySize()+globalsSize)
	addresses, err := shm.Reserve(size)
	if overflow != 0 || err != nil {
		return j.addressShortage()
	}
	j.deferred = deferredMappings{ranks: ranks, addresses: addresses}
	// The globals come last, so that every memory file starts at a multiple of heap.Step.
	next := uintptr(memory.Pointer(addresses))
	for _, rank := range ranks {
		j.Bases.Control[rank], j.Bases.Heap[rank] = next, next+uintptr(j.ControlSize)
		next += uintptr(j.memorySize())
	}
	for _, rank := range ranks {
		if j.mapsGlobalsOf(rank) {
			j.Bases.Globals[rank] = next
			next += uintptr(globalsSize)
		}
	}
	return nil
}

// prepareForConfinement lets the deferred mappings succeed in a program that later hides from /proc, changes its user or its
// root, or uses up its descriptors. Any other can do without, so a failure here does not end the job.
func (j *Job) prepareForConfinement() {
	var err error
	j.deferred.spare.take()
	if j.deferred.lender, err = shm.Lend(j.secret[:], j.rank(), j.own.handles()...); err != nil {
		j.options.Debug("only /proc leads to this PE's memory: %v", err)
	}
}

func (j *Job) releaseDeferred() {
	j.deferred.lender.Close()
	j.deferred.spare.release()
	j.Kept.UnmapOthers(j.deferred.addresses)
	j.deferred = deferredMappings{}
}

// MapDeferred maps such a neighbour. If it fails, private memory takes the neighbour's place, so that the operation
// under way can end. It is not safe for concurrent use.
func (j *Job) MapDeferred(rank int) error {
	peer := j.neighbours.of(rank)
	err := j.mapReserved(rank, peer.process, peer.memory, j.Bases.Control[rank], j.memorySize())
	if j.Bases.Globals[rank] != 0 {
		err = cmp.Or(err, j.mapReserved(rank, peer.process, peer.globals, j.Bases.Globals[rank], j.GlobalsSize))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EMFILE):
		return descriptorShortage(rank, unix.EMFILE)
	case errors.Is(err, unix.ENOMEM):
		return diag.System.Errorf("cannot map the memory of PE %d: %w. Raise vm.max_map_count", rank, err)
	case errors.Is(err, unix.EAGAIN):
		return diag.System.Errorf("cannot map the memory of PE %d after mlockall(MCL_FUTURE): %w. Raise ulimit -l", rank, err)
	case errors.Is(err, errUnanswered):
		return diag.Timeout.Errorf("cannot map the memory of PE %d (%w). Look whether that PE is stopped", rank, err)
	}
	return diag.PEFailed.Errorf("cannot map the memory of PE %d (%w). If that PE has ended, look for its own message", rank, err)
}

func (j *Job) mapReserved(rank, process int, file shm.Handle, address uintptr, size uint64) error {
	err := j.deferred.spare.makeRoomFor(func() error {
		descriptor, err := j.openLate(rank, process, file)
		if err != nil {
			return err
		}
		return shm.MapReserved(descriptor, address, size)
	})
	if err != nil {
		shm.FillReserved(address, size)
	}
	return err
}

var errUnanswered = errors.New("it has not answered within SHMEM_TIMEOUT")

// openLate tries /proc first, which needs no help from the neighbour.
func (j *Job) openLate(rank, process int, file shm.Handle) (int, error) {
	descriptor, refusal := file.OpenIn(process)
	if refusal == nil || errors.Is(refusal, unix.EMFILE) || j.deferred.lender == nil {
		return descriptor, refusal
	}
	began, limit := time.Now(), j.options.Settings.Timeout
	descriptor, err := j.deferred.lender.Borrow(rank, file, func() error {
		if limit > 0 && time.Since(began) >= limit {
			return errUnanswered
		}
		if err := unix.Kill(process, 0); errors.Is(err, unix.ESRCH) { // a forked child may hold its socket open
			return err
		}
		return j.options.World.Err()
	})
	if err != nil {
		return -1, fmt.Errorf("%w; and over its socket: %w", refusal, err)
	}
	return descriptor, nil
}
