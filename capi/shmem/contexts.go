package shmem

/*
#include "../../include/shmem.h"
#include "../entry/forwarded.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/diag"
)

// onContext is onTeam for contexts.
func onContext(site *C.struct_gs_site, handle C.uintptr_t, routine func(*impl.Context) error) C.int {
	code := instance.Run(callOf(site), func(pe *impl.PE) error {
		if handle == 0 {
			return nil
		}
		context, err := pe.Context(impl.Handle(handle))
		if err != nil {
			return err
		}
		return routine(context)
	})
	return truth(code != 0 || handle == 0)
}

//export go_shmem_ctx_create
func go_shmem_ctx_create(site *C.struct_gs_site, options C.long, ctx unsafe.Pointer) C.int {
	return go_shmem_team_create_ctx(site, C.uintptr_t(impl.WorldTeam), options, ctx)
}

// go_shmem_team_create_ctx needs no options: a context that threads may share costs no more than a private one.
//
//export go_shmem_team_create_ctx
func go_shmem_team_create_ctx(site *C.struct_gs_site, team C.uintptr_t, options C.long, ctx unsafe.Pointer) C.int {
	handle, ok := invalidate(site, "ctx", ctx)
	if !ok {
		return 1
	}
	onTeam(site, team, func(pe *impl.PE, team *impl.Team) error {
		if options&^(C.SHMEM_CTX_SERIALIZED|C.SHMEM_CTX_PRIVATE|C.SHMEM_CTX_NOSTORE) != 0 {
			err := diag.Argument.Errorf("%#x is not a set of options. Combine SHMEM_CTX_SERIALIZED, PRIVATE and NOSTORE", options)
			instance.Report(callOf(site), pe.Rank(), err)
			return nil
		}
		context, err := team.NewContext()
		if err == nil {
			*handle = context.Handle()
		}
		return err
	})
	return truth(*handle == 0)
}

//export go_shmem_ctx_destroy
func go_shmem_ctx_destroy(site *C.struct_gs_site, handle C.uintptr_t) {
	onContext(site, handle, (*impl.Context).Destroy)
}

//export go_shmem_ctx_get_team
func go_shmem_ctx_get_team(site *C.struct_gs_site, handle C.uintptr_t, team unsafe.Pointer) C.int {
	into, ok := invalidate(site, "team", team)
	if !ok {
		return 1
	}
	return onContext(site, handle, func(context *impl.Context) error {
		*into = context.Team().Handle()
		return nil
	})
}

// A session is a hint to batch, and the network batches small operations anyway. Only the handle is checked.
//
//export go_shmem_ctx_session_start
func go_shmem_ctx_session_start(site *C.struct_gs_site, handle C.uintptr_t, options C.long, config unsafe.Pointer, mask C.long) {
	go_shmem_ctx_session_stop(site, handle)
}

//export go_shmem_ctx_session_stop
func go_shmem_ctx_session_stop(site *C.struct_gs_site, handle C.uintptr_t) {
	onContext(site, handle, func(*impl.Context) error { return nil })
}
