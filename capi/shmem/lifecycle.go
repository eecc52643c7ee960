package shmem

/*
#include "../../include/shmemx.h"
#include "../entry/forwarded.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl/bootstrap"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

//export go_shmemx_get_uniqueid_for_host
func go_shmemx_get_uniqueid_for_host(site *C.struct_gs_site, id, host unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if id == nil {
		return C.int(instance.Check(call, instance.NullArgument("id")))
	}
	err := instance.NewUniqueIDForHost(memory.Bytes(id, C.sizeof_shmemx_uniqueid_t), C.GoString((*C.char)(host)))
	return C.int(instance.Check(call, err))
}

//export go_shmemx_init_flags
func go_shmemx_init_flags(site *C.struct_gs_site, id unsafe.Pointer, rank, size, requested C.int, flags C.unsigned) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if flags&^(C.SHMEMX_INIT_NO_GLOBALS|C.SHMEMX_INIT_REPORT_FAILURES) != 0 {
		err := diag.Argument.Errorf("flags is %#x. Use 0, or SHMEMX_INIT_NO_GLOBALS and SHMEMX_INIT_REPORT_FAILURES joined by |", flags)
		return C.int(instance.Check(call, err))
	}
	request := instance.Request{Join: instance.Launched, NoGlobals: flags&C.SHMEMX_INIT_NO_GLOBALS != 0}
	if id == nil {
		return C.int(instance.Check(call, initialise(call, requested, nil, request)))
	}
	bytes := memory.Bytes(id, bootstrap.IDSize)
	request.ReportFailures = flags&C.SHMEMX_INIT_REPORT_FAILURES != 0
	request.Join = joinByID(bytes, rank, size)
	err := requireSamePlace(int(rank), int(size))
	if err == nil {
		err = initialise(call, requested, nil, request)
	}
	if err == nil {
		instance.IDs.Discard(bytes) // a PE that was initialised already has not used it
	}
	return C.int(instance.Check(call, err))
}

// requireSamePlace refuses an initialisation that would only be counted, although it describes another job.
func requireSamePlace(rank, size int) error {
	in := instance.Find(instance.Default)
	if in == nil || in.PE.Rank() == rank && in.PE.Size() == size {
		return nil
	}
	return diag.Argument.Errorf("this process is already one of %d PEs, so it cannot become PE %d of %d. Call shmem_finalize first",
		in.PE.Size(), rank, size)
}

// go_shmemx_cancel_on_signal gets only the calls that C has refused.
//
//export go_shmemx_cancel_on_signal
func go_shmemx_cancel_on_signal(site *C.struct_gs_site, signal C.int) C.int {
	err := diag.Argument.Errorf("%d is not a signal that a program can handle, or its handler is the ninth different one. "+
		"Pass a signal such as SIGINT", signal)
	return C.int(instance.Check(callOf(site), err))
}
