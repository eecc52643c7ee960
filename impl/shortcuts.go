package impl

import (
	"sync/atomic"

	"goshmem/impl/memory"
)

// Shortcuts tells a caller which operations it may do by itself, on mapped memory. It changes when the heap grows
// and when an accelerator's heap comes or goes.
type Shortcuts struct {
	Direct        bool  // false if the PE has to see every operation
	Heap, Globals Range // the parts in use
	HostBuffers   bool  // no local buffer can be device memory
	Complete      bool  // every operation is done when it returns, so a CPU fence is a quiet
	Network       bool  // a thread that waits has to drive it
	Crowded       bool
	OneProgram    bool           // else a global variable is no lock
	Sampling      *atomic.Uint64 // while this is not 0, the PE has to see failed tests and reads of words
}

// Shortcuts returns the present ones.
func (pe *PE) Shortcuts() Shortcuts {
	inUse := func(id memory.Segment) Range {
		return Range{uintptr(pe.router.Local(memory.Address{Segment: id})), pe.router.Extent(id)}
	}
	network, accelerator := pe.router.Engine() != nil, pe.router.HasAccelerator()
	direct := pe.courier == nil && pe.recorder == nil
	return Shortcuts{
		Direct: direct, Heap: inUse(memory.Heap), Globals: inUse(memory.Globals),
		HostBuffers: !accelerator, Complete: direct && !network && !accelerator, Network: network, Crowded: pe.job.crowded,
		OneProgram: pe.job.otherPrograms == nil, Sampling: pe.ticket(),
	}
}

// HeapExtent is the size of Shortcuts' heap, which allocations raise.
func (pe *PE) HeapExtent() uint64 { return pe.router.Extent(memory.Heap) }

// Bases returns where a PE's heap and globals are mapped, or 0.
func (pe *PE) Bases(rank int) (heap, globals uintptr) {
	base := func(id memory.Segment) uintptr { return uintptr(pe.router.Mapped(rank, memory.Address{Segment: id})) }
	return base(memory.Heap), base(memory.Globals)
}

// HeapFile returns the descriptor of the file behind the heap, and the heap's offset in it.
func (pe *PE) HeapFile() (descriptor int, offset uint64) {
	return pe.file.Descriptor, pe.job.controlSize
}
