package collective

import (
	"encoding/binary"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// algorithm is how a call moves its data.
type algorithm uint8

const (
	inline algorithm = iota // in the rounds' messages
	direct                  // between the members' buffers
)

// sign fixes the call's algorithm, and with it the signature that the next rounds compare.
func (g *Group) sign(chosen algorithm) {
	g.call.algorithm = chosen
	g.signature = g.call.signature()
}

// Run performs a call that moves data, or none.
func (g *Group) Run(call *Call) error {
	if err := g.begin(call); err != nil {
		return err
	}
	c := &g.call
	if c.Kind == Collect {
		return g.end(g.collect())
	}
	g.sign(g.chooseAlgorithm(c.bytes()))
	var err error
	switch {
	case c.Kind == AllToAllV:
		err = g.allToAllV()
	case c.bytes() == 0:
		err = g.sync()
	case c.Kind == AllToAll && c.algorithm == direct:
		err = g.allToAllDirect()
	case c.Kind == AllToAll:
		err = g.allToAllInline()
	case c.Kind == FCollect:
		err = g.concatenateBlocks()
	case c.Kind == Broadcast && c.algorithm == direct:
		err = g.broadcastDirect()
	case c.Kind == Broadcast:
		err = g.broadcastInline()
	case g.suitsWide():
		err = g.reduceWide()
	case c.algorithm == direct:
		err = g.reduceDirect()
	default:
		err = g.reduceInline()
	}
	return g.end(err)
}

// chooseAlgorithm picks one for blocks of n bytes, from facts that are the same on all members. Inline saves a round
// and costs a copy, so it wins while one round is enough.
func (g *Group) chooseAlgorithm(n uint64) algorithm {
	c, size := &g.call, uint64(len(g.members))
	if c.pattern != 0 {
		return c.algorithm
	}
	if n == 0 {
		return inline
	}
	if c.Kind == AllToAll && (c.DestStride != 1 || c.SourceStride != 1 || size*c.Width > Capacity) {
		return direct
	}
	if g.settings.Algorithm == "inline" || (c.reduces() && c.Source.At.Segment == memory.Control) {
		return inline
	}
	if !g.fitsOneRound(n) || g.settings.Algorithm == "direct" {
		return direct
	}
	return inline
}

// fitsOneRound reports whether an inline algorithm needs no more for blocks of n bytes.
func (g *Group) fitsOneRound(n uint64) bool {
	c, size := &g.call, uint64(len(g.members))
	if n > Capacity {
		return false
	}
	if c.Kind == AllToAll || c.Kind == ReduceScatter {
		n *= size
	}
	if !g.Flat() && c.Kind != Broadcast && !g.foldsOnTheWay() {
		n *= size
	}
	return n <= Capacity
}

func (g *Group) collect() error {
	c := &g.call
	g.sign(inline)
	binary.LittleEndian.PutUint64(g.contribution(8), c.bytes())
	lengths, err := g.gather(8)
	if err != nil {
		return err
	}
	starts := make([]uint64, len(g.members)+1)
	var longest uint64
	for member, p := range lengths {
		length := *(*uint64)(p)
		starts[member+1] = starts[member] + length
		longest = max(longest, length)
	}
	if longest == 0 {
		return nil
	}
	if c.Dest.At, err = g.addresses.Resolve("dest", c.Dest.Pointer, starts[len(g.members)]); err != nil {
		return g.withdraw(diag.Mismatch.Errorf("%w", err))
	}
	g.sign(g.chooseAlgorithm(longest))
	return g.concatenate(longest, func(member int) partition {
		return partition{dest: starts[member], n: starts[member+1] - starts[member]}
	})
}

func (g *Group) concatenateBlocks() error {
	block := g.call.bytes()
	return g.concatenate(block, func(member int) partition { return partition{dest: uint64(member) * block, n: block} })
}

// concatenate puts each member's source into its part of every dest.
func (g *Group) concatenate(longest uint64, partOf func(member int) partition) error {
	c := &g.call
	// A source within dest moves to its own part first, where no other member's data lands on it.
	last := partOf(len(g.members) - 1)
	shift := uint64(uintptr(c.Source.Pointer) - uintptr(c.Dest.Pointer))
	if shift < last.dest+last.n || -shift < c.bytes() {
		own := partOf(g.rank).dest
		if err := g.store(own, c.Source.Pointer, c.bytes()); err != nil {
			return err
		}
		c.Source = c.Dest.add(own)
	}
	if c.algorithm == direct {
		return g.runPipeline(longest, partOf)
	}
	return g.concatenateInline(longest, partOf)
}
