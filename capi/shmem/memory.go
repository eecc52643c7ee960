package shmem

/*
#include "../entry/forwarded.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/memory"
	"goshmem/impl/symheap"
)

func allocate(site *C.struct_gs_site, request symheap.Request) (block unsafe.Pointer) {
	call := callOf(site)
	defer instance.Contain(call)
	request.Segment = memory.Heap
	pe, err := instance.PE(call)
	if err == nil {
		block, err = pe.Allocate(call, request)
	}
	instance.Check(call, err)
	return block
}

//export go_shmem_malloc
func go_shmem_malloc(site *C.struct_gs_site, size C.size_t) unsafe.Pointer {
	return allocate(site, symheap.Request{Size: uint64(size)})
}

// go_shmem_malloc_with_hints needs no hints: all of the heap suits every operation.
//
//export go_shmem_malloc_with_hints
func go_shmem_malloc_with_hints(site *C.struct_gs_site, size C.size_t, _ C.long) unsafe.Pointer {
	return go_shmem_malloc(site, size)
}

//export go_shmem_calloc
func go_shmem_calloc(site *C.struct_gs_site, count, size C.size_t) unsafe.Pointer {
	return allocate(site, symheap.ZeroedArray(uint64(count), uint64(size)))
}

//export go_shmem_align
func go_shmem_align(site *C.struct_gs_site, alignment, size C.size_t) unsafe.Pointer {
	return allocate(site, symheap.Request{Size: uint64(size), Alignment: uint64(alignment)})
}

//export go_shmem_realloc
func go_shmem_realloc(site *C.struct_gs_site, old unsafe.Pointer, size C.size_t) (block unsafe.Pointer) {
	call := callOf(site)
	instance.Run(call, func(pe *impl.PE) (err error) {
		block, err = pe.Reallocate(call, old, uint64(size))
		return err
	})
	return block
}

//export go_shmem_free
func go_shmem_free(site *C.struct_gs_site, block unsafe.Pointer) {
	if block == nil {
		return
	}
	call := callOf(site)
	defer instance.Contain(call)
	pe, err := instance.PE(call)
	if err == nil {
		err = pe.Free(call, block)
	}
	instance.Check(call, err)
}

//export go_shmemx_query_heap
func go_shmemx_query_heap(site *C.struct_gs_site, capacity, allocated unsafe.Pointer) {
	var most, now uint64
	instance.Run(callOf(site), func(pe *impl.PE) error {
		most, now = pe.Heap.Use(memory.Heap)
		return nil
	})
	if capacity != nil {
		*(*uint64)(capacity) = most
	}
	if allocated != nil {
		*(*uint64)(allocated) = now
	}
}

//export go_shmemx_keep_mapped
func go_shmemx_keep_mapped(site *C.struct_gs_site, address unsafe.Pointer, size C.size_t, rank C.int) (mapped unsafe.Pointer) {
	instance.Run(callOf(site), func(pe *impl.PE) (err error) {
		mapped, err = pe.KeepMapped(address, uint64(size), int(rank))
		return err
	})
	return mapped
}

//export go_shmem_pe_accessible
func go_shmem_pe_accessible(site *C.struct_gs_site, rank C.int) (accessible C.int) {
	instance.Run(callOf(site), func(pe *impl.PE) error {
		accessible = truth(pe.Addresses.SameProgram(int(rank)))
		return nil
	})
	return accessible
}

//export go_shmem_addr_accessible
func go_shmem_addr_accessible(site *C.struct_gs_site, address unsafe.Pointer, rank C.int) (accessible C.int) {
	instance.Run(callOf(site), func(pe *impl.PE) error {
		accessible = truth(pe.Addresses.Accessible(address, int(rank)))
		return nil
	})
	return accessible
}

//export go_shmem_ptr
func go_shmem_ptr(site *C.struct_gs_site, address unsafe.Pointer, rank C.int) unsafe.Pointer {
	return go_shmem_team_ptr(site, C.uintptr_t(impl.WorldTeam), address, rank)
}

//export go_shmem_team_ptr
func go_shmem_team_ptr(site *C.struct_gs_site, handle C.uintptr_t, address unsafe.Pointer, member C.int) (mapped unsafe.Pointer) {
	onTeam(site, handle, func(pe *impl.PE, team *impl.Team) error {
		mapped = pe.Pointer(team, address, int(member))
		return nil
	})
	return mapped
}
