package main

/*
#include "entry/calls.h"
*/
import "C"

import (
	"errors"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/collective"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

func completionOf(value C.int) route.Completion { return value == C.GS_NONBLOCKING }

// validContext is for the routines that refuse the invalid context too.
func validContext(site *C.struct_gs_site, handle C.uintptr_t) *impl.Context {
	context, err := current(site).Context(impl.Handle(handle))
	check(site, err)
	return context
}

//export go_transfer
func go_transfer(t *C.struct_gs_transfer) {
	defer contain(&t.site)
	context, call := validContext(&t.site, t.context), callOf(&t.site)
	transfer := impl.Transfer{
		Dest: t.dest, Source: t.source, Width: uint64(t.width), Block: uint64(t.block), Blocks: uint64(t.blocks),
		DestStride: int64(t.dest_stride), SourceStride: int64(t.source_stride), PE: int(t.pe), Completion: completionOf(t.completion),
	}
	switch s := &t.signal; t.direction {
	case C.GS_PUT:
		check(&t.site, context.Put(call, &transfer))
	case C.GS_GET:
		check(&t.site, context.Get(call, &transfer))
	default:
		check(&t.site, context.PutSignal(call, &transfer, impl.Signal{Word: s.word, Value: uint64(s.value), Op: int(s.op), Width: uint8(s.width)}))
	}
}

//export go_atomic
func go_atomic(a *C.struct_gs_atomic) {
	defer contain(&a.site)
	context := validContext(&a.site, a.context)
	if a.completion == C.GS_NONBLOCKING {
		result[byte](&a.site, "fetch", a.fetched)
	}
	op := memory.Atomic{Op: memory.AtomicOp(a.op), Width: uint8(a.width), Operand: uint64(a.operand), Compare: uint64(a.compare)}
	check(&a.site, context.Atomic(callOf(&a.site), a.word, op, a.fetched, int(a.pe), completionOf(a.completion)))
}

//export go_watch
func go_watch(w *C.struct_gs_watch) C.size_t {
	defer contain(&w.site)
	watch := impl.Watch{
		Words: w.words, Count: uint64(w.count), Element: memory.Element(w.element), Comparison: impl.Comparison(w.comparison),
		Values: w.values, Vector: bool(w.vector), Status: (*int32)(w.status), Indices: (*uint64)(w.indices),
		Quorum: impl.Quorum(w.quorum), Completion: completionOf(w.completion),
	}
	found, err := current(&w.site).Watch(callOf(&w.site), &watch)
	check(&w.site, err)
	w.seen = C.uint64_t(watch.Seen)
	return C.size_t(found)
}

//export go_order
func go_order(site *C.struct_gs_site, handle C.uintptr_t, kind C.int, pes unsafe.Pointer, count C.size_t) {
	defer contain(site)
	switch context := contextOf(site, handle); {
	case context == nil:
	case kind == C.GS_FENCE:
		context.Fence(callOf(site))
	case kind == C.GS_QUIET:
		context.Quiet(callOf(site))
	case count > 1<<31 || (pes == nil && count > 0):
		check(site, errors.New("target_pes and npes describe no list of PEs. Pass an array and its length"))
	case count > 0:
		check(site, context.QuietPEs(callOf(site), unsafe.Slice((*int32)(pes), count)))
	}
}

//export go_lock
func go_lock(site *C.struct_gs_site, lock unsafe.Pointer, completion C.int) C.int {
	defer contain(site)
	acquired, err := current(site).Lock(callOf(site), lock, completionOf(completion))
	check(site, err)
	return truth(acquired)
}

//export go_unlock
func go_unlock(site *C.struct_gs_site, lock unsafe.Pointer) {
	defer contain(site)
	check(site, current(site).Unlock(callOf(site), lock))
}

func syncCall(site *C.struct_gs_site) *collective.Call { return &collective.Call{Call: callOf(site)} }

//export go_resume_sync
func go_resume_sync(site *C.struct_gs_site, handle C.uintptr_t) {
	defer contain(site)
	teamOf(site, handle).ResumeSync(callOf(site))
}

//export go_collective
func go_collective(c *C.struct_gs_collective) C.int {
	site := &c.site
	defer contain(site)
	pe := current(site)
	var call collective.Call // filled in place: copying a literal this large stalls on its own stores
	call.Call, call.Kind, call.Root = callOf(site), collective.Kind(max(c.kind, C.GS_SYNC)), int(c.root)
	call.Element, call.Reduction = memory.Element(c.element), memory.Reduction(c.reduction)
	call.Dest.Pointer, call.Source.Pointer, call.Count, call.Width = c.dest, c.source, uint64(c.count), uint64(c.width)
	call.DestStride, call.SourceStride = uint64(c.dest_stride), uint64(c.source_stride)
	if c.kind == C.GS_BARRIER {
		pe.DefaultContext().Quiet(call.Call)
	}
	if c.active {
		group, err := pe.OnActiveSet(impl.ActiveSet{Start: int(c.start), LogStride: int(c.log_stride), Size: int(c.size), Sync: c.sync}, &call)
		check(site, err)
		check(site, pe.Collective(group, &call))
		return 0
	}
	team, err := pe.Team(impl.Handle(c.team))
	check(site, err)
	if c.kind == C.GS_ALLTOALLV {
		list := func(p *C.size_t) []uint64 {
			if p == nil {
				return nil
			}
			return unsafe.Slice((*uint64)(p), team.Size())
		}
		call.Varied = &collective.Varied{
			DestCounts: list(c.dest_counts), DestOffsets: list(c.dest_offsets), SourceCounts: list(c.source_counts), SourceOffsets: list(c.source_offsets),
		}
	}
	check(site, pe.Collective(team.Group(), &call))
	return 0
}
