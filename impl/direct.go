package impl

import (
	"sync/atomic"

	"goshmem/impl/memory"
)

// DirectPath tells a caller which operations it may do by itself, on mapped memory. It changes when the heap grows
// and when an accelerator or its heap comes or goes, and closes when an elastic job's world fails.
type DirectPath struct {
	Open           bool         // false if the PE has to see every operation
	Heap, Globals  memory.Range // the parts in use
	HostBuffers    bool         // no local buffer can be device memory
	Complete       bool         // every operation is done when it returns, so a CPU fence is a quiet
	Network        bool         // a thread that waits has to drive it
	Oversubscribed bool
	OneProgram     bool           // else a global variable is no lock
	SetsBySync     bool           // active sets of the same PEs differ by their pSync
	LockStamp      uint32         // see package lock
	Sampling       *atomic.Uint64 // while this is not 0, the PE has to see failed tests and reads of words

	Base       func(pe int, id memory.Segment) uintptr // where a PE's heap or globals are mapped, or 0; see Listener.PeerMapped
	HeapFile   int                                     // the descriptor of the file behind the heap
	HeapOffset uint64                                  // in that file
}

// IsRemote reports whether none of a PE's host memory can be mapped.
func (pe *PE) IsRemote(rank int) bool { return !pe.router.IsNeighbour(rank) }

// DirectPath returns the present one.
func (pe *PE) DirectPath() DirectPath {
	router, job := pe.router, pe.job
	inUse := func(id memory.Segment) memory.Range {
		return memory.Range{Base: uintptr(router.Local(memory.Address{Segment: id})), Size: router.InUse(id)}
	}
	unwrapped := !pe.options.Settings.Check
	network, accelerator := router.Network() != nil, router.HasAccelerator()
	return DirectPath{
		Open:           unwrapped && pe.members.Revoked() == nil,
		Heap:           inUse(memory.Heap),
		Globals:        inUse(memory.Globals),
		HostBuffers:    !accelerator,
		Complete:       unwrapped && !network && !router.HasDeviceHeap(),
		Network:        network,
		Oversubscribed: job.Oversubscribed,
		OneProgram:     job.OtherPrograms == nil,
		SetsBySync:     pe.setsBySync.Load(),
		LockStamp:      pe.locks.Stamp,
		Sampling:       sampleWord(job),
		Base:           router.Base,
		HeapFile:       job.File.Descriptor,
		HeapOffset:     uint64(len(job.File.Control)),
	}
}
