package impl

import (
	"fmt"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// ActiveSet is a group that the deprecated collectives name in each call.
type ActiveSet struct {
	Start, LogStride, Size int
	Sync                   unsafe.Pointer
}

// members refuses a set that reaches outside the job, or that a PE is not in.
func (set ActiveSet) members(rank, jobSize int) (Triplet, error) {
	picked := Triplet{Start: set.Start, Stride: 1, Size: set.Size}
	if set.Size > 1 && set.LogStride >= 0 {
		picked.Stride <<= min(set.LogStride, 31)
	}
	if !picked.within(jobSize) || (set.Size > 1 && set.LogStride < 0) {
		return picked, diag.Argument.Errorf("PE_start %d, logPE_stride %d and PE_size %d reach outside PEs 0..%d. The stride is a power of "+
			"two, given by its logarithm", set.Start, set.LogStride, set.Size, jobSize-1)
	}
	if offset := rank - picked.Start; offset < 0 || offset&(picked.Stride-1) != 0 || offset >= picked.Size*picked.Stride {
		return picked, diag.Argument.Errorf("the active set is %s, without this PE. Only its members may call", diag.PEs(picked.members()))
	}
	return picked, nil
}

// OnActiveSet gives a call the meaning that it has on an active set, and returns the set as Collective takes it.
func (pe *PE) OnActiveSet(set ActiveSet, c *collective.Call) (*collective.Group, error) {
	picked, err := set.members(pe.router.Rank, pe.router.Size)
	if err != nil {
		return nil, err
	}
	sync, err := pe.Addresses.Resolve("pSync", set.Sync, 8)
	if err == nil && pe.Addresses.OtherPrograms != nil {
		err = pe.Addresses.RequireSameProgram("pSync", set.Sync, picked.members()...)
	}
	if err != nil {
		return nil, err
	}
	c.SpareRoot = c.Kind == collective.Broadcast
	c.Set = diag.SetBySync
	if !pe.setsBySync.Load() {
		// Without threads the members' calls have one order, so all calls on the same PEs can share their state.
		c.Set = diag.SetByMembers
		sync = memory.Address{}
		if picked.Size == pe.router.Size {
			return pe.world.group, nil
		}
	}
	key := collective.Key(2, uint64(picked.Start), uint64(picked.Stride), uint64(picked.Size), uint64(sync.Segment), sync.Offset)
	return pe.workspace.ActiveSet(key, func() (string, []int) {
		name := "the active set of " + diag.PEs(picked.members())
		if c.Set == diag.SetBySync {
			name += pe.Addresses.Shareable(fmt.Sprintf(" with pSync at %v", sync))
		}
		return name, picked.members()
	})
}
