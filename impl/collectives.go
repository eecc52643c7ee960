package impl

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// Collective checks a call's arguments and performs it on a group. Of the buffers, the caller sets the pointers.
//
// The calls below it nest as little as they can. A processor predicts only so many returns, entering Go uses ten of
// them, and each one beyond costs a small collective 10 ns.
func (pe *PE) Collective(group *collective.Group, c *collective.Call) error {
	if err := pe.checkCollective(group, c); err != nil {
		return err
	}
	if pe.recorder != nil {
		defer endCollective(pe.recorder.Begin(c.Call), group, c)
	}
	return group.Run(c)
}

// Group is the team as Collective takes it.
func (t *Team) Group() *collective.Group { return t.group }

// ActiveSet is a group that the deprecated collectives name in each call.
type ActiveSet struct {
	Start, LogStride, Size int
	Sync                   unsafe.Pointer
}

// OnActiveSet gives a call the meaning that it has on an active set, and returns the set as Collective takes it.
func (pe *PE) OnActiveSet(set ActiveSet, c *collective.Call) (*collective.Group, error) {
	c.SpareRoot = c.Kind == collective.Broadcast
	picked := triplet{set.Start, 1, set.Size}
	if set.Size > 1 && set.LogStride >= 0 {
		picked.stride <<= min(set.LogStride, 31)
	}
	if offset := pe.rank - picked.start; !picked.within(pe.size) || (set.Size > 1 && set.LogStride < 0) {
		return nil, fmt.Errorf("PE_start %d, logPE_stride %d and PE_size %d reach outside PEs 0..%d. The stride is a power of two, given by "+
			"its logarithm", set.Start, set.LogStride, set.Size, pe.size-1)
	} else if offset < 0 || offset&(picked.stride-1) != 0 || offset >= picked.size*picked.stride {
		return nil, fmt.Errorf("the active set is %s, without this PE. Only its members may call", diag.PEs(picked.members()))
	}
	sync, err := pe.resolve("pSync", set.Sync, 8)
	if err == nil && pe.job.otherPrograms != nil {
		err = pe.requireSameProgram("pSync", set.Sync, picked.members()...)
	}
	if err != nil {
		return nil, err
	}
	if c.Set = diag.SetBySync; !pe.setsBySync.Load() {
		// Without threads the members' calls have one order, so all calls on the same PEs can share their state.
		c.Set, sync = diag.SetByMembers, memory.Address{}
		if picked.size == pe.size {
			return pe.world.group, nil
		}
	}
	key := collective.Key(2, uint64(picked.start), uint64(picked.stride), uint64(picked.size), uint64(sync.Segment), sync.Offset)
	return pe.fabric.ActiveSet(key, func() (string, []int) {
		name := "the active set of " + diag.PEs(picked.members())
		if c.Set == diag.SetBySync {
			name += monitored{pe}.Shareable(fmt.Sprintf(" with pSync at %v", sync))
		}
		return name, picked.members()
	})
}

// product multiplies, and reports false when the result is more than any memory.
func product(factors ...uint64) (uint64, bool) {
	result := uint64(1)
	for _, factor := range factors {
		high, low := bits.Mul64(result, factor)
		if result = low; high != 0 || low >= 1<<62 {
			return 0, false
		}
	}
	return result, true
}

func tooMany(count, width uint64) error {
	if int64(count) < 0 {
		return fmt.Errorf("the count %d (%d as a signed number) is more than any memory holds. Check how it is computed", count, int64(count))
	}
	return fmt.Errorf("%d elements of %d bytes are more than any memory holds. Check how the count is computed", count, width)
}

func (pe *PE) checkCollective(group *collective.Group, c *collective.Call) error {
	if c.Kind == collective.Sync {
		return nil
	}
	size := uint64(len(group.Members()))
	if c.Kind == collective.AllToAll && (int64(c.DestStride) < 1 || int64(c.SourceStride) < 1) {
		return fmt.Errorf("the strides are %d for dest and %d for source. Each must be at least 1", int64(c.DestStride), int64(c.SourceStride))
	}
	if _, ok := product(c.Count, c.Width, size, max(c.DestStride, c.SourceStride, 1)); !ok {
		return tooMany(c.Count, c.Width)
	}
	dest, source := c.Count, c.Count // in elements
	var err error
	switch c.Kind {
	case collective.Broadcast:
		if c.Root < 0 || c.Root >= int(size) {
			return fmt.Errorf("the root %d is outside 0..%d. It counts within %s", c.Root, size-1, group.Name())
		}
		if group.Rank() != c.Root {
			source = 0
		}
	case collective.Collect: // a member that brings nothing still receives
		err = pe.requireSameProgram("dest", c.Dest.Pointer, group.Members()...)
	case collective.FCollect:
		dest *= size
	case collective.ReduceScatter:
		source *= size
	case collective.AllToAll:
		if c.Count > 0 {
			dest, source = (c.Count*size-1)*c.DestStride+1, (c.Count*size-1)*c.SourceStride+1
		}
	case collective.AllToAllV:
		if dest, err = reach("dest", c.Varied.DestCounts, c.Varied.DestOffsets, c.Width); err == nil {
			source, err = reach("source", c.Varied.SourceCounts, c.Varied.SourceOffsets, c.Width)
		}
	}
	if err == nil && dest > 0 {
		c.Dest.At, err = pe.resolve("dest", c.Dest.Pointer, dest*c.Width, group.Members()...)
	}
	if err == nil && source > 0 && (c.Kind == collective.AllToAllV || !pe.isConstant(c.Source.Pointer, source*c.Width)) {
		c.Source.At, err = pe.resolve("source", c.Source.Pointer, source*c.Width, group.Members()...)
	}
	if err == nil {
		err = checkOverlap(c, uint64(group.Rank()), size, dest*c.Width, source*c.Width)
	}
	return err
}

// reach returns how many elements of a buffer the parts of an alltoallv extend over.
func reach(buffer string, counts, offsets []uint64, width uint64) (end uint64, err error) {
	if counts == nil || offsets == nil {
		return 0, fmt.Errorf("%s_counts or %s_offsets is NULL. Each needs an entry for every member", buffer, buffer)
	}
	for member, count := range counts {
		if count == 0 {
			continue
		}
		if _, ok := product(max(count, offsets[member]), width); !ok {
			return 0, fmt.Errorf("%s, entry %d: %w", buffer, member, tooMany(max(count, offsets[member]), width))
		}
		end = max(end, offsets[member]+count)
	}
	return end, nil
}

// checkOverlap refuses the ways of working in place whose result would depend on timing.
func checkOverlap(c *collective.Call, rank, size, destBytes, sourceBytes uint64) error {
	shift := uint64(uintptr(c.Dest.Pointer) - uintptr(c.Source.Pointer))
	if size == 1 || destBytes == 0 || sourceBytes == 0 || (shift >= sourceBytes && -shift >= destBytes) {
		return nil
	}
	switch c.Kind {
	case collective.AllToAll:
		if shift == 0 { // strided elements may interleave, and a program of tests-sos passes arrays that are too short
			return errors.New("dest and source are the same array. An alltoall cannot work in place; use two arrays")
		}
	case collective.AllToAllV:
		return checkParts(c.Varied, int(rank), shift, c.Width)
	case collective.Broadcast, collective.Reduce, collective.InclusiveScan, collective.ExclusiveScan, collective.ReduceScatter:
		if shift != 0 && !c.SpareRoot && (c.Kind != collective.ReduceScatter || shift != rank*destBytes) {
			return fmt.Errorf("dest and source overlap, %d bytes apart. They must be the same array or separate ones", int64(shift))
		}
	}
	return nil
}

// checkParts refuses an alltoallv that receives over something it sends. Dest lies shift bytes after source.
func checkParts(v *collective.Varied, rank int, shift, width uint64) error {
	for from, received := range v.DestCounts {
		for to, sent := range v.SourceCounts {
			apart := shift + (v.DestOffsets[from]-v.SourceOffsets[to])*width
			staysPut := from == rank && to == rank && apart == 0
			if received > 0 && sent > 0 && !staysPut && (apart < sent*width || -apart < received*width) {
				return fmt.Errorf("part %d of dest overlaps part %d of source. An alltoallv cannot work in place; use two arrays", from, to)
			}
		}
	}
	return nil
}
