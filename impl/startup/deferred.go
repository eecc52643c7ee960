package startup

import (
	"cmp"
	"errors"
	"math/bits"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/system"
	"goshmem/impl/transport/shm"
)

// deferredMappings are those of the neighbours that a PE maps when it first needs them. Their addresses are reserved at the
// start, so that a job which does not fit fails there.
type deferredMappings struct {
	ranks     []int
	addresses []byte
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
	j.deferred = deferredMappings{ranks, addresses}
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

// MapDeferred maps such a neighbour. If it fails, private memory takes the neighbour's place, so that the operation
// under way can end.
func (j *Job) MapDeferred(rank int) error {
	peer := j.neighbours.of(rank)
	err := mapReserved(peer.process, peer.memory, j.Bases.Control[rank], j.memorySize())
	if j.Bases.Globals[rank] != 0 {
		err = cmp.Or(err, mapReserved(peer.process, peer.globals, j.Bases.Globals[rank], j.GlobalsSize))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EMFILE):
		return descriptorShortage(rank, unix.EMFILE)
	case errors.Is(err, unix.ENOMEM):
		return diag.System.Errorf("cannot map the memory of PE %d: %w. Raise vm.max_map_count", rank, err)
	}
	return diag.PEFailed.Errorf("cannot map the memory of PE %d (%w). If that PE has ended, look for its own message. "+
		"A program that changes its user or forbids debugging must do so before shmem_init", rank, err)
}

func mapReserved(process int, file shm.Handle, address uintptr, size uint64) error {
	descriptor, err := file.OpenIn(process)
	if errors.Is(err, unix.EMFILE) && system.AllowDescriptors(1) == nil {
		descriptor, err = file.OpenIn(process)
	}
	if err == nil {
		err = shm.MapReserved(descriptor, address, size)
	}
	if err != nil {
		shm.FillReserved(address, size)
	}
	return err
}
