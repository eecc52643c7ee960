package collective

import (
	"slices"
	"unsafe"

	"goshmem/impl/memory"
)

// load copies part of the source into a payload, and store copies a result into part of dest.
func (g *Group) load(payload []byte, offset uint64) {
	g.router.Copy(memory.Pointer(payload), unsafe.Add(g.call.Source.Pointer, offset), uint64(len(payload)))
}

func (g *Group) store(offset uint64, result unsafe.Pointer, n uint64) {
	g.router.Copy(unsafe.Add(g.call.Dest.Pointer, offset), result, n)
}

func (g *Group) broadcastInline() {
	c := &g.call
	for offset := uint64(0); offset < c.bytes(); offset += Capacity {
		n := min(c.bytes()-offset, Capacity)
		if mine := g.next(); g.rank == c.Root {
			g.load(mine[:n], offset)
		}
		data := g.announce(c.Root, n)
		if g.rank != c.Root || !c.SpareRoot {
			g.store(offset, data, n)
		}
	}
}

func (g *Group) concatenateInline(longest uint64, place func(member int) (offset, n uint64)) {
	for offset := uint64(0); offset < longest; offset += Capacity {
		part := func(n uint64) uint64 { return min(n-min(n, offset), Capacity) }
		g.load(g.contribution(part(longest))[:part(g.call.bytes())], offset)
		for member, data := range g.gather(part(longest)) {
			start, n := place(member)
			g.store(start+offset, data, part(n))
		}
	}
}

func (g *Group) allToAllInline() {
	block, size := g.call.bytes(), uint64(len(g.members))
	for offset, step := uint64(0), Capacity/size; offset < block; offset += step {
		n := min(block-offset, step)
		mine := g.contribution(n * size)
		for member := range size {
			g.load(mine[member*n:][:n], member*block+offset)
		}
		for member, data := range g.gather(n * size) {
			g.store(uint64(member)*block+offset, unsafe.Add(data, uint64(g.rank)*n), n)
		}
	}
}

// foldsOnTheWay reports whether a meeting may combine partial results, or each member needs every input.
func (g *Group) foldsOnTheWay() bool {
	return (g.call.Kind == Reduce || g.call.Kind == ReduceScatter) && g.call.Associative()
}

// reduceInline serves reductions, scattered or not, and scans.
func (g *Group) reduceInline() {
	c := &g.call
	total, first, inputs := c.bytes(), uint64(0), len(g.members)
	switch c.Kind {
	case ReduceScatter:
		total, first = total*uint64(len(g.members)), total*uint64(g.rank)
	case InclusiveScan:
		inputs = g.rank + 1
	case ExclusiveScan:
		inputs = g.rank
	}
	for offset := uint64(0); offset < total; offset += Capacity {
		n := min(total-offset, Capacity)
		var result unsafe.Pointer
		if g.foldsOnTheWay() {
			g.load(g.next()[:n], offset)
			result = g.meet(c.Arithmetic, n)
		} else {
			g.load(g.contribution(n), offset)
			all := g.gather(n)
			if result = g.result(); inputs == 0 {
				clear(memory.Bytes(result, n))
			} else {
				c.Fold(result, all[:inputs], n)
			}
		}
		if from, to := max(offset, first), min(offset+n, first+c.bytes()); from < to {
			g.store(from-first, unsafe.Add(result, from-offset), to-from)
		}
	}
}

// goesWide picks one meeting for a reduction of middling size among members that are each alone on their host.
// The direct algorithm would cross the network six times.
func (g *Group) goesWide() bool {
	n := g.call.bytes()
	return len(g.onHost) == len(g.members) && !g.flat() && n > Capacity && n <= wideCapacity &&
		g.call.Kind == Reduce && g.foldsOnTheWay() && g.settings.Algorithm == "auto" && g.hasScratch()
}

func (g *Group) reduceWide() {
	n := g.call.bytes()
	g.next()
	g.result()
	g.wide = slices.Grow(g.wide[:0], int(n))[:n]
	g.load(g.wide, 0)
	g.meetLeaders(g.call.Arithmetic, g.wide)
	g.store(0, memory.Pointer(g.wide), n)
}
