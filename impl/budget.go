package impl

import (
	"fmt"

	"goshmem/impl/collective"
	"goshmem/impl/config"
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
func (pe *PE) charge(block heap.Block) bool {
	b := &pe.budget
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

// footprint is a PE's part in the machine's memory.
type footprint struct{ planned, committed uint64 }

// review has all PEs read their machines' figures, and grants the credit for a block unless there is a shortage.
func (pe *PE) review(meeting *collective.Call, block heap.Block) (shortage, err error) {
	b := &pe.budget
	missing, committed := b.charged.Missing(block), pe.file.Committed()
	committed -= min(committed, pe.router.Extent(memory.Control))
	mine := footprint{planned: b.charged.Bytes() + missing, committed: min(committed, b.charged.Bytes())}
	all, err := collective.Exchange(pe.world.group, meeting, []footprint{mine})
	if err != nil {
		return nil, err
	}
	var machine footprint
	for _, rank := range pe.job.machine {
		machine.planned += all[rank][0].planned
		machine.committed += all[rank][0].committed
	}
	pes := uint64(len(pe.job.machine))
	usable := b.host.Memory(machine.committed).Available
	usable -= headroom(usable, pes)
	if machine.planned > usable {
		b.credit = 0
		if missing == 0 {
			return nil, nil
		}
		return fmt.Errorf("the host, or the job's control group, has memory for %v on each of its %d PEs, and %v are allocated. Free memory, "+
			"use fewer PEs per host, or raise the job's memory limit; SHMEM_SYMMETRIC_SIZE cannot help",
			config.Size(usable/pes), pes, config.Size(pe.arenas[memory.Heap].Live())), nil
	}
	b.credit = missing + min((usable-machine.planned)/pes, mostCredit)
	return nil, nil
}

// headroom is the memory that the heaps leave to the processes' stacks and buffers, and to the page tables, which
// take a 512th of a heap in each PE that touches it.
func headroom(usable, pes uint64) uint64 {
	const perMachine, perPE, mostMappers = 16 << 20, 4 << 20, 16
	pageTables := usable / 512 * min(pes, mostMappers)
	return min(perMachine+perPE*pes+pageTables+usable/100, usable/8)
}

// releaseFreePages gives back the pages that small freed blocks have kept.
func (pe *PE) releaseFreePages() {
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	a := pe.arenas[memory.Heap]
	for offset := uint64(0); offset < a.touched; {
		block, next := a.Around(offset)
		start, end := max(offset, block.End()), min(next, a.touched)
		gap := heap.WholePages(heap.Block{Offset: start, Size: end - min(start, end)})
		if pe.budget.charged.Missing(gap) < gap.Size {
			pe.releasePages(gap)
		}
		offset = next
	}
}

// releasePages gives the pages of a range that is no longer in use back to the system. The caller holds arenasMu.
func (pe *PE) releasePages(unused heap.Block) {
	if pe.dropPages(heap.WholePages(unused)) {
		pe.budget.charged.Remove(unused)
	}
}

// dropPages zeroes a range by giving its pages back to the system, and reports whether it could.
func (pe *PE) dropPages(block heap.Block) bool {
	return pe.router.UnlessPinned(memory.Heap, func() { pe.file.Release(block.Offset, block.Size) })
}
