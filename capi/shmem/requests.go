package shmem

/*
#include "../../include/shmemx.h"
#include "../entry/forwarded.h"
*/
import "C"

import (
	"math"
	"time"
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// startRequest gives the program the handle of a request on a team, or else the null handle.
func startRequest(site *C.struct_gs_site, team C.uintptr_t, request unsafe.Pointer, start func(*impl.Team) (impl.Request, error)) C.int {
	handle, ok := invalidate(site, "request", request)
	if !ok {
		return C.SHMEMX_ERR_ARGUMENT
	}
	return C.int(instance.Run(callOf(site), func(pe *impl.PE) error {
		team, err := pe.Team(impl.Handle(team))
		if err == nil {
			*handle, err = pe.AddRequest(func() (impl.Request, error) { return start(team) })
		}
		return err
	}))
}

// elementOf returns the element of a shmemx_type_t.
func elementOf(kind C.int) (memory.Element, error) {
	if kind < 0 || kind >= memory.Elements {
		return 0, diag.Argument.Errorf("%d is not a type. Use one of the SHMEMX_TYPE_ constants", kind)
	}
	return memory.Element(kind), nil
}

// writeStatus fills in a shmemx_status_t, unless that is NULL.
func writeStatus(into unsafe.Pointer, status impl.Status) {
	if into != nil {
		*(*C.shmemx_status_t)(into) = C.shmemx_status_t{source: C.int(status.Source), tag: C.int(status.Tag), count: C.size_t(status.Count)}
	}
}

// durationOf rounds up, so that a short time does not become none.
func durationOf(seconds C.double) time.Duration {
	nanoseconds := math.Ceil(float64(seconds) * float64(time.Second))
	if nanoseconds >= float64(impl.NoLimit) {
		return impl.NoLimit
	}
	return time.Duration(nanoseconds)
}

//export go_shmemx_request_test
func go_shmemx_request_test(site *C.struct_gs_site, request C.uintptr_t, seconds C.double) C.int {
	call := callOf(site)
	limit := impl.NoLimit
	if seconds >= 0 {
		limit = durationOf(seconds)
	}
	ended := request == 0
	instance.Run(call, func(pe *impl.PE) (err error) {
		if !ended {
			ended, err = pe.TestRequest(call, impl.Handle(request), limit)
		}
		return err
	})
	return truth(ended)
}

//export go_shmemx_request_wait
func go_shmemx_request_wait(site *C.struct_gs_site, request, status unsafe.Pointer) C.int {
	call := callOf(site)
	handle := (*impl.Handle)(request)
	return C.int(instance.Run(call, func(pe *impl.PE) error {
		if handle == nil {
			return instance.NullArgument("request")
		}
		if *handle == 0 {
			return nil
		}
		result, freed, err := pe.FinishRequest(call, *handle)
		if freed {
			*handle = 0
			writeStatus(status, result)
		}
		return err
	}))
}

//export go_shmemx_request_cancel
func go_shmemx_request_cancel(site *C.struct_gs_site, request C.uintptr_t) {
	instance.Run(callOf(site), func(pe *impl.PE) error {
		if request == 0 {
			return nil
		}
		return pe.CancelRequest(impl.Handle(request))
	})
}

//export go_shmemx_team_destroy_nb
func go_shmemx_team_destroy_nb(site *C.struct_gs_site, team C.uintptr_t, request unsafe.Pointer) C.int {
	return startRequest(site, team, request, func(team *impl.Team) (impl.Request, error) { return team.StartDestroy(callOf(site)) })
}

//export go_shmemx_team_set_timeout
func go_shmemx_team_set_timeout(site *C.struct_gs_site, handle C.uintptr_t, seconds C.double) C.int {
	return C.int(instance.Run(callOf(site), func(pe *impl.PE) error {
		team, err := pe.Team(impl.Handle(handle))
		if err != nil {
			return err
		}
		if seconds < 0 || math.IsNaN(float64(seconds)) {
			return diag.Argument.Errorf("%g is not a time-out. Pass a number of seconds, or 0 for that of SHMEM_TIMEOUT", seconds)
		}
		team.Group().SetTimeout(durationOf(seconds))
		return nil
	}))
}
