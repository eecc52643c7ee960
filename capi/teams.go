package main

/*
#include "../include/shmem.h"
#include "entry/forwarded.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"goshmem/impl"
)

// teamOf returns nil for the invalid team, which many routines accept, and ends the job for any other bad handle.
func teamOf(site *C.struct_gs_site, handle C.uintptr_t) *impl.Team {
	team, err := current(site).Team(impl.Handle(handle))
	if handle != 0 {
		check(site, err)
	}
	return team
}

// contextOf is teamOf for contexts.
func contextOf(site *C.struct_gs_site, handle C.uintptr_t) *impl.Context {
	context, err := current(site).Context(impl.Handle(handle))
	if handle != 0 {
		check(site, err)
	}
	return context
}

//export go_shmem_team_my_pe
func go_shmem_team_my_pe(site *C.struct_gs_site, handle C.uintptr_t) C.int {
	if team := teamOf(site, handle); team != nil {
		return C.int(team.Rank())
	}
	return -1
}

//export go_shmem_team_n_pes
func go_shmem_team_n_pes(site *C.struct_gs_site, handle C.uintptr_t) C.int {
	if team := teamOf(site, handle); team != nil {
		return C.int(team.Size())
	}
	return -1
}

//export go_shmem_team_translate_pe
func go_shmem_team_translate_pe(site *C.struct_gs_site, from C.uintptr_t, member C.int, to C.uintptr_t) C.int {
	if source, dest := teamOf(site, from), teamOf(site, to); source != nil && dest != nil {
		return C.int(source.Translate(int(member), dest))
	}
	return -1
}

// contextsField returns the one field of a team's configuration, if the mask selects it, and else a spare.
func contextsField(site *C.struct_gs_site, config unsafe.Pointer, mask C.long) *C.int {
	if mask&C.SHMEM_TEAM_NUM_CONTEXTS == 0 {
		return new(C.int)
	}
	return &result[C.shmem_team_config_t](site, "config", config).num_contexts
}

//export go_shmem_team_get_config
func go_shmem_team_get_config(site *C.struct_gs_site, handle C.uintptr_t, mask C.long, config unsafe.Pointer) C.int {
	team := teamOf(site, handle)
	if team != nil {
		*contextsField(site, config, mask) = C.int(team.Contexts)
	}
	return truth(team == nil)
}

// splitResult ends the job for a mistake, and gives the status of a split that was only refused.
func splitResult(site *C.struct_gs_site, err error) C.int {
	if !errors.Is(err, impl.ErrNoTeam) {
		check(site, err)
	}
	return truth(err != nil)
}

func adoptTeam(site *C.struct_gs_site, team *impl.Team, contexts *C.int, handle *impl.Handle) {
	if team != nil {
		team.Contexts, *handle = int(*contexts), team.Handle()
		publishTeam(current(site), team)
	}
}

//export go_shmem_team_split_strided
func go_shmem_team_split_strided(site *C.struct_gs_site, parentHandle C.uintptr_t, start, stride, size C.int,
	config unsafe.Pointer, mask C.long, newTeam unsafe.Pointer) C.int {
	defer contain(site)
	parent, handle, contexts := teamOf(site, parentHandle), result[impl.Handle](site, "new_team", newTeam), contextsField(site, config, mask)
	if *handle = 0; parent == nil {
		return 1
	}
	team, err := parent.Split(callOf(site), int(start), int(stride), int(size))
	adoptTeam(site, team, contexts, handle)
	return splitResult(site, err)
}

//export go_shmem_team_split_2d
func go_shmem_team_split_2d(site *C.struct_gs_site, parentHandle C.uintptr_t, rowLength C.int,
	xConfig unsafe.Pointer, xMask C.long, xTeam, yConfig unsafe.Pointer, yMask C.long, yTeam unsafe.Pointer) C.int {
	defer contain(site)
	parent, x, y := teamOf(site, parentHandle), result[impl.Handle](site, "xaxis_team", xTeam), result[impl.Handle](site, "yaxis_team", yTeam)
	if *x, *y = 0, 0; parent == nil {
		return 1
	}
	row, column, err := parent.Split2D(callOf(site), int(rowLength))
	adoptTeam(site, row, contextsField(site, xConfig, xMask), x)
	adoptTeam(site, column, contextsField(site, yConfig, yMask), y)
	return splitResult(site, err)
}

//export go_shmem_team_destroy
func go_shmem_team_destroy(site *C.struct_gs_site, handle C.uintptr_t) {
	defer contain(site)
	if team := teamOf(site, handle); team != nil {
		withdrawTeam(team)
		check(site, team.Destroy(callOf(site)))
	}
}

//export go_shmem_ctx_create
func go_shmem_ctx_create(site *C.struct_gs_site, options C.long, ctx unsafe.Pointer) C.int {
	return go_shmem_team_create_ctx(site, C.uintptr_t(impl.WorldTeam), options, ctx)
}

// go_shmem_team_create_ctx needs no options: a context that threads may share costs no more than a private one.
//
//export go_shmem_team_create_ctx
func go_shmem_team_create_ctx(site *C.struct_gs_site, teamHandle C.uintptr_t, options C.long, ctx unsafe.Pointer) C.int {
	defer contain(site)
	team, handle := teamOf(site, teamHandle), result[impl.Handle](site, "ctx", ctx)
	if *handle = 0; options&^(C.SHMEM_CTX_SERIALIZED|C.SHMEM_CTX_PRIVATE|C.SHMEM_CTX_NOSTORE) != 0 {
		return status(site, current(site).Rank(), fmt.Errorf("%#x is not a set of options. Combine SHMEM_CTX_SERIALIZED, PRIVATE and NOSTORE", options))
	}
	if team != nil {
		if context := team.NewContext(); context != nil {
			publishContext(current(site), context)
			*handle = context.Handle()
		}
	}
	return truth(*handle == 0)
}

//export go_shmem_ctx_destroy
func go_shmem_ctx_destroy(site *C.struct_gs_site, handle C.uintptr_t) {
	defer contain(site)
	if context := contextOf(site, handle); context != nil {
		withdrawContext(context)
		check(site, context.Destroy())
	}
}

//export go_shmem_ctx_get_team
func go_shmem_ctx_get_team(site *C.struct_gs_site, handle C.uintptr_t, team unsafe.Pointer) C.int {
	context, into := contextOf(site, handle), result[impl.Handle](site, "team", team)
	if *into = 0; context != nil {
		*into = context.Team().Handle()
	}
	return truth(context == nil)
}

// A session is a hint to batch, and the network batches small operations anyway. Only the handle is checked.
//
//export go_shmem_ctx_session_start
func go_shmem_ctx_session_start(site *C.struct_gs_site, handle C.uintptr_t, options C.long, config unsafe.Pointer, mask C.long) {
	contextOf(site, handle)
}

//export go_shmem_ctx_session_stop
func go_shmem_ctx_session_stop(site *C.struct_gs_site, handle C.uintptr_t) { contextOf(site, handle) }
