package symheap

import (
	"errors"

	"goshmem/impl/agree"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
)

// reservation is one PE's side of an allocation.
type reservation struct {
	segment  memory.Segment
	block    heap.Block
	zeroed   bool  // the program has asked for that
	reserved bool  // the allocator has the block on its records
	ready    bool  // the block has memory and its content
	shortage error // why it cannot have them
}

// demand is what a PE needs, as it tells the others when some PE has no memory for its block yet.
type demand struct {
	End       uint64 `json:",omitempty"` // of its block in an accelerator's heap
	Planned   uint64 `json:",omitempty"` // its part in the machine's memory, with its block in the host heap
	Committed uint64 `json:",omitempty"` // how much of that the machine's figures show already
}

// commit is the barrier that ends an allocation, and returns nil once every PE's block is ready. Usually that takes one
// round. Fill gives the block its content when there is memory for it.
func (h *Heap) commit(round *collective.Call, r *reservation, fill func() error) error {
	h.prepare(r, fill)
	if err := h.Owner.Quiet(round.Call); err != nil {
		return err
	}
	for attempt := 0; ; attempt++ {
		if allReady, err := h.vote(round, r.ready); err != nil || allReady {
			return err
		}
		if err := h.findMemory(round, r, attempt); err != nil {
			return h.refuse(round, err)
		}
		h.prepare(r, fill)
	}
}

// vote is the round on which the records of blocks depend.
func (h *Heap) vote(round *collective.Call, yes bool) (all bool, err error) {
	if h.Agree != nil {
		return h.Agree(*round, yes)
	}
	all, _, err = h.World.Vote(round, yes)
	return all, err
}

// prepare makes a block ready if there is memory for it.
func (h *Heap) prepare(r *reservation, fill func() error) {
	if r.ready || r.shortage != nil {
		return
	}
	charged := h.budget.charged.Bytes()
	if r.segment == memory.Heap && !h.budget.charge(r.block) {
		return
	}
	if r.segment != memory.Heap && r.block.End() > h.Router.InUse(r.segment) {
		return
	}
	if r.shortage = fill(); r.shortage == nil {
		r.ready = true
		h.cover(r.segment, r.block)
		if r.segment == memory.Heap && (h.budget.charged.Bytes() > charged || r.block.Size >= heap.Large) { // else its pages are as they were
			h.useHugePages(r.block, r.zeroed)
		}
	}
}

// findMemory has all PEs share a shortage, if one has any, or else look for the memory that they lack. In the host heap
// the second attempt is the last resort, after which a PE has either credit or a shortage.
func (h *Heap) findMemory(round *collective.Call, r *reservation, attempt int) error {
	mine := demand{End: r.block.End()}
	if r.segment == memory.Heap && r.shortage == nil {
		if attempt == 1 {
			h.releaseFreePages()
		}
		mine = h.hostDemand(r.block)
	}
	demands, err := agree.Values(h.World.Peers(*round), mine, r.shortage)
	if err != nil {
		return err
	}
	if r.segment != memory.Heap {
		return h.growDeviceHeap(r.segment, demands)
	}
	if shortage := h.renewCredit(demands, r.block); attempt > 0 {
		r.shortage = shortage
	}
	return nil
}

func (h *Heap) growDeviceHeap(id memory.Segment, demands []demand) error {
	var end uint64
	for _, d := range demands {
		end = max(end, d.End)
	}
	deviceHeap := h.Router.DeviceHeap(id)
	if err := deviceHeap.Grow(end); err != nil {
		return err
	}
	h.Router.Grow(id, deviceHeap.Backed())
	return nil
}

// refuse turns a shortage that all PEs have agreed on into the call's error, and passes on any other.
func (h *Heap) refuse(round *collective.Call, err error) error {
	failure, agreed := errors.AsType[*agree.Failure](err)
	if !agreed {
		return err
	}
	cause := failure.Code.Errorf("returns NULL for %d bytes: %s", uint64(round.Arguments[0]), failure.Text)
	return h.Owner.Refuse(new(*round), &diag.Refusal{Cause: round.Attribute(failure.PE, cause), Reporter: failure.PE})
}

// cover extends a segment's part in use over a block.
func (h *Heap) cover(id memory.Segment, block heap.Block) {
	a := h.arenas[id]
	if block.End() <= a.touched {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	a.touched = block.End()
	if a.touched > h.Router.InUse(id) { // only in the host heap
		extent := memory.AlignUp(a.touched, heap.Step)
		h.File.Use(extent)
		h.Router.Grow(id, extent)
		h.Owner.Grown()
	}
}
