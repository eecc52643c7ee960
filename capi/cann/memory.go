package cann

/*
#include "../entry/cann.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/symheap"
)

func segmentOf(side C.aclshmem_mem_type_t) (memory.Segment, error) {
	switch side {
	case C.HOST_SIDE:
		return memory.DeviceHost, nil
	case C.DEVICE_SIDE:
		return memory.Device, nil
	}
	return 0, InvalidParam.Errorf("%d is not a kind of heap. Use DEVICE_SIDE or HOST_SIDE", side)
}

// lenient reports whether the PEs go on after a mistake in an allocation or a free, as CANN SHMEM's programs expect.
// A program that takes its errors back has the rules of that mode instead.
func lenient() bool { return !instance.ErrorsReturn() }

func allocate(site *C.struct_gs_site, side C.aclshmem_mem_type_t, request symheap.Request) (block unsafe.Pointer) {
	try(site, func(call diag.Call, s *state) (err error) {
		request.Lenient = lenient()
		if request.Segment, err = segmentOf(side); err != nil {
			return s.pe.Heap.Reject(call, request, err)
		}
		block, err = s.pe.Allocate(call, request)
		return err
	})
	return block
}

//export go_aclshmemx_malloc
func go_aclshmemx_malloc(site *C.struct_gs_site, size C.size_t, side C.aclshmem_mem_type_t) unsafe.Pointer {
	return allocate(site, side, symheap.Request{Size: uint64(size)})
}

//export go_aclshmemx_calloc
func go_aclshmemx_calloc(site *C.struct_gs_site, count, size C.size_t, side C.aclshmem_mem_type_t) unsafe.Pointer {
	return allocate(site, side, symheap.ZeroedArray(uint64(count), uint64(size)))
}

//export go_aclshmemx_align
func go_aclshmemx_align(site *C.struct_gs_site, alignment, size C.size_t, side C.aclshmem_mem_type_t) unsafe.Pointer {
	return allocate(site, side, symheap.Request{Size: uint64(size), Alignment: uint64(alignment)})
}

// go_aclshmemx_free finds the heap from the address.
//
//export go_aclshmemx_free
func go_aclshmemx_free(site *C.struct_gs_site, block unsafe.Pointer, _ C.aclshmem_mem_type_t) {
	if block == nil {
		return
	}
	call := callOf(site)
	defer instance.Contain(call)
	pe, err := instance.PE(call)
	if err != nil {
		report(call, err)
		return
	}
	if lenient() {
		err = pe.FreeLeniently(call, block)
	} else {
		err = pe.Free(call, block)
	}
	if diag.IsRefusal(err) {
		report(call, err)
		return
	}
	instance.Check(call, err)
}

// go_aclshmemx_get_heap_base gives NULL for a heap that has not been opened.
//
//export go_aclshmemx_get_heap_base
func go_aclshmemx_get_heap_base(site *C.struct_gs_site, side C.aclshmem_mem_type_t) (base unsafe.Pointer) {
	try(site, func(_ diag.Call, s *state) error {
		segment, err := segmentOf(side)
		if heap := s.pe.Accelerator.Heap(segment); err == nil && heap != nil {
			base = memory.At(heap.Layout().Base)
		}
		return err
	})
	return base
}

//export go_aclshmem_ptr
func go_aclshmem_ptr(site *C.struct_gs_site, address unsafe.Pointer, rank C.int) (mapped unsafe.Pointer) {
	try(site, func(_ diag.Call, s *state) error {
		mapped = s.pe.Pointer(s.pe.World(), address, int(rank))
		return nil
	})
	return mapped
}

// go_store passes on the result of a wait or test.
//
//export go_store
func go_store(site *C.struct_gs_site, to, from unsafe.Pointer, n C.size_t) {
	instance.Run(callOf(site), func(pe *impl.PE) error {
		if to == nil {
			return instance.NullArgument("result")
		}
		return pe.Accelerator.Copy(to, from, uint64(n))
	})
}
