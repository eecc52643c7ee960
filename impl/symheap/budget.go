package symheap

import (
	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
)

// budget keeps the host heap within the machine's memory. A page is committed when it is first touched, and a process
// that then finds none is killed, so every page that the program may touch counts as spent. Only the thread that
// allocates uses it, so it needs no lock.
type budget struct {
	host    heap.Host
	charged heap.Pages // those of blocks, and of freed blocks that have not gone back to the system
	credit  uint64     // what may be charged before the machine's figures are read again
}

// mostCredit bounds how stale those figures get. Reading them costs far less than touching that much.
const mostCredit = 8 << 20

// charge accounts for a block's pages, and reports false if they exceed the credit.
func (b *budget) charge(block heap.Block) bool {
	missing := b.charged.Missing(block)
	if missing > b.credit {
		return false
	}
	if missing > 0 {
		b.credit -= missing
		b.charged.Add(block)
	}
	return true
}

func (h *Heap) hostDemand(block heap.Block) demand {
	charged := h.budget.charged.Bytes()
	committed := h.File.Committed()
	committed -= min(committed, h.Router.InUse(memory.Control), uint64(len(h.File.Control)))
	return demand{Planned: charged + h.budget.charged.Missing(block), Committed: min(committed, charged)}
}

// renewCredit reads the machine's figures, and grants the credit for a block or returns the shortage.
func (h *Heap) renewCredit(demands []demand, block heap.Block) error {
	var machine demand
	for _, rank := range h.Machine {
		machine.Planned += demands[rank].Planned
		machine.Committed += demands[rank].Committed
	}
	b, pes := h.budget, uint64(len(h.Machine))
	usable := b.host.Memory(machine.Committed).Available
	usable -= headroom(usable, pes)
	missing := b.charged.Missing(block)
	if machine.Planned <= usable {
		b.credit = missing + min((usable-machine.Planned)/pes, mostCredit)
		return nil
	}
	b.credit = 0
	if missing == 0 {
		return nil
	}
	return diag.System.Errorf("the host, or the job's control group, has memory for %v on each of its %d PEs, and %v are allocated. Free "+
		"memory, use fewer PEs per host, or raise the job's memory limit; SHMEM_SYMMETRIC_SIZE cannot help",
		config.Size(usable/pes), pes, config.Size(h.arenas[memory.Heap].Live()))
}

// useHugePages asks for them where a block has completed one's worth of charged pages. Making one commits it, and a program
// may count on a vast block to take only what it touches. So only the heap's first blocks get them before their use,
// and zeroed ones, which other libraries touch throughout.
func (h *Heap) useHugePages(block heap.Block, zeroed bool) {
	const mostCommittedEarly = 64 << 20 // a few milliseconds of clearing
	start, end := block.Offset&^(heap.HugePage-1), memory.AlignUp(block.End(), heap.HugePage)
	if h.budget.charged.Missing(heap.Block{Offset: start, Size: heap.HugePage}) > 0 {
		start += heap.HugePage
	}
	if start < end && h.budget.charged.Missing(heap.Block{Offset: end - heap.HugePage, Size: heap.HugePage}) > 0 {
		end -= heap.HugePage
	}
	whole := heap.Block{Offset: start, Size: end - start}
	early := min(mostCommittedEarly, h.Backing/16)
	if zeroed {
		early = h.Backing / 4
	}
	switch {
	case start >= end || h.HugePages == "never":
	case h.HugePages == "always" || h.budget.charged.Bytes() <= early:
		h.File.Collapse(whole)
	default:
		h.File.CollapseOnUse(whole)
	}
}

// headroom is the memory that the heaps leave to the processes' stacks and buffers, and to the page tables, which
// take a 512th of a heap in each PE that touches it.
func headroom(usable, pes uint64) uint64 {
	const perMachine, perPE, mostMappers = 16 << 20, 4 << 20, 16
	pageTables := usable / 512 * min(pes, mostMappers)
	return min(perMachine+perPE*pes+pageTables+usable/100, usable/8)
}

// releaseFreePages gives back the pages that small freed blocks have kept.
func (h *Heap) releaseFreePages() {
	a := h.arenas[memory.Heap]
	for offset := uint64(0); offset < min(a.touched, h.Size+h.Spare); { // a regroup may have lowered the size
		block, next := a.Around(offset)
		start, end := max(offset, block.End()), min(next, a.touched)
		gap := heap.WholePages(heap.Block{Offset: start, Size: end - min(start, end)})
		if h.budget.charged.Missing(gap) < gap.Size {
			h.releasePages(gap)
		}
		offset = next
	}
}

// releasePages gives the pages of a range that is no longer in use back to the system.
func (h *Heap) releasePages(unused heap.Block) {
	if h.dropPages(heap.WholePages(unused)) {
		offset, size := h.Router.StaysReleased(unused.Offset, unused.Size)
		h.budget.charged.Remove(heap.Block{Offset: offset, Size: size})
	}
}

// dropPages zeroes a range by giving its pages back to the system, and reports whether it could. It may wait for other
// PEs, so the caller does not hold the lock.
func (h *Heap) dropPages(block heap.Block) bool {
	whole := heap.WholePages(block)
	at := memory.Address{Segment: memory.Heap, Offset: whole.Offset}
	return h.Router.ReleasePages(at, whole.Size, func() { h.File.Release(block.Offset, block.Size) })
}
