package cann

/*
#include "../entry/cann.h"
*/
import "C"

import (
	"fmt"
	"sync"
	"text/tabwriter"
	"unsafe"

	"goshmem/ascend"
	"goshmem/capi/instance"
	"goshmem/impl/diag"
)

// go_set_engine tells kernels which part of a core's buffer an engine may use.
//
//export go_set_engine
func go_set_engine(site *C.struct_gs_site, number C.int, offset C.uint64_t, size, event C.uint32_t) C.int {
	const leastStaging = 128
	return try(site, func(_ diag.Call, s *state) error {
		engine := ascend.Engine(number)
		if (engine == ascend.RoCE || engine == ascend.UDMA) && size < leastStaging {
			return InvalidValue.Errorf("ub_size is %d. This engine needs at least %d bytes", size, leastStaging)
		}
		return s.heaps.SetEngineConfig(engine, ascend.EngineConfig{Offset: int64(offset), Size: uint32(size), SyncID: uint32(event)})
	})
}

//export go_util_get_ffts_config
func go_util_get_ffts_config(site *C.struct_gs_site) C.uint64_t {
	var address uintptr
	try(site, func(diag.Call, *state) (err error) {
		address, err = npu.runtime.SyncAddress()
		return err
	})
	return C.uint64_t(address)
}

// kernelProfile is the process's one copy of the kernels' counts, which the program may keep a pointer to.
var kernelProfile = sync.OnceValue(func() *C.aclshmem_prof_pe_t { return &instance.Allocate[C.aclshmem_prof_pe_t](1)[0] })

// Another size would make the index negative or too large, which does not compile.
var _ = [...]struct{}{{}}[C.sizeof_aclshmem_prof_pe_t-ascend.ProfileSize]

// go_aclshmemx_get_prof fetches what the kernels have counted. It does nothing unless SHMEM_CYCLE_PROF_PE names this PE.
//
//export go_aclshmemx_get_prof
func go_aclshmemx_get_prof(site *C.struct_gs_site, result unsafe.Pointer, verbose C.aclshmem_bool_t) {
	run(site, func(_ diag.Call, s *state) error {
		profile := kernelProfile()
		collected, err := s.heaps.ReadProfile(unsafe.Pointer(profile))
		if !collected || err != nil {
			return err
		}
		if result != nil {
			*(*uintptr)(result) = uintptr(unsafe.Pointer(profile))
		}
		if verbose {
			return showProfile(profile)
		}
		return nil
	})
}

func showProfile(profile *C.aclshmem_prof_pe_t) error {
	rate := float64(npu.runtime.Device().CyclesPerMicrosecond())
	columns := tabwriter.NewWriter(programOutput{}, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "block\tframe\tcycles\tcount\tmean (us)")
	for i := range profile.block_prof {
		block := &profile.block_prof[i]
		for frame, count := range &block.ccount {
			if cycles := block.cycles[frame]; count != 0 {
				fmt.Fprintf(columns, "%d\t%d\t%d\t%d\t%.3f\n", i, frame, cycles, count, float64(cycles)/float64(count)/rate)
			}
		}
	}
	return columns.Flush()
}
