// Package symheap allocates symmetric memory, from the host heap and from accelerators' heaps, on all PEs together.
package symheap

import (
	"cmp"
	"sync"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Allocator keeps the records of one segment's blocks: a heap.Allocator, or what the checking mode puts in its place.
type Allocator interface {
	Allocate(size, alignment uint64) (heap.Block, bool)
	Append(least, size, alignment uint64) (heap.Block, bool)
	Resize(block heap.Block, size uint64) (heap.Block, bool)
	Free(block heap.Block)
	Around(offset uint64) (block heap.Block, next uint64)
	Live() uint64
	Capacity() uint64
	// Reclaim follows an allocation that failed, and that some PEs may not have tried. It puts them in step again.
	Reclaim()
	// SetLimit changes what Owner.NewAllocator was given.
	SetLimit(limit, spare uint64)
}

// Owner is what a heap needs from its PE.
type Owner interface {
	// NewAllocator hands out the offsets from start up to limit, and may use some spare bytes behind them.
	NewAllocator(start, limit, spare uint64) Allocator
	// Quiet completes the default context's operations, as the first step of a collective call on the world.
	Quiet(call diag.Call) error
	// Refuse is called on all PEs together for a request that one of them cannot meet. It returns the call's error.
	Refuse(call *collective.Call, refusal *diag.Refusal) error
	// Explain tells the user of a refusal.
	Explain(call diag.Call, refusal error)
	// Grown hears that the part of the host heap in use has grown.
	Grown()
}

// Options describe a PE's host heap.
type Options struct {
	Owner       Owner
	Router      *route.Router
	World       *collective.Group
	File        *heap.File
	Size, Spare uint64
	Remedy      string // how to get a larger one
	Backing     uint64 // what each PE can allocate before the fullest machine runs out
	HugePages   string // the setting
	Machine     []int  // the PEs that share this one's memory
	// Agree is World.Vote with the same outcome on every PE that survives. It is nil unless the job outlives its PEs.
	Agree func(call collective.Call, yes bool) (bool, error)
}

// Heap is a PE's symmetric heaps, one for each segment that is allocated from. One thread at a time allocates.
type Heap struct {
	Options
	budget *budget

	mu       sync.Mutex // for changes, and for readers other than the thread that allocates
	arenas   [memory.Segments]*arena
	deferred [memory.Segments]func(diag.Call) error
}

type arena struct {
	Allocator
	touched uint64  // beyond this offset nothing has been handed out, and the host heap is still zero
	remedy  string  // how to get more room
	slots   []*slot // by offset
}

// New makes the host heap.
func New(options Options) *Heap {
	h := newHeap(options, new(budget))
	h.arenas[memory.Heap] = &arena{Allocator: h.Owner.NewAllocator(0, h.Size, h.Spare), remedy: h.Remedy}
	return h
}

func newHeap(options Options, spent *budget) *Heap {
	h := &Heap{Options: options, budget: spent}
	h.World.AfterMismatch = h.reclaim // some PEs may have tried an allocation, and others not
	h.World.Explain = h.Owner.Explain
	return h
}

// Add allocates a segment from an accelerator's heap from now on.
func (h *Heap) Add(id memory.Segment, layout device.Layout) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.arenas[id] = &arena{
		Allocator: h.Owner.NewAllocator(layout.Reserved, layout.Capacity, 0),
		touched:   layout.Reserved,
		remedy:    cmp.Or(layout.Remedy, "Initialise it with a larger size"),
	}
}

// Defer has the first allocation in a segment call open, on all PEs together, which is to Add it.
func (h *Heap) Defer(id memory.Segment, open func(diag.Call) error) { h.deferred[id] = open }

// Remove undoes Add and Defer.
func (h *Heap) Remove(id memory.Segment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.arenas[id] = nil
	h.deferred[id] = nil
}

// Use returns how many bytes a segment can hold, and how many its blocks occupy.
func (h *Heap) Use(id memory.Segment) (capacity, allocated uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.arenas[id]
	if a == nil {
		return 0, 0
	}
	capacity = a.Capacity()
	if id == memory.Heap {
		capacity = min(capacity, h.Backing)
	}
	return capacity, a.Live()
}

// Inspect lets any thread read a segment's allocator.
func (h *Heap) Inspect(id memory.Segment, read func(Allocator) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return read(h.arenas[id].Allocator)
}

func (h *Heap) pointerTo(id memory.Segment, block heap.Block) unsafe.Pointer {
	return h.Router.Local(memory.Address{Segment: id, Offset: block.Offset})
}

func (h *Heap) blockAt(p unsafe.Pointer) (memory.Segment, heap.Block, error) {
	at, _ := h.Router.Locate(p)
	a := h.arenas[at.Segment]
	if a == nil {
		return 0, heap.Block{}, diag.Argument.Errorf("%p is not in a symmetric heap. Pass a pointer that a symmetric allocation returned", p)
	}
	block, _ := a.Around(at.Offset)
	var err error
	switch inside := at.Offset - block.Offset; {
	case inside >= block.Size:
		err = diag.Argument.Errorf("%p (%v) is not allocated: it was freed already, or no allocation returned it. Free each block once", p, at)
	case inside > 0:
		err = diag.Argument.Errorf("%p is %d bytes into a block of %d. Pass the pointer that the allocation returned", p, inside, block.Size)
	case h.slotAt(at) != nil:
		err = diag.Argument.Errorf("%p is the address of a registered buffer, not of an allocation. Unregister it instead", p)
	}
	return at.Segment, block, err
}
