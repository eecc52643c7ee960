package collective

import (
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/symaddr"
)

// Check refuses a call whose arguments are wrong in themselves, and finds its buffers' symmetric addresses.
func (g *Group) Check(c *Call) error {
	if c.Kind == Sync {
		return nil
	}
	size := uint64(len(g.members))
	if c.Kind == AllToAll && (int64(c.DestStride) < 1 || int64(c.SourceStride) < 1) {
		return diag.Argument.Errorf("the strides are %d for dest and %d for source. Each must be at least 1", int64(c.DestStride), int64(c.SourceStride))
	}
	if _, ok := memory.Multiply(c.Count, c.Width, size, max(c.DestStride, c.SourceStride, 1)); !ok {
		return symaddr.TooMany(c.Count, c.Width)
	}
	dest, source := c.Count, c.Count // in elements
	var err error
	switch c.Kind {
	case Broadcast:
		if c.Root < 0 || c.Root >= int(size) {
			return diag.Argument.Errorf("the root %d is outside 0..%d. It counts within %s", c.Root, size-1, g.name)
		}
		if g.rank != c.Root {
			source = 0
		}
	case Collect: // a member that brings nothing still receives
		err = g.addresses.RequireSameProgram("dest", c.Dest.Pointer, g.members...)
	case FCollect:
		dest *= size
	case ReduceScatter:
		source *= size
	case AllToAll:
		if c.Count > 0 {
			dest = (c.Count*size-1)*c.DestStride + 1
			source = (c.Count*size-1)*c.SourceStride + 1
		}
	case AllToAllV:
		dest, err = extentOf("dest", c.Varied.DestCounts, c.Varied.DestOffsets, c.Width)
		if err == nil {
			source, err = extentOf("source", c.Varied.SourceCounts, c.Varied.SourceOffsets, c.Width)
		}
	}
	if err == nil && dest > 0 {
		c.Dest.At, err = g.addresses.Resolve("dest", c.Dest.Pointer, dest*c.Width, g.members...)
	}
	if err == nil && source > 0 && (c.Kind == AllToAllV || !g.addresses.IsConstant(c.Source.Pointer, source*c.Width)) {
		c.Source.At, err = g.addresses.Resolve("source", c.Source.Pointer, source*c.Width, g.members...)
	}
	if err == nil {
		err = checkOverlap(c, uint64(g.rank), size, dest*c.Width, source*c.Width)
	}
	return err
}

// extentOf returns how many elements of a buffer the parts of an alltoallv extend over.
func extentOf(buffer string, counts, offsets []uint64, width uint64) (end uint64, err error) {
	if counts == nil || offsets == nil {
		return 0, diag.Argument.Errorf("%s_counts or %s_offsets is NULL. Each needs an entry for every member", buffer, buffer)
	}
	for member, count := range counts {
		if count == 0 {
			continue
		}
		if _, ok := memory.Multiply(max(count, offsets[member]), width); !ok {
			return 0, diag.Argument.Errorf("%s, entry %d: %w", buffer, member, symaddr.TooMany(max(count, offsets[member]), width))
		}
		end = max(end, offsets[member]+count)
	}
	return end, nil
}

// checkOverlap refuses the ways of working in place whose result would depend on timing.
func checkOverlap(c *Call, rank, size, destBytes, sourceBytes uint64) error {
	shift := uint64(uintptr(c.Dest.Pointer) - uintptr(c.Source.Pointer))
	if size == 1 || destBytes == 0 || sourceBytes == 0 || (shift >= sourceBytes && -shift >= destBytes) {
		return nil
	}
	switch c.Kind {
	case AllToAll:
		if shift == 0 { // strided elements may interleave, and a program of tests-sos passes arrays that are too short
			return diag.Argument.Errorf("dest and source are the same array. An alltoall cannot work in place; use two arrays")
		}
	case AllToAllV:
		return checkParts(c.Varied, int(rank), shift, c.Width)
	case Broadcast, Reduce, InclusiveScan, ExclusiveScan, ReduceScatter:
		if shift != 0 && !c.SpareRoot && (c.Kind != ReduceScatter || shift != rank*destBytes) {
			return diag.Argument.Errorf("dest and source overlap, %d bytes apart. They must be the same array or separate ones", int64(shift))
		}
	}
	return nil
}

// checkParts refuses an alltoallv that receives over something it sends. Dest lies shift bytes after source.
func checkParts(v *Varied, rank int, shift, width uint64) error {
	for from, received := range v.DestCounts {
		for to, sent := range v.SourceCounts {
			apart := shift + (v.DestOffsets[from]-v.SourceOffsets[to])*width
			staysPut := from == rank && to == rank && apart == 0
			if received > 0 && sent > 0 && !staysPut && (apart < sent*width || -apart < received*width) {
				return diag.Argument.Errorf("part %d of dest overlaps part %d of source. An alltoallv cannot work in place; use two arrays", from, to)
			}
		}
	}
	return nil
}
