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
)

// onTeam runs a routine on a team, and returns 0 if that succeeds. Many routines accept the invalid team: for it,
// nothing runs and the result is 1, but there is no error.
func onTeam(site *C.struct_gs_site, handle C.uintptr_t, routine func(*impl.PE, *impl.Team) error) C.int {
	code := instance.Run(callOf(site), func(pe *impl.PE) error {
		if handle == 0 {
			return nil
		}
		team, err := pe.Team(impl.Handle(handle))
		if err != nil {
			return err
		}
		return routine(pe, team)
	})
	return truth(code != 0 || handle == 0)
}

// invalidate gives a result the invalid handle, which it keeps after any failure. It refuses NULL.
func invalidate(site *C.struct_gs_site, name string, result unsafe.Pointer) (*impl.Handle, bool) {
	if result == nil {
		instance.Run(callOf(site), func(*impl.PE) error { return instance.NullArgument(name) })
		return nil, false
	}
	handle := (*impl.Handle)(result)
	*handle = 0
	return handle, true
}

//export go_shmem_team_my_pe
func go_shmem_team_my_pe(site *C.struct_gs_site, handle C.uintptr_t) C.int {
	rank := -1
	onTeam(site, handle, func(_ *impl.PE, team *impl.Team) error {
		rank = team.Rank()
		return nil
	})
	return C.int(rank)
}

//export go_shmem_team_n_pes
func go_shmem_team_n_pes(site *C.struct_gs_site, handle C.uintptr_t) C.int {
	size := -1
	onTeam(site, handle, func(_ *impl.PE, team *impl.Team) error {
		size = team.Size()
		return nil
	})
	return C.int(size)
}

//export go_shmem_team_translate_pe
func go_shmem_team_translate_pe(site *C.struct_gs_site, from C.uintptr_t, member C.int, to C.uintptr_t) C.int {
	var teams []*impl.Team
	for _, handle := range []C.uintptr_t{from, to} {
		onTeam(site, handle, func(_ *impl.PE, team *impl.Team) error {
			teams = append(teams, team)
			return nil
		})
	}
	if len(teams) < 2 {
		return -1
	}
	return C.int(teams[0].Translate(int(member), teams[1]))
}

// contextsField returns the one field of a team's configuration, if the mask selects it, and else a spare.
func contextsField(config unsafe.Pointer, mask C.long) (*C.int, error) {
	if mask&C.SHMEM_TEAM_NUM_CONTEXTS == 0 {
		return new(C.int), nil
	}
	if config == nil {
		return nil, instance.NullArgument("config")
	}
	return &(*C.shmem_team_config_t)(config).num_contexts, nil
}

//export go_shmem_team_get_config
func go_shmem_team_get_config(site *C.struct_gs_site, handle C.uintptr_t, mask C.long, config unsafe.Pointer) C.int {
	return onTeam(site, handle, func(_ *impl.PE, team *impl.Team) error {
		contexts, err := contextsField(config, mask)
		if err == nil {
			*contexts = C.int(team.Contexts)
		}
		return err
	})
}

// configure gives the program a new team, unless it is nil.
func configure(team *impl.Team, contexts *C.int, handle *impl.Handle) {
	if team != nil {
		team.Contexts = int(*contexts)
		*handle = team.Handle()
	}
}

//export go_shmem_team_split_strided
func go_shmem_team_split_strided(site *C.struct_gs_site, parent C.uintptr_t, start, stride, size C.int,
	config unsafe.Pointer, mask C.long, newTeam unsafe.Pointer,
) C.int {
	handle, ok := invalidate(site, "new_team", newTeam)
	if !ok {
		return 1
	}
	return onTeam(site, parent, func(pe *impl.PE, parent *impl.Team) error {
		contexts, err := contextsField(config, mask)
		if err != nil {
			return err
		}
		team, err := pe.Split(callOf(site), parent, impl.Triplet{Start: int(start), Stride: int(stride), Size: int(size)})
		configure(team, contexts, handle)
		return err
	})
}

//export go_shmem_team_split_2d
func go_shmem_team_split_2d(site *C.struct_gs_site, parent C.uintptr_t, rowLength C.int,
	xConfig unsafe.Pointer, xMask C.long, xTeam, yConfig unsafe.Pointer, yMask C.long, yTeam unsafe.Pointer,
) C.int {
	x, hasX := invalidate(site, "xaxis_team", xTeam)
	y, hasY := invalidate(site, "yaxis_team", yTeam)
	if !hasX || !hasY {
		return 1
	}
	return onTeam(site, parent, func(pe *impl.PE, parent *impl.Team) error {
		xContexts, err := contextsField(xConfig, xMask)
		if err != nil {
			return err
		}
		yContexts, err := contextsField(yConfig, yMask)
		if err != nil {
			return err
		}
		row, column, err := pe.Split2D(callOf(site), parent, int(rowLength))
		configure(row, xContexts, x)
		configure(column, yContexts, y)
		return err
	})
}

//export go_shmem_team_destroy
func go_shmem_team_destroy(site *C.struct_gs_site, handle C.uintptr_t) {
	onTeam(site, handle, func(pe *impl.PE, team *impl.Team) error { return pe.Destroy(callOf(site), team) })
}
