package collective

import (
	"encoding/binary"
	"slices"

	"goshmem/impl/memory"
)

// Reductions across hosts are faster with scratch memory, which is far larger than a slot. So a group takes it at the
// first call that can use it. If any member has none left, the group does without from then on.

// agreeOnScratch settles that, unless it is settled. All members call it at the same point of a call.
func (g *Group) agreeOnScratch() error {
	if g.scratch != nil {
		return nil
	}
	g.scratch = make([]uint16, len(g.members))
	g.scratch[g.rank] = g.take(&g.scratches)
	binary.LittleEndian.PutUint16(g.contribution(2), g.scratch[g.rank])
	all, err := g.gather(2)
	if g.mismatch != nil {
		g.returnScratch()
		g.scratch = nil // as on the members that were in another call
	}
	if err != nil {
		return err
	}
	for member, unit := range all {
		g.scratch[member] = binary.LittleEndian.Uint16(memory.Bytes(unit, 2))
	}
	if slices.Contains(g.scratch, unknownSlot) {
		g.returnScratch()
	}
	return nil
}

func (g *Group) hasScratch() bool { return len(g.scratch) > 0 }

func (g *Group) scratchOf(member int) memory.Address {
	return memory.Address{Offset: g.layout.unitAt(uint64(g.scratch[member]))}
}

func (g *Group) returnScratch() {
	if g.hasScratch() {
		g.giveBack(&g.scratches, g.scratch[g.rank])
	}
	g.scratch = []uint16{}
}
