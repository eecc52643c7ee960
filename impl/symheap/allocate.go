package symheap

import (
	"math"
	"math/bits"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
)

// Request describes an allocation.
type Request struct {
	Segment   memory.Segment // memory.Heap, or one that Add or Defer has named
	Size      uint64
	Alignment uint64 // a power of two, or 0 for the usual
	Zeroed    bool
	// Lenient makes a diag.Refusal on all PEs of a mistake on any, and of requests that differ.
	Lenient bool
}

// ZeroedArray is the request of a calloc. A size that overflows is one that no heap has.
func ZeroedArray(count, size uint64) Request {
	overflow, total := bits.Mul64(count, size)
	if overflow != 0 {
		total = math.MaxUint64
	}
	return Request{Size: total, Zeroed: true}
}

func (r Request) round(call diag.Call) *collective.Call {
	arguments := [3]int64{int64(r.Size), int64(r.Alignment), int64(r.Segment)}
	return &collective.Call{Call: call, Kind: collective.Allocate, Lenient: r.Lenient, Arguments: arguments}
}

// Allocate reserves a block on all PEs together. If any PE cannot, all get a diag.Refusal. A size of 0 gives nil, and
// involves no other PE.
func (h *Heap) Allocate(call diag.Call, request Request) (unsafe.Pointer, error) {
	id, round := request.Segment, request.round(call)
	switch {
	case request.Size == 0:
		return nil, nil
	case bits.OnesCount64(request.Alignment) > 1:
		return nil, h.reject(round, diag.Argument.Errorf("the alignment %d is not a power of two. It comes first, before the size", request.Alignment))
	}
	if h.arenas[id] == nil {
		if err := h.open(round, id); err != nil {
			return nil, err
		}
	}
	// A mismatch of an earlier call changes the allocator, which must come before this reservation on every PE.
	if err := h.World.AwaitQueue(call); err != nil {
		return nil, err
	}
	h.forgetFreedBlocks()
	r := h.reserve(request, 0)
	if err := h.commitNewBlock(round, &r, func() error { return h.zero(request, r.block) }); err != nil {
		return nil, err
	}
	return h.pointerTo(id, r.block), nil
}

// Reject stands in for Allocate when the caller has found a mistake in the request.
func (h *Heap) Reject(call diag.Call, request Request, mistake error) error {
	return h.reject(request.round(call), mistake)
}

// reject returns the error for a mistake in this PE's arguments. The other PEs hear of it if the call is lenient.
func (h *Heap) reject(round *collective.Call, mistake error) error {
	if !round.Lenient {
		return mistake
	}
	if err := h.Owner.Quiet(round.Call); err != nil {
		return err
	}
	return h.World.Withdraw(round, mistake)
}

// commitNewBlock is commit for what reserve has returned, which it gives back after a failure.
func (h *Heap) commitNewBlock(round *collective.Call, r *reservation, fill func() error) error {
	err := h.commit(round, r, fill)
	if err == nil {
		return nil
	}
	if r.reserved {
		h.giveBack(r.segment, r.block)
	}
	h.reclaim()
	return err
}

// open opens a deferred segment, once the PEs have compared the request that needs it.
func (h *Heap) open(round *collective.Call, id memory.Segment) error {
	if h.deferred[id] == nil {
		return diag.Argument.Errorf("this job has no %v. Initialise it first", id)
	}
	if err := h.barrier(round); err != nil {
		return err
	}
	return h.deferred[id](round.Call)
}

// Reallocate changes a block's size on all PEs together. After an error the block is as it was.
func (h *Heap) Reallocate(call diag.Call, p unsafe.Pointer, size uint64) (unsafe.Pointer, error) {
	if p == nil {
		return h.Allocate(call, Request{Segment: memory.Heap, Size: size})
	}
	if size == 0 {
		return nil, h.Free(call, p)
	}
	id, old, err := h.blockAt(p)
	if err != nil {
		return nil, err
	}
	round := &collective.Call{Call: call, Kind: collective.Reallocate, Arguments: [3]int64{int64(size), int64(old.Offset), int64(id)}}
	if err := h.barrier(round); err != nil {
		return nil, err
	}
	h.forgetFreedBlocks()
	r := reservation{segment: id, block: old, shortage: h.checkBacking(id, size-min(size, old.Size))}
	if r.shortage == nil {
		r.block, r.reserved = h.resize(id, old, size)
	}
	if r.shortage == nil && !r.reserved {
		return h.move(round, id, old, size)
	}
	if err := h.commit(round, &r, func() error { return nil }); err != nil {
		if r.reserved {
			h.resize(id, r.block, old.Size)
		}
		h.reclaim()
		return nil, err
	}
	h.trim(id, heap.Block{Offset: old.Offset + size, Size: old.Size - min(old.Size, size)})
	return p, nil
}

// move is Reallocate for a block that cannot grow where it is.
func (h *Heap) move(round *collective.Call, id memory.Segment, old heap.Block, size uint64) (unsafe.Pointer, error) {
	request := Request{Segment: id, Size: size}
	r := h.reserve(request, old.Size)
	err := h.commitNewBlock(round, &r, func() error {
		if err := h.zero(request, r.block); err != nil {
			return err
		}
		return h.Router.Copy(h.pointerTo(id, r.block), h.pointerTo(id, old), old.Size)
	})
	if err != nil {
		return nil, err
	}
	h.giveBack(id, old)
	return h.pointerTo(id, r.block), nil
}

// Free releases a block of any segment on all PEs together. Nil is ignored, and involves no other PE.
func (h *Heap) Free(call diag.Call, p unsafe.Pointer) error {
	return h.free(&collective.Call{Call: call, Kind: collective.Free}, p)
}

// FreeLeniently is Free that makes a diag.Refusal of a mistake on any PE, and of blocks that differ. Nothing is freed then.
func (h *Heap) FreeLeniently(call diag.Call, p unsafe.Pointer) error {
	return h.free(&collective.Call{Call: call, Kind: collective.Free, Lenient: true}, p)
}

func (h *Heap) free(round *collective.Call, p unsafe.Pointer) error {
	if p == nil {
		return nil
	}
	id, block, err := h.blockAt(p)
	if err != nil {
		return h.reject(round, err)
	}
	round.Arguments = [3]int64{0, int64(block.Offset), int64(id)}
	if err = h.agreeToRelease(round); err == nil {
		h.giveBack(id, block)
	}
	return err
}

func (h *Heap) barrier(round *collective.Call) error {
	if err := h.Owner.Quiet(round.Call); err != nil {
		return err
	}
	return h.World.Run(round)
}

// agreeToRelease is the barrier after which a block may go.
func (h *Heap) agreeToRelease(round *collective.Call) error {
	if h.Agree == nil {
		return h.barrier(round)
	}
	if err := h.Owner.Quiet(round.Call); err != nil {
		return err
	}
	_, err := h.Agree(*round, true)
	return err
}

// checkBacking checks that the machine, were it empty, would have memory for more bytes on each of its PEs.
func (h *Heap) checkBacking(id memory.Segment, more uint64) error {
	if more >= 1<<62 {
		return diag.Argument.Errorf("no memory holds that many. Look for a negative number or an overflow in the size")
	}
	if id != memory.Heap {
		return nil
	}
	if live := h.arenas[id].Live(); more > h.Backing-min(live, h.Backing) {
		return diag.System.Errorf("the host's memory can back %v per PE, and %v are allocated. Use fewer PEs per host, or raise the "+
			"job's memory limit; SHMEM_SYMMETRIC_SIZE cannot help", config.Size(h.Backing), config.Size(live))
	}
	return nil
}

// reserve finds room for a block, which replaces some bytes that are about to be copied into it and freed.
func (h *Heap) reserve(request Request, replaced uint64) reservation {
	id := request.Segment
	r := reservation{segment: id, zeroed: request.Zeroed}
	base := uint64(uintptr(h.pointerTo(id, heap.Block{})))
	if request.Alignment > heap.MaxAlignment || base&(max(request.Alignment, 1)-1) != 0 {
		r.shortage = diag.Argument.Errorf("the %v cannot give an alignment of %d. Ask for less", id, request.Alignment)
		return r
	}
	if r.shortage = h.checkBacking(id, max(request.Size-replaced, replaced)); r.shortage != nil {
		return r
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.arenas[id]
	r.block, r.reserved = a.Allocate(request.Size, request.Alignment)
	if !r.reserved {
		r.shortage = diag.System.Errorf("the %v of %v has no such room, with %v allocated. %s", id, config.Size(a.Capacity()), config.Size(a.Live()), a.remedy)
	}
	return r
}

// zero clears a new block if the program has asked for that. Programs also count on memory being zero at its first use,
// and an accelerator's runtime does not clear it.
func (h *Heap) zero(request Request, block heap.Block) error {
	id := request.Segment
	touched := h.arenas[id].touched
	if id == memory.Heap {
		block.Size = min(block.Size, touched-min(touched, block.Offset))
		if request.Zeroed && (block.Size < heap.Large || !h.dropPages(block)) {
			clear(h.File.Heap[block.Offset:][:block.Size])
		}
		return nil
	}
	from := touched
	if request.Zeroed {
		from = min(from, block.Offset)
	}
	if from >= block.End() {
		return nil
	}
	return h.zeroAroundSlots(id, from, block.End())
}

func (h *Heap) resize(id memory.Segment, block heap.Block, size uint64) (heap.Block, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.arenas[id].Resize(block, size)
}

func (h *Heap) giveBack(id memory.Segment, block heap.Block) {
	h.trim(id, block)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.arenas[id].Free(block)
}

func (h *Heap) reclaim() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range h.arenas {
		if a != nil {
			a.Reclaim()
		}
	}
}

func (h *Heap) trim(id memory.Segment, unused heap.Block) {
	if id == memory.Heap && unused.Size >= heap.Large {
		h.releasePages(unused)
	}
}
