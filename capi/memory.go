package main

/*
#include "entry/forwarded.h"
*/
import "C"

import (
	"math"
	"math/bits"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/memory"
)

func allocateBlock(site *C.struct_gs_site, request impl.Request) unsafe.Pointer {
	defer contain(site)
	pe := current(site)
	request.Segment = memory.Heap
	block, err := pe.Allocate(callOf(site), request)
	check(site, err)
	publishGrowth(pe)
	return block
}

//export go_shmem_malloc
func go_shmem_malloc(site *C.struct_gs_site, size C.size_t) unsafe.Pointer {
	return allocateBlock(site, impl.Request{Size: uint64(size)})
}

// go_shmem_malloc_with_hints needs no hints: all of the heap suits every operation.
//
//export go_shmem_malloc_with_hints
func go_shmem_malloc_with_hints(site *C.struct_gs_site, size C.size_t, _ C.long) unsafe.Pointer {
	return go_shmem_malloc(site, size)
}

//export go_shmem_calloc
func go_shmem_calloc(site *C.struct_gs_site, count, size C.size_t) unsafe.Pointer {
	return allocateBlock(site, zeroedArray(count, size))
}

func zeroedArray(count, size C.size_t) impl.Request {
	overflow, total := bits.Mul64(uint64(count), uint64(size))
	if overflow != 0 {
		total = math.MaxUint64
	}
	return impl.Request{Size: total, Zeroed: true}
}

//export go_shmem_align
func go_shmem_align(site *C.struct_gs_site, alignment, size C.size_t) unsafe.Pointer {
	return allocateBlock(site, impl.Request{Size: uint64(size), Alignment: uint64(alignment)})
}

//export go_shmem_realloc
func go_shmem_realloc(site *C.struct_gs_site, old unsafe.Pointer, size C.size_t) unsafe.Pointer {
	defer contain(site)
	pe := current(site)
	block, err := pe.Reallocate(callOf(site), old, uint64(size))
	check(site, err)
	publishGrowth(pe)
	return block
}

//export go_shmem_free
func go_shmem_free(site *C.struct_gs_site, block unsafe.Pointer) {
	defer contain(site)
	if block != nil {
		check(site, current(site).Free(callOf(site), block))
	}
}

//export go_shmemx_query_heap
func go_shmemx_query_heap(site *C.struct_gs_site, capacity, allocated unsafe.Pointer) {
	most, now := current(site).HeapUse(memory.Heap)
	if capacity != nil {
		*(*uint64)(capacity) = most
	}
	if allocated != nil {
		*(*uint64)(allocated) = now
	}
}

func truth(value bool) C.int {
	if value {
		return 1
	}
	return 0
}

//export go_shmem_pe_accessible
func go_shmem_pe_accessible(site *C.struct_gs_site, rank C.int) C.int {
	return truth(current(site).SameProgram(int(rank)))
}

//export go_shmem_addr_accessible
func go_shmem_addr_accessible(site *C.struct_gs_site, address unsafe.Pointer, rank C.int) C.int {
	return truth(current(site).Accessible(address, int(rank)))
}

//export go_shmem_ptr
func go_shmem_ptr(site *C.struct_gs_site, address unsafe.Pointer, rank C.int) unsafe.Pointer {
	return current(site).World().Pointer(address, int(rank))
}

//export go_shmem_team_ptr
func go_shmem_team_ptr(site *C.struct_gs_site, handle C.uintptr_t, address unsafe.Pointer, member C.int) unsafe.Pointer {
	if team := teamOf(site, handle); team != nil {
		return team.Pointer(address, int(member))
	}
	return nil
}
