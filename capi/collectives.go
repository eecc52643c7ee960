package main

/*
#include "entry/calls.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/collective"
	"goshmem/impl/collective/kernel"
	"goshmem/impl/memory"
)

//export go_collective
func go_collective(c *C.struct_gs_collective) C.int {
	var call collective.Call // filled in place: copying a literal this large stalls on its own stores
	call.Call = callOf(&c.site)
	defer instance.Contain(call.Call)
	pe, group, err := readCollective(c, &call)
	switch {
	case err != nil:
	case c.kind == C.GS_BARRIER:
		err = pe.QuietAndCollective(group, call)
	default:
		err = pe.Collective(group, call)
	}
	if err == nil && c.active {
		instance.PublishActiveSet(activeSetOf(c), group)
	}
	return C.int(instance.Check(call.Call, err))
}

// go_plan leaves mistakes to the go_collective that follows.
//
//export go_plan
func go_plan(c *C.struct_gs_collective, into *C.struct_gs_plan) {
	call := collective.Call{Call: callOf(&c.site)}
	defer instance.Contain(call.Call)
	*into = C.struct_gs_plan{}
	_, group, err := readCollective(c, &call)
	if err != nil {
		return
	}
	plan, valid := group.Plan(&call)
	*into = C.struct_gs_plan{
		valid: C.bool(valid), in_place: C.bool(plan.InPlace), signature: C.uint64_t(plan.Signature),
		source_bytes: C.size_t(plan.SourceBytes), dest_bytes: C.size_t(plan.DestBytes),
		first_input: C.int(plan.FirstInput), inputs: C.int(plan.Inputs),
		part_offset: C.size_t(plan.PartOffset), part_bytes: C.size_t(plan.PartBytes),
	}
	if plan.Folds {
		into.fold = (*[0]byte)(kernel.FoldInC)
	}
}

//export go_resume_round
func go_resume_round(c *C.struct_gs_collective) C.int {
	call := collective.Call{Call: callOf(&c.site)}
	defer instance.Contain(call.Call)
	_, group, err := readCollective(c, &call)
	if err == nil {
		err = group.ResumeRound(&call)
	}
	return C.int(instance.Check(call.Call, err))
}

// go_note_collective tells the profile of a call that the direct path has made.
//
//export go_note_collective
func go_note_collective(c *C.struct_gs_collective) {
	call := collective.Call{Call: callOf(&c.site)}
	defer instance.Contain(call.Call)
	if pe, group, err := readCollective(c, &call); err == nil {
		pe.NoteCollective(group, &call)
	}
}

// readCollective fills in a call's arguments, and returns where it is made.
func readCollective(c *C.struct_gs_collective, call *collective.Call) (*impl.PE, *collective.Group, error) {
	call.Kind = collective.Kind(max(c.kind, C.GS_SYNC))
	call.Root = int(c.root)
	call.Element, call.Reduction = memory.Element(c.element), memory.Reduction(c.reduction)
	call.Dest.Pointer, call.Source.Pointer = c.dest, c.source
	call.Count, call.Width = uint64(c.count), uint64(c.width)
	call.DestStride, call.SourceStride = uint64(c.dest_stride), uint64(c.source_stride)
	pe, err := instance.PE(call.Call)
	if err != nil {
		return nil, nil, err
	}
	group, err := groupOf(pe, c, call)
	return pe, group, err
}

func activeSetOf(c *C.struct_gs_collective) impl.ActiveSet {
	return impl.ActiveSet{Start: int(c.start), LogStride: int(c.log_stride), Size: int(c.size), Sync: c.sync}
}

// groupOf returns a call's team or active set, and fills in what depends on that.
func groupOf(pe *impl.PE, c *C.struct_gs_collective, call *collective.Call) (*collective.Group, error) {
	if c.active {
		return pe.OnActiveSet(activeSetOf(c), call)
	}
	team, err := pe.Team(impl.Handle(c.team))
	if err != nil {
		return nil, err
	}
	if c.kind == C.GS_ALL_TO_ALL_V {
		byMember := func(p *C.size_t) []uint64 {
			if p == nil {
				return nil
			}
			return unsafe.Slice((*uint64)(p), team.Size())
		}
		call.Varied = &collective.Varied{
			DestCounts: byMember(c.dest_counts), DestOffsets: byMember(c.dest_offsets),
			SourceCounts: byMember(c.source_counts), SourceOffsets: byMember(c.source_offsets),
		}
	}
	return team.Group(), nil
}
