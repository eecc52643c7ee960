// Package shmem is the front end for OpenSHMEM and its extensions: the routines that have no direct path.
package shmem

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
#include "../../include/shmemx.h"
#include "../entry/forwarded.h"
*/
import "C"

import (
	"fmt"
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/bootstrap"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

func init() { instance.Register(instance.FrontEnd{NoInstance: notInitialised, Show: instance.Print}) }

func notInitialised() error {
	if instance.EverStarted() {
		return diag.Argument.Errorf("called after shmem_finalize. Move the call before it, or call shmem_init again")
	}
	return diag.Argument.Errorf("called before shmem_init. Call shmem_init first")
}

func callOf(site *C.struct_gs_site) diag.Call { return instance.CallAt(unsafe.Pointer(site)) }

// threadLevel is the highest that an instance's initialisations have asked for.
type threadLevel C.int

// providedLevel is never below SHMEM_THREAD_SERIALIZED, which costs nothing.
func providedLevel() C.int {
	if level := instance.Extension[threadLevel](instance.Find(instance.Default)); level != nil {
		return max(C.int(*level), C.SHMEM_THREAD_SERIALIZED)
	}
	return C.SHMEM_THREAD_SERIALIZED
}

// initialise starts a PE, or counts one more initialisation. Any thread level is granted. Provided may be nil.
func initialise(call diag.Call, requested C.int, provided unsafe.Pointer, request instance.Request) error {
	if requested < C.SHMEM_THREAD_SINGLE || requested > C.SHMEM_THREAD_MULTIPLE {
		return diag.Argument.Errorf("%d is not a thread level. Use SHMEM_THREAD_SINGLE, FUNNELED, SERIALIZED or MULTIPLE", requested)
	}
	request.ID = instance.Default
	request.Threaded = requested == C.SHMEM_THREAD_MULTIPLE
	request.Extend = func(in *instance.Instance) error {
		instance.Attach(in, new(threadLevel(max(requested, providedLevel()))))
		return nil
	}
	_, err := instance.Acquire(call, request)
	if err == nil && provided != nil {
		*(*C.int)(provided) = providedLevel()
	}
	return err
}

//export go_shmem_init
func go_shmem_init(site *C.struct_gs_site) {
	instance.RestoreErrorMode() // this routine has no result to show a failure by
	go_shmem_init_thread(site, C.SHMEM_THREAD_SINGLE, nil)
}

// go_shmem_init_thread treats a failure as shmem_init does: programs seldom look at its result.
//
//export go_shmem_init_thread
func go_shmem_init_thread(site *C.struct_gs_site, requested C.int, provided unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	return C.int(instance.Check(call, initialise(call, requested, provided, instance.Request{Join: instance.Launched})))
}

//export go_start_pes
func go_start_pes(site *C.struct_gs_site, _ C.int) {
	instance.RestoreErrorMode()
	if instance.Current() == nil && go_shmem_init_thread(site, C.SHMEM_THREAD_SINGLE, nil) == 0 {
		instance.Current().FinalizeAtExit = new(diag.Named("shmem_finalize"))
	}
}

//export go_shmem_finalize
func go_shmem_finalize(site *C.struct_gs_site) {
	call := callOf(site)
	defer instance.Contain(call)
	switch in := instance.Find(instance.Default); {
	case in != nil:
		barrier := func() (bool, error) {
			err := in.PE.World().Barrier(call)
			return !diag.LeavesTeamWorking(err), err
		}
		instance.Check(call, in.Release(call, barrier))
	case !instance.EverStarted(): // after an earlier one it is harmless, as from an exit handler
		instance.Check(call, notInitialised())
	}
}

//export go_shmemx_prepare_finalize
func go_shmemx_prepare_finalize(site *C.struct_gs_site, together C.int) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	in := instance.Find(instance.Default)
	if in == nil {
		return C.int(instance.Check(call, notInitialised()))
	}
	return C.int(instance.Check(call, in.PrepareRelease(call, together != 0)))
}

//export go_shmemx_get_uniqueid
func go_shmemx_get_uniqueid(site *C.struct_gs_site, id unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if id == nil {
		return C.int(instance.Check(call, instance.NullArgument("id")))
	}
	err := instance.NewUniqueID(memory.Bytes(id, C.sizeof_shmemx_uniqueid_t))
	return failed(instance.Report(call, diag.NoPE, err))
}

//export go_shmemx_init_uniqueid
func go_shmemx_init_uniqueid(site *C.struct_gs_site, id unsafe.Pointer, rank, size, requested C.int, provided unsafe.Pointer) C.int {
	call := callOf(site)
	defer instance.Contain(call)
	if id == nil {
		return failed(instance.Report(call, int(rank), diag.Argument.Errorf("id is NULL. Pass what shmemx_get_uniqueid made")))
	}
	err := initialise(call, requested, provided, instance.Request{Join: joinByID(memory.Bytes(id, bootstrap.IDSize), rank, size)})
	return failed(instance.Report(call, int(rank), err))
}

func joinByID(id []byte, rank, size C.int) instance.Join {
	return func(j instance.Joining) (bootstrap.Session, error) {
		j.Rank, j.Size = int(rank), int(size)
		return instance.IDs.JoinByID(id, j.Options)
	}
}

// failed is the result of a routine that tells only whether it has failed.
func failed(code diag.Code) C.int { return truth(code != 0) }

func truth(value bool) C.int {
	if value {
		return 1
	}
	return 0
}

//export go_shmem_query_thread
func go_shmem_query_thread(site *C.struct_gs_site, provided unsafe.Pointer) {
	instance.Run(callOf(site), func(*impl.PE) error {
		if provided == nil {
			return instance.NullArgument("provided")
		}
		*(*C.int)(provided) = providedLevel()
		return nil
	})
}

//export go_shmem_info_get_version
func go_shmem_info_get_version(site *C.struct_gs_site, major, minor unsafe.Pointer) {
	call := callOf(site)
	defer instance.Contain(call)
	settings, err := instance.Settings()
	switch {
	case err != nil:
	case major == nil:
		err = instance.NullArgument("major")
	case minor == nil:
		err = instance.NullArgument("minor")
	default:
		_, err = fmt.Sscanf(settings.ReportVersion, "%d.%d", (*int32)(major), (*int32)(minor))
	}
	instance.Check(call, err)
}

// go_shmem_info_get_name gets only the calls that C cannot answer.
//
//export go_shmem_info_get_name
func go_shmem_info_get_name(site *C.struct_gs_site, _ unsafe.Pointer) {
	instance.Check(callOf(site), instance.NullArgument("name"))
}
