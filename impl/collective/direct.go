package collective

import (
	"cmp"
	"slices"
	"unsafe"

	"goshmem/impl/memory"
)

// A large broadcast, collect, reduction or scan gives each member a partition of the result to produce and deliver.

const cacheLine = 64

// partition is n bytes at an offset in the sources and at one in dest.
type partition struct{ source, dest, n uint64 }

// partitionEvenly runs the call with its bytes divided in whole cache lines, so that no two members write the same one.
// Producers lists the members that get a partition, in order; nil stands for all.
func (g *Group) partitionEvenly(producers []int) error {
	total, count := g.call.bytes(), uint64(cmp.Or(len(producers), len(g.members)))
	lines := (total + cacheLine - 1) / cacheLine
	boundary := func(index int) uint64 { return min(lines*uint64(index)/count*cacheLine, total) }
	return g.runPipeline((lines+count-1)/count*cacheLine, func(member int) partition {
		index, produces := slices.BinarySearch(producers, member)
		if producers == nil {
			index = member
		} else if !produces {
			return partition{}
		}
		start := boundary(index)
		return partition{source: start, dest: start, n: boundary(index+1) - start}
	})
}

func (g *Group) broadcastDirect() error {
	c := &g.call
	*(*memory.Address)(unsafe.Pointer(g.enter())) = c.Source.At
	source, err := g.broadcast(c.Root, uint64(unsafe.Sizeof(c.Source.At)))
	if err != nil {
		return err
	}
	c.Source.At = *(*memory.Address)(source)
	if c.Source.At.Segment == memory.Control {
		return g.broadcastInline()
	}
	c.SpareRoot = c.SpareRoot || c.Source.At == c.Dest.At
	return g.spreadFromRoot()
}

// spreadFromRoot follows the first round of a direct broadcast.
func (g *Group) spreadFromRoot() error {
	c := &g.call
	// With one other host there is nobody to pass chunks on to, and sending them saves the round trips of fetching.
	// Each sender has an aggregator there, so the senders must be enough to give every receiver work.
	var producers []int
	if near := g.onHost[g.hostOf[c.Root]]; len(g.onHost) == 2 && 2*len(near) >= len(g.members) && g.mappedOnHost(c.Source) {
		producers = near
	}
	return g.partitionEvenly(producers)
}

func (g *Group) reduceDirect() error {
	c := &g.call
	if c.Kind != ReduceScatter {
		return g.partitionEvenly(nil)
	}
	// Others read the start of the source, so a result that belongs there waits in this PE's own block.
	block := c.bytes()
	dest := c.Dest.Pointer
	if c.Dest.At == c.Source.At {
		c.Dest = c.Source.add(uint64(g.rank) * block)
	}
	if err := g.runPipeline(block, func(member int) partition { return partition{source: uint64(member) * block, n: block} }); err != nil {
		return err
	}
	return g.router.Copy(dest, c.Dest.Pointer, block)
}

func (g *Group) mappedOnHost(b Buffer) bool {
	return b.At.Segment == memory.Heap || g.call.inWindows || b.At.Segment == memory.Globals && g.sharedGlobals
}
