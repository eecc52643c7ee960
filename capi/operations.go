package main

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
#include "entry/calls.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/diag"
	"goshmem/impl/ivar"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

func callOf(site *C.struct_gs_site) diag.Call { return instance.CallAt(unsafe.Pointer(site)) }

func contextOf(call diag.Call, handle C.uintptr_t) (*impl.PE, *impl.Context, error) {
	pe, err := instance.PE(call)
	if err != nil {
		return nil, nil, err
	}
	context, err := pe.Context(impl.Handle(handle))
	return pe, context, err
}

//export go_require_pe
func go_require_pe(site *C.struct_gs_site) {
	instance.Run(callOf(site), func(*impl.PE) error { return nil })
}

//export go_transfer
func go_transfer(t *C.struct_gs_transfer) {
	call := callOf(&t.site)
	defer instance.Contain(call)
	pe, context, err := contextOf(call, t.context)
	if err == nil {
		err = pe.Transfer(call, context, impl.Transfer{
			Direction:    impl.Direction(t.direction),
			Completion:   route.Completion(t.completion),
			Dest:         t.dest,
			Source:       t.source,
			Width:        uint64(t.width),
			Block:        uint64(t.block),
			Blocks:       uint64(t.blocks),
			DestStride:   int64(t.dest_stride),
			SourceStride: int64(t.source_stride),
			PE:           int(t.pe),
			Signal:       impl.Signal{Word: t.signal.word, Value: uint64(t.signal.value), Op: impl.SignalOp(t.signal.op), Width: uint8(t.signal.width)},
		})
	}
	instance.Check(call, err)
}

//export go_atomic
func go_atomic(a *C.struct_gs_atomic) {
	call := callOf(&a.site)
	defer instance.Contain(call)
	pe, context, err := contextOf(call, a.context)
	if err == nil {
		err = pe.Atomic(call, context, impl.Atomic{
			Atomic:     memory.Atomic{Op: memory.AtomicOp(a.op), Width: uint8(a.width), Operand: uint64(a.operand), Compare: uint64(a.compare)},
			Word:       a.word,
			Fetched:    a.fetched,
			PE:         int(a.pe),
			Completion: route.Completion(a.completion),
		})
	}
	instance.Check(call, err)
}

//export go_await
func go_await(c *C.struct_gs_condition) C.size_t {
	call := callOf(&c.site)
	defer instance.Contain(call)
	condition := ivar.Condition{
		Words:      c.words,
		Count:      uint64(c.count),
		Element:    memory.Element(c.element),
		Comparison: ivar.Comparison(c.comparison),
		Values:     c.values,
		Vector:     bool(c.vector),
		Status:     (*int32)(c.status),
		Indices:    (*uint64)(c.indices),
		Quorum:     ivar.Quorum(c.quorum),
		Completion: route.Completion(c.completion),
	}
	var result ivar.Result
	pe, err := instance.PE(call)
	if err == nil {
		result, err = pe.Await(call, condition)
	}
	if instance.Check(call, err) != 0 && condition.Quorum == ivar.Any {
		return ivar.NoIndex // since 0 would name a word
	}
	c.seen = C.uint64_t(result.Seen)
	return C.size_t(result.Value)
}

// go_order ignores the invalid context, as the specification asks.
//
//export go_order
func go_order(site *C.struct_gs_site, handle C.uintptr_t, kind C.int, pes unsafe.Pointer, count C.size_t) {
	call := callOf(site)
	defer instance.Contain(call)
	pe, context, err := contextOf(call, handle)
	switch {
	case pe != nil && handle == 0:
		return
	case err != nil:
	case kind == C.GS_FENCE:
		err = pe.Fence(call, context)
	case kind == C.GS_QUIET:
		err = pe.Quiet(call, context, nil)
	case count > 1<<31 || (pes == nil && count > 0):
		err = diag.Argument.Errorf("target_pes and npes describe no list of PEs. Pass an array and its length")
	case count > 0:
		err = pe.Quiet(call, context, unsafe.Slice((*int32)(pes), count))
	}
	instance.Check(call, err)
}

//export go_lock
func go_lock(site *C.struct_gs_site, lock unsafe.Pointer, completion C.int) C.bool {
	call := callOf(site)
	var acquired bool
	instance.Run(call, func(pe *impl.PE) (err error) {
		acquired, err = pe.Lock(call, lock, route.Completion(completion))
		return err
	})
	return C.bool(acquired)
}

//export go_unlock
func go_unlock(site *C.struct_gs_site, lock unsafe.Pointer) {
	call := callOf(site)
	instance.Run(call, func(pe *impl.PE) error { return pe.Unlock(call, lock) })
}
