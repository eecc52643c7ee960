package collective

import (
	"fmt"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// peers yields every member, starting after this one so that no PE is everybody's first, and this one last.
func (g *Group) peers(yield func(member int) bool) {
	for step := 1; step <= len(g.members) && yield((g.rank+step)%len(g.members)); step++ {
	}
}

// finish ends a direct algorithm: nobody returns while another still uses its buffers.
func (g *Group) finish() {
	g.lane.Quiet(nil)
	g.sync()
}

func (g *Group) allToAllDirect() {
	c := &g.call
	shape := memory.Shape{Rows: c.Count, RowBytes: c.Width, LocalPitch: c.SourceStride * c.Width, RemotePitch: c.DestStride * c.Width}
	to, sourceBlock := c.Dest.At.Add(uint64(g.rank)*c.Count*shape.RemotePitch), c.Count*shape.LocalPitch
	if c.SourceStride == 1 && c.DestStride == 1 {
		shape = memory.Contiguous(c.bytes())
	}
	g.sync()
	for member := range g.peers {
		g.lane.Put(g.members[member], to, unsafe.Add(c.Source.Pointer, uint64(member)*sourceBlock), shape, route.Nonblocking)
	}
	g.finish()
}

// offer tells a member where its part of another's alltoallv source lies.
type offer struct {
	at memory.Address
	n  uint64
}

const offerSize = uint64(unsafe.Sizeof(offer{}))

// allToAllV lets each member fetch its parts, from the places that the others list in their slots.
func (g *Group) allToAllV() error {
	c, v := &g.call, g.call.Varied
	table := unsafe.Slice((*offer)(g.router.Local(g.slotOf(g.rank).Add(g.layout.tableAt))), len(g.members))
	for member := range table {
		table[member] = offer{c.Source.At.Add(v.SourceOffsets[member] * c.Width), v.SourceCounts[member] * c.Width}
	}
	g.sync()
	offers := make([]offer, len(g.members))
	for member := range g.peers {
		entry := g.slotOf(member).Add(g.layout.tableAt + uint64(g.rank)*offerSize)
		g.lane.Get(g.members[member], entry, unsafe.Pointer(&offers[member]), memory.Contiguous(offerSize), route.Nonblocking)
	}
	g.lane.Quiet(nil)
	for member := range g.peers {
		if n := v.DestCounts[member] * c.Width; offers[member].n != n {
			return fmt.Errorf("counts differ: PE %d sends %d elements, but dest_counts[%d] is %d. Each sender's source_counts entry must "+
				"equal its receiver's dest_counts entry", g.members[member], offers[member].n/c.Width, member, v.DestCounts[member])
		} else if n > 0 {
			into := unsafe.Add(c.Dest.Pointer, v.DestOffsets[member]*c.Width)
			g.lane.Get(g.members[member], offers[member].at, into, memory.Contiguous(n), route.Nonblocking)
		}
	}
	g.finish()
	return nil
}
