package impl

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
)

// allocator is a heap.Allocator, or what the checking mode puts in its place.
type allocator interface {
	Allocate(size, alignment uint64) (heap.Block, bool)
	Resize(block heap.Block, size uint64) (heap.Block, bool)
	Free(block heap.Block)
	Around(offset uint64) (block heap.Block, next uint64)
	Live() uint64
	Capacity() uint64
}

// arena is a segment that is allocated from.
type arena struct {
	allocator
	touched uint64 // beyond this offset nothing has been handed out, and the host heap is still zero
}

// Request describes an allocation.
type Request struct {
	Segment   memory.Segment // memory.Heap, or one that AttachHeap added
	Size      uint64
	Alignment uint64 // a power of two, or 0 for the usual
	Zeroed    bool
}

func (r Request) meeting(call diag.Call) *collective.Call {
	return &collective.Call{Call: call, Kind: collective.Allocate, Arguments: [3]int64{int64(r.Size), int64(r.Alignment), int64(r.Segment)}}
}

// Allocate reserves a block on all PEs together. If any PE cannot, all get nil and one says why.
// A size of 0 gives nil with no meeting.
func (pe *PE) Allocate(call diag.Call, request Request) (unsafe.Pointer, error) {
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Management)
	}
	if request.Size == 0 {
		return nil, nil
	}
	if bits.OnesCount64(request.Alignment) > 1 {
		return nil, fmt.Errorf("the alignment %d is not a power of two. It comes first, before the size", request.Alignment)
	}
	id := request.Segment
	if pe.arenas[id] == nil {
		return nil, fmt.Errorf("this job has no %v. Initialise it first", id)
	}
	block, shortage := pe.reserve(request, 0)
	granted, err := pe.settle(request.meeting(call), claim{id, block, shortage}, func() {
		if request.Zeroed && id == memory.Heap {
			pe.zero(block)
		}
	})
	if !granted {
		if shortage == nil {
			pe.giveBack(id, block)
		}
		pe.resynchronise(id)
		return nil, err
	}
	at := memory.Address{Segment: id, Offset: block.Offset}
	if pe.options.Settings.Debug {
		pe.debug("%s: %d bytes at %v", call.Routine(), block.Size, at)
	}
	return pe.router.Local(at), nil
}

// Reallocate changes a block's size on all PEs together. If any PE cannot, all get nil and keep the block.
func (pe *PE) Reallocate(call diag.Call, p unsafe.Pointer, size uint64) (unsafe.Pointer, error) {
	if p == nil {
		return pe.Allocate(call, Request{Segment: memory.Heap, Size: size})
	}
	if size == 0 {
		return nil, pe.Free(call, p)
	}
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Management)
	}
	id, old, err := pe.blockAt(p)
	if err != nil {
		return nil, err
	}
	meeting := &collective.Call{Call: call, Kind: collective.Reallocate, Arguments: [3]int64{int64(size), int64(old.Offset), int64(id)}}
	if err := pe.world.Barrier(meeting); err != nil {
		return nil, err
	}
	block, shortage := old, pe.backs(id, size-min(size, old.Size))
	moved := shortage == nil && !pe.resize(id, &block, size)
	if moved {
		block, shortage = pe.reserve(Request{Segment: id, Size: size}, old.Size)
	}
	granted, err := pe.settle(meeting, claim{id, block, shortage}, func() {
		if moved {
			pe.router.Copy(pe.router.Local(memory.Address{Segment: id, Offset: block.Offset}), p, old.Size)
		}
	})
	switch {
	case granted && moved:
		pe.giveBack(id, old)
	case granted:
		pe.trim(id, heap.Block{Offset: old.Offset + size, Size: old.Size - min(old.Size, size)})
	case shortage != nil:
	case moved:
		pe.giveBack(id, block)
	default:
		pe.resize(id, &block, old.Size)
	}
	if !granted {
		pe.resynchronise(id)
		return nil, err
	}
	return pe.router.Local(memory.Address{Segment: id, Offset: block.Offset}), nil
}

// Free releases a block of any segment on all PEs together. Nil is ignored, with no meeting.
func (pe *PE) Free(call diag.Call, p unsafe.Pointer) error {
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Management)
	}
	if p == nil {
		return nil
	}
	id, block, err := pe.blockAt(p)
	if err != nil {
		return err
	}
	err = pe.world.Barrier(&collective.Call{Call: call, Kind: collective.Free, Arguments: [3]int64{0, int64(block.Offset), int64(id)}})
	if err == nil {
		pe.giveBack(id, block)
	}
	return err
}

// HeapUse returns how many bytes a segment can hold, and how many its blocks occupy.
func (pe *PE) HeapUse(id memory.Segment) (capacity, allocated uint64) {
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	a := pe.arenas[id]
	if a == nil {
		return 0, 0
	}
	if capacity = a.Capacity(); id == memory.Heap {
		capacity = min(capacity, pe.job.backing)
	}
	return capacity, a.Live()
}

// backs checks that the machine, were it empty, would have memory for more bytes on each of its PEs.
func (pe *PE) backs(id memory.Segment, more uint64) error {
	if more >= 1<<62 {
		return errors.New("no memory holds that many. Look for a negative number or an overflow in the size")
	}
	if id != memory.Heap {
		return nil
	}
	if live := pe.arenas[id].Live(); more > pe.job.backing-min(live, pe.job.backing) {
		return fmt.Errorf("the host's memory can back %v per PE, and %v are allocated. Use fewer PEs per host, or raise the job's memory "+
			"limit; SHMEM_SYMMETRIC_SIZE cannot help", config.Size(pe.job.backing), config.Size(live))
	}
	return nil
}

// reserve finds room for a block, which replaces some bytes that are about to be copied into it and freed.
func (pe *PE) reserve(request Request, replaced uint64) (heap.Block, error) {
	id := request.Segment
	if request.Alignment > heap.MaxAlignment || uint64(uintptr(pe.router.Local(memory.Address{Segment: id})))&(max(request.Alignment, 1)-1) != 0 {
		return heap.Block{}, fmt.Errorf("the %v cannot give an alignment of %d. Ask for less", id, request.Alignment)
	}
	if err := pe.backs(id, max(request.Size-replaced, replaced)); err != nil {
		return heap.Block{}, err
	}
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	a := pe.arenas[id]
	block, ok := a.Allocate(request.Size, request.Alignment)
	if !ok {
		remedy := pe.job.heapRemedy
		if id != memory.Heap {
			remedy = "Initialise it with a larger size"
		}
		return block, fmt.Errorf("the %v of %v has no such room, with %v allocated. %s", id, config.Size(a.Capacity()), config.Size(a.Live()), remedy)
	}
	if id == memory.Heap {
		return block, nil
	}
	// Programs count on memory being zero at its first use, and an accelerator's runtime does not clear it.
	from := a.touched
	if request.Zeroed {
		from = min(from, block.Offset)
	}
	if from < block.End() {
		if err := pe.router.DeviceHeap(id).Zero(from, block.End()-from); err != nil {
			a.Free(block)
			return block, err
		}
	}
	return block, nil
}

// zero clears the part of a new block in the host heap that has been handed out before.
func (pe *PE) zero(block heap.Block) {
	touched := pe.arenas[memory.Heap].touched
	block.Size = min(block.Size, touched-min(touched, block.Offset))
	if block.Size < heap.Large || !pe.dropPages(block) {
		clear(pe.file.Heap[block.Offset:][:block.Size])
	}
}

func (pe *PE) resize(id memory.Segment, block *heap.Block, size uint64) (ok bool) {
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	*block, ok = pe.arenas[id].Resize(*block, size)
	return ok
}

// cover extends the host heap's part in use over a block.
func (pe *PE) cover(id memory.Segment, block heap.Block) {
	a := pe.arenas[id]
	if block.End() <= a.touched {
		return
	}
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	if a.touched = block.End(); a.touched > pe.router.Extent(id) {
		extent := memory.AlignUp(a.touched, heap.Step)
		pe.file.Use(extent)
		pe.router.Grow(id, extent)
	}
}

func (pe *PE) giveBack(id memory.Segment, block heap.Block) {
	pe.trim(id, block)
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	pe.arenas[id].Free(block)
}

func (pe *PE) trim(id memory.Segment, unused heap.Block) {
	if id == memory.Heap && unused.Size >= heap.Large {
		pe.arenasMu.Lock()
		defer pe.arenasMu.Unlock()
		pe.releasePages(unused)
	}
}

func (pe *PE) blockAt(p unsafe.Pointer) (memory.Segment, heap.Block, error) {
	at, _ := pe.router.Locate(p)
	if pe.arenas[at.Segment] == nil {
		return 0, heap.Block{}, fmt.Errorf("%p is not in a symmetric heap. Pass a pointer that a symmetric allocation returned", p)
	}
	block, _ := pe.arenas[at.Segment].Around(at.Offset)
	var err error
	switch inside := at.Offset - block.Offset; {
	case inside >= block.Size:
		err = fmt.Errorf("%p (%v) is not allocated: it was freed already, or no allocation returned it. Free each block once", p, at)
	case inside > 0:
		err = fmt.Errorf("%p is %d bytes into a block of %d. Pass the pointer that the allocation returned", p, inside, block.Size)
	}
	return at.Segment, block, err
}
