package collective

import (
	"encoding/binary"
	"slices"

	"goshmem/impl/memory"
)

// Reductions across hosts are faster with scratch memory, which is far larger than a slot. So a group takes it at the
// first call that can use it. If any member has none left, the group does without from then on.

// hasScratch reports whether every member has scratch. All ask at the same point of a call.
func (g *Group) hasScratch() bool {
	if g.scratch == nil {
		g.scratch = make([]uint16, len(g.members))
		binary.LittleEndian.PutUint16(g.contribution(2), g.takeScratch())
		for member, place := range g.gather(2) {
			g.scratch[member] = binary.LittleEndian.Uint16(memory.Bytes(place, 2))
		}
		if slices.Contains(g.scratch, unknownSlot) {
			g.returnScratch()
		}
	}
	return len(g.scratch) > 0
}

func (g *Group) scratchOf(member int) memory.Address {
	return memory.Address{Offset: g.layout.slotAt(uint64(g.scratch[member]))}
}

// takeScratch returns the first place of a run, or unknownSlot.
func (f *Fabric) takeScratch() uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := len(f.spareScratch) - 1; last >= 0 {
		place := f.spareScratch[last]
		f.spareScratch = f.spareScratch[:last]
		return place
	}
	if f.used-f.slots == f.layout.scratches*f.layout.scratchRun {
		return unknownSlot
	}
	return uint16(f.takePlaces(f.layout.scratchRun))
}

func (g *Group) returnScratch() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.scratch) > 0 && g.scratch[g.rank] != unknownSlot {
		g.spareScratch = append(g.spareScratch, g.scratch[g.rank])
	}
	g.scratch = []uint16{}
}
