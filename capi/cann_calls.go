package main

/*
#include "entry/cann.h"
*/
import "C"

import (
	"io"
	"sync"
	"unsafe"

	"goshmem/ascend"
	"goshmem/capi/cann"
	"goshmem/impl"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// inInstance runs a routine that has a way to report a failure, and returns its code.
func inInstance(site *C.struct_gs_site, routine func(*cann.Instance) error) C.int {
	defer contain(site)
	in, err := currentInstance()
	if err == nil {
		err = routine(in)
	}
	return code(site, err)
}

func allocateOn(site *C.struct_gs_site, side C.aclshmem_mem_type_t, request impl.Request) (block unsafe.Pointer) {
	inInstance(site, func(in *cann.Instance) (err error) {
		block, err = in.Allocate(callOf(site), cann.Side(side), request)
		return err
	})
	return block
}

//export go_aclshmemx_malloc
func go_aclshmemx_malloc(site *C.struct_gs_site, size C.size_t, side C.aclshmem_mem_type_t) unsafe.Pointer {
	return allocateOn(site, side, impl.Request{Size: uint64(size)})
}

//export go_aclshmemx_calloc
func go_aclshmemx_calloc(site *C.struct_gs_site, count, size C.size_t, side C.aclshmem_mem_type_t) unsafe.Pointer {
	return allocateOn(site, side, zeroedArray(count, size))
}

//export go_aclshmemx_align
func go_aclshmemx_align(site *C.struct_gs_site, alignment, size C.size_t, side C.aclshmem_mem_type_t) unsafe.Pointer {
	return allocateOn(site, side, impl.Request{Size: uint64(size), Alignment: uint64(alignment)})
}

// go_aclshmemx_free finds the heap from the address.
//
//export go_aclshmemx_free
func go_aclshmemx_free(site *C.struct_gs_site, block unsafe.Pointer, _ C.aclshmem_mem_type_t) {
	go_shmem_free(site, block)
}

//export go_aclshmemx_get_heap_base
func go_aclshmemx_get_heap_base(site *C.struct_gs_site, side C.aclshmem_mem_type_t) (base unsafe.Pointer) {
	inInstance(site, func(in *cann.Instance) (err error) {
		base, err = in.HeapBase(cann.Side(side))
		return err
	})
	return base
}

//export go_aclshmem_ptr
func go_aclshmem_ptr(site *C.struct_gs_site, address unsafe.Pointer, rank C.int) (mapped unsafe.Pointer) {
	inInstance(site, func(in *cann.Instance) error {
		mapped = in.PE.World().Pointer(address, int(rank))
		return nil
	})
	return mapped
}

// go_store passes on the result of a wait or test.
//
//export go_store
func go_store(site *C.struct_gs_site, to, from unsafe.Pointer, n C.size_t) {
	defer contain(site)
	current(site).Copy(unsafe.Pointer(result[byte](site, "result", to)), from, uint64(n))
}

// numberedTeam returns nil for a team that this PE is not in, which to the queries is no mistake.
func numberedTeam(number C.aclshmem_team_t) (team *impl.Team) {
	if in, err := currentInstance(); err == nil {
		team, _ = in.Team(cann.TeamNumber(number))
	}
	return team
}

//export go_aclshmem_team_my_pe
func go_aclshmem_team_my_pe(_ *C.struct_gs_site, number C.aclshmem_team_t) C.int {
	if team := numberedTeam(number); team != nil {
		return C.int(team.Rank())
	}
	return -1
}

//export go_aclshmem_team_n_pes
func go_aclshmem_team_n_pes(_ *C.struct_gs_site, number C.aclshmem_team_t) C.int {
	if team := numberedTeam(number); team != nil {
		return C.int(team.Size())
	}
	return -1
}

//export go_aclshmem_team_translate_pe
func go_aclshmem_team_translate_pe(_ *C.struct_gs_site, from C.aclshmem_team_t, member C.int, to C.aclshmem_team_t) C.int {
	if source, dest := numberedTeam(from), numberedTeam(to); source != nil && dest != nil {
		return C.int(source.Translate(int(member), dest))
	}
	return -1
}

// go_aclshmem_team_get_config gives zeroes, since no routine of CANN's sets a configuration.
//
//export go_aclshmem_team_get_config
func go_aclshmem_team_get_config(site *C.struct_gs_site, number C.aclshmem_team_t, config unsafe.Pointer) C.int {
	return inInstance(site, func(in *cann.Instance) error {
		if config == nil {
			return nullArgument("config")
		}
		_, err := in.Team(cann.TeamNumber(number))
		if err == nil {
			clear(memory.Bytes(config, C.sizeof_aclshmem_team_config_t))
		}
		return err
	})
}

// invalidate gives a split's result the value that it keeps after any failure.
func invalidate(team unsafe.Pointer) {
	if team != nil {
		*(*cann.TeamNumber)(team) = cann.NoTeam
	}
}

//export go_aclshmem_team_split_strided
func go_aclshmem_team_split_strided(site *C.struct_gs_site, parent C.aclshmem_team_t, start, stride, size C.int, child unsafe.Pointer) C.int {
	invalidate(child)
	return inInstance(site, func(in *cann.Instance) (err error) {
		if child == nil {
			return nullArgument("new_team")
		}
		*(*cann.TeamNumber)(child), err = in.Split(callOf(site), cann.TeamNumber(parent), int(start), int(stride), int(size))
		return err
	})
}

//export go_aclshmem_team_split_2d
func go_aclshmem_team_split_2d(site *C.struct_gs_site, parent C.aclshmem_team_t, rowLength C.int, row, column unsafe.Pointer) C.int {
	invalidate(row)
	invalidate(column)
	return inInstance(site, func(in *cann.Instance) (err error) {
		if row == nil || column == nil {
			return nullArgument("x_team or y_team")
		}
		*(*cann.TeamNumber)(row), *(*cann.TeamNumber)(column), err = in.Split2D(callOf(site), cann.TeamNumber(parent), int(rowLength))
		return err
	})
}

//export go_aclshmem_team_destroy
func go_aclshmem_team_destroy(site *C.struct_gs_site, number C.aclshmem_team_t) {
	defer contain(site)
	check(site, requiredInstance(site).Destroy(callOf(site), cann.TeamNumber(number)))
}

//export go_aclshmem_barrier
func go_aclshmem_barrier(site *C.struct_gs_site, number C.aclshmem_team_t) {
	defer contain(site)
	check(site, requiredInstance(site).Barrier(callOf(site), cann.TeamNumber(number)))
}

//export go_aclshmemx_putmem_on_stream
func go_aclshmemx_putmem_on_stream(site *C.struct_gs_site, dest, source unsafe.Pointer, n C.size_t, pe C.int32_t, stream C.uintptr_t) {
	defer contain(site)
	check(site, requiredInstance(site).Put(callOf(site), device.Stream(stream), dest, source, uint64(n), int(pe)))
}

//export go_aclshmemx_getmem_on_stream
func go_aclshmemx_getmem_on_stream(site *C.struct_gs_site, dest, source unsafe.Pointer, n C.size_t, pe C.int32_t, stream C.uintptr_t) {
	defer contain(site)
	check(site, requiredInstance(site).Get(callOf(site), device.Stream(stream), dest, source, uint64(n), int(pe)))
}

//export go_aclshmemx_signal_op_on_stream
func go_aclshmemx_signal_op_on_stream(site *C.struct_gs_site, word unsafe.Pointer, value C.int32_t, op, pe C.int, stream C.uintptr_t) {
	defer contain(site)
	check(site, requiredInstance(site).Signal(callOf(site), device.Stream(stream), word, int32(value), int(op), int(pe)))
}

//export go_aclshmemx_signal_wait_until_on_stream
func go_aclshmemx_signal_wait_until_on_stream(site *C.struct_gs_site, word unsafe.Pointer, comparison C.int, value C.int32_t, stream C.uintptr_t) {
	defer contain(site)
	check(site, requiredInstance(site).Wait(callOf(site), device.Stream(stream), word, impl.Comparison(comparison), int32(value)))
}

//export go_aclshmemx_quiet_on_stream
func go_aclshmemx_quiet_on_stream(site *C.struct_gs_site, stream C.uintptr_t) {
	defer contain(site)
	check(site, requiredInstance(site).Quiet(callOf(site), device.Stream(stream)))
}

//export go_aclshmemx_barrier_on_stream
func go_aclshmemx_barrier_on_stream(site *C.struct_gs_site, number C.aclshmem_team_t, stream C.uintptr_t) {
	defer contain(site)
	check(site, requiredInstance(site).BarrierOnStream(callOf(site), device.Stream(stream), cann.TeamNumber(number)))
}

//export go_set_engine
func go_set_engine(site *C.struct_gs_site, engine C.int, offset C.uint64_t, size, event C.uint32_t) C.int {
	return inInstance(site, func(in *cann.Instance) error {
		return in.SetEngine(ascend.Engine(engine), ascend.EngineConfig{Offset: int64(offset), Size: uint32(size), SyncID: uint32(event)})
	})
}

//export go_util_get_ffts_config
func go_util_get_ffts_config(site *C.struct_gs_site) C.uint64_t {
	var address uintptr
	inInstance(site, func(in *cann.Instance) (err error) {
		address, err = in.SyncAddress()
		return err
	})
	return C.uint64_t(address)
}

// kernelProfile is the process's one copy of the kernels' counts, which the program may keep a pointer to.
var kernelProfile = sync.OnceValue(func() *cann.Profile { return &allocate[cann.Profile](1)[0] })

var _ = [...]struct{}{{}}[unsafe.Sizeof(cann.Profile{})-ascend.ProfileSize] == [...]struct{}{{}}[C.sizeof_aclshmem_prof_pe_t-ascend.ProfileSize]

//export go_aclshmemx_get_prof
func go_aclshmemx_get_prof(site *C.struct_gs_site, profile unsafe.Pointer, verbose C.aclshmem_bool_t) {
	defer contain(site)
	var table io.Writer
	if verbose {
		table = programOutput{}
	}
	collected, err := requiredInstance(site).ReadProfile(kernelProfile(), table)
	if check(site, err); collected && profile != nil {
		*(*uintptr)(profile) = uintptr(unsafe.Pointer(kernelProfile()))
	}
}
