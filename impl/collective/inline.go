package collective

import (
	"slices"
	"unsafe"

	"goshmem/impl/memory"
)

// load copies part of the source into a payload.
func (g *Group) load(payload []byte, offset uint64) error {
	source := unsafe.Add(g.call.Source.Pointer, offset)
	return g.router.CopyWithHost(source, memory.Pointer(payload), source, uint64(len(payload)))
}

// store copies a result into part of dest.
func (g *Group) store(offset uint64, result unsafe.Pointer, n uint64) error {
	dest := unsafe.Add(g.call.Dest.Pointer, offset)
	return g.router.CopyWithHost(dest, dest, result, n)
}

func (g *Group) broadcastInline() error {
	c := &g.call
	for offset := uint64(0); offset < c.bytes(); offset += Capacity {
		n := min(c.bytes()-offset, Capacity)
		mine := g.enter()
		if g.rank == c.Root {
			if err := g.load(mine[:n], offset); err != nil {
				return err
			}
		}
		data, err := g.broadcast(c.Root, n)
		if err == nil && (g.rank != c.Root || !c.SpareRoot) {
			err = g.store(offset, data, n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *Group) concatenateInline(longest uint64, partOf func(member int) partition) error {
	for offset := uint64(0); offset < longest; offset += Capacity {
		inRound := func(n uint64) uint64 { return min(n-min(n, offset), Capacity) }
		mine := g.contribution(inRound(longest))
		if err := g.load(mine[:inRound(g.call.bytes())], offset); err != nil {
			return err
		}
		all, err := g.gather(inRound(longest))
		if err != nil {
			return err
		}
		for member, data := range all {
			part := partOf(member)
			if err := g.store(part.dest+offset, data, inRound(part.n)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Group) allToAllInline() error {
	block, size := g.call.bytes(), uint64(len(g.members))
	for offset, step := uint64(0), Capacity/size; offset < block; offset += step {
		n := min(block-offset, step)
		mine := g.contribution(n * size)
		for member := range size {
			if err := g.load(mine[member*n:][:n], member*block+offset); err != nil {
				return err
			}
		}
		all, err := g.gather(n * size)
		if err != nil {
			return err
		}
		for member, data := range all {
			if err := g.store(uint64(member)*block+offset, unsafe.Add(data, uint64(g.rank)*n), n); err != nil {
				return err
			}
		}
	}
	return nil
}

// foldsOnTheWay reports whether a round may combine partial results, or each member needs every input.
func (g *Group) foldsOnTheWay() bool {
	return (g.call.Kind == Reduce || g.call.Kind == ReduceScatter) && g.call.Associative()
}

// reduceInline serves reductions, scattered or not, and scans.
func (g *Group) reduceInline() error {
	c := &g.call
	total := c.bytes()
	var first uint64 // of the bytes that this PE gets
	if c.Kind == ReduceScatter {
		first = total * uint64(g.rank)
		total *= uint64(len(g.members))
	}
	for offset := uint64(0); offset < total; offset += Capacity {
		n := min(total-offset, Capacity)
		var (
			result unsafe.Pointer
			err    error
		)
		if !g.foldsOnTheWay() {
			result, err = g.gatherAndFold(offset, n)
		} else if err = g.load(g.enter()[:n], offset); err == nil {
			result, err = g.reduce(c.Arithmetic, n)
		}
		from, to := max(offset, first), min(offset+n, first+c.bytes())
		if err == nil && from < to {
			err = g.store(from-first, unsafe.Add(result, from-offset), to-from)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// gatherAndFold folds part of those members' sources that this PE's result depends on.
func (g *Group) gatherAndFold(offset, n uint64) (unsafe.Pointer, error) {
	if err := g.load(g.contribution(n), offset); err != nil {
		return nil, err
	}
	inputs, err := g.gather(n)
	if err != nil {
		return nil, err
	}
	switch g.call.Kind {
	case InclusiveScan:
		inputs = inputs[:g.rank+1]
	case ExclusiveScan:
		inputs = inputs[:g.rank]
	}
	result := g.result()
	if len(inputs) == 0 {
		clear(memory.Bytes(result, n))
	} else {
		g.call.Fold(result, inputs, n)
	}
	return result, nil
}

// suitsWide picks one round for a reduction of middling size among members that are each alone on their host.
// The direct algorithm would cross the network six times.
func (g *Group) suitsWide() bool {
	n := g.call.bytes()
	return len(g.onHost) == len(g.members) && !g.Flat() && n > Capacity && n <= wideCapacity &&
		g.call.Kind == Reduce && g.foldsOnTheWay() && g.settings.Algorithm == "auto"
}

func (g *Group) reduceWide() error {
	if err := g.agreeOnScratch(); err != nil {
		return err
	}
	if !g.hasScratch() {
		return g.reduceWithoutScratch()
	}
	n := g.call.bytes()
	g.enter()
	g.result()
	g.wide = slices.Grow(g.wide[:0], int(n))[:n]
	if err := g.load(g.wide, 0); err != nil {
		return err
	}
	if err := g.reduceAmongLeaders(g.call.Arithmetic, g.wide); err != nil {
		return err
	}
	if g.mismatch != nil {
		return g.mismatch
	}
	return g.store(0, memory.Pointer(g.wide), n)
}

func (g *Group) reduceWithoutScratch() error {
	if g.call.algorithm == direct {
		return g.reduceDirect()
	}
	return g.reduceInline()
}
