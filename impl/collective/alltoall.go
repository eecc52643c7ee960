package collective

import (
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// staggered yields every member, starting after this one so that no PE is everybody's first, and this one last.
func (g *Group) staggered(yield func(member int) bool) {
	for step := 1; step <= len(g.members); step++ {
		if !yield((g.rank + step) % len(g.members)) {
			return
		}
	}
}

// finish ends a direct algorithm: nobody returns while another still uses its buffers.
func (g *Group) finish() error {
	if err := g.context.Quiet(nil); err != nil {
		return err
	}
	return g.sync()
}

func (g *Group) allToAllDirect() error {
	c := &g.call
	shape := memory.Shape{Rows: c.Count, RowBytes: c.Width, LocalPitch: c.SourceStride * c.Width, RemotePitch: c.DestStride * c.Width}
	to := c.Dest.At.Add(uint64(g.rank) * c.Count * shape.RemotePitch)
	sourceBlock := c.Count * shape.LocalPitch
	if c.SourceStride == 1 && c.DestStride == 1 {
		shape = memory.Contiguous(c.bytes())
	}
	if err := g.sync(); err != nil {
		return err
	}
	for member := range g.staggered {
		from := unsafe.Add(c.Source.Pointer, uint64(member)*sourceBlock)
		if err := g.context.Put(g.members[member], to, from, shape, route.Nonblocking); err != nil {
			return err
		}
	}
	return g.finish()
}

// descriptor tells a member where its part of another's alltoallv source lies.
type descriptor struct {
	at memory.Address
	n  uint64
}

const descriptorSize = uint64(unsafe.Sizeof(descriptor{}))

// descriptorTable is this PE's, by member.
func (g *Group) descriptorTable() []descriptor {
	return unsafe.Slice((*descriptor)(g.router.Local(g.slotOf(g.rank).Add(g.layout.tableAt))), len(g.members))
}

// allToAllV lets each member fetch its parts, by the descriptors that the others list in their slots.
func (g *Group) allToAllV() error {
	c, v := &g.call, g.call.Varied
	table := g.descriptorTable()
	for member := range table {
		table[member] = descriptor{c.Source.At.Add(v.SourceOffsets[member] * c.Width), v.SourceCounts[member] * c.Width}
	}
	if err := g.sync(); err != nil {
		return err
	}
	parts, err := g.fetchDescriptors()
	if err != nil {
		return err
	}
	for member := range g.staggered {
		if sent := parts[member].n / c.Width; sent != v.DestCounts[member] {
			return g.withdraw(diag.Mismatch.Errorf("counts differ: PE %d sends %d elements, but dest_counts[%d] is %d. Each sender's "+
				"source_counts entry must equal its receiver's dest_counts entry", g.members[member], sent, member, v.DestCounts[member]))
		}
	}
	for member := range g.staggered {
		part := parts[member]
		if part.n == 0 {
			continue
		}
		into := unsafe.Add(c.Dest.Pointer, v.DestOffsets[member]*c.Width)
		if err := g.context.Get(g.members[member], part.at, into, memory.Contiguous(part.n), route.Nonblocking); err != nil {
			return err
		}
	}
	return g.finish()
}

func (g *Group) fetchDescriptors() ([]descriptor, error) {
	parts := make([]descriptor, len(g.members))
	for member := range g.staggered {
		if err := g.findSlot(member); err != nil {
			return nil, err
		}
		entry := g.slotOf(member).Add(g.layout.tableAt + uint64(g.rank)*descriptorSize)
		err := g.context.Get(g.members[member], entry, unsafe.Pointer(&parts[member]), memory.Contiguous(descriptorSize), route.Nonblocking)
		if err != nil {
			return nil, err
		}
	}
	return parts, g.context.Quiet(nil)
}
