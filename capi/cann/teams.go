package cann

/*
#include "../entry/cann.h"
*/
import "C"

import (
	"cmp"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// onTeam is run for a routine on a team. It ignores NoTeam.
func onTeam(site *C.struct_gs_site, number C.aclshmem_team_t, routine func(diag.Call, *state, *team) error) {
	run(site, func(call diag.Call, s *state) error {
		if TeamNumber(number) == NoTeam {
			return nil
		}
		t, err := s.team(TeamNumber(number))
		if err != nil {
			return err
		}
		return routine(call, s, t)
	})
}

// membersOf returns nil for a team that this PE is not in, which to the queries is no mistake.
func membersOf(number C.aclshmem_team_t) *impl.Team {
	s, err := current()
	if err != nil {
		return nil
	}
	t, err := s.team(TeamNumber(number))
	if err != nil {
		return nil
	}
	return t.host
}

//export go_aclshmem_team_my_pe
func go_aclshmem_team_my_pe(_ *C.struct_gs_site, number C.aclshmem_team_t) C.int {
	if members := membersOf(number); members != nil {
		return C.int(members.Rank())
	}
	return -1
}

//export go_aclshmem_team_n_pes
func go_aclshmem_team_n_pes(_ *C.struct_gs_site, number C.aclshmem_team_t) C.int {
	if members := membersOf(number); members != nil {
		return C.int(members.Size())
	}
	return -1
}

//export go_aclshmem_team_translate_pe
func go_aclshmem_team_translate_pe(_ *C.struct_gs_site, from C.aclshmem_team_t, member C.int, to C.aclshmem_team_t) C.int {
	if source, dest := membersOf(from), membersOf(to); source != nil && dest != nil {
		return C.int(source.Translate(int(member), dest))
	}
	return -1
}

// go_aclshmem_team_get_config gives zeroes, since no routine of CANN's sets a configuration.
//
//export go_aclshmem_team_get_config
func go_aclshmem_team_get_config(site *C.struct_gs_site, number C.aclshmem_team_t, config unsafe.Pointer) C.int {
	return try(site, func(_ diag.Call, s *state) error {
		if config == nil {
			return nullArgument("config")
		}
		_, err := s.team(TeamNumber(number))
		if err == nil {
			clear(memory.Bytes(config, C.sizeof_aclshmem_team_config_t))
		}
		return err
	})
}

// invalidate gives a split's result, unless it is NULL, the value that it keeps after any failure.
func invalidate(result unsafe.Pointer) *TeamNumber {
	number := (*TeamNumber)(result)
	if number != nil {
		*number = NoTeam
	}
	return number
}

//export go_aclshmem_team_split_strided
func go_aclshmem_team_split_strided(site *C.struct_gs_site, number C.aclshmem_team_t, start, stride, size C.int, newTeam unsafe.Pointer) C.int {
	result := invalidate(newTeam)
	picked := impl.Triplet{Start: int(start), Stride: int(stride), Size: int(size)}
	return try(site, func(call diag.Call, s *state) error {
		if result == nil {
			return nullArgument("new_team")
		}
		parent, err := s.team(TeamNumber(number))
		if err != nil {
			return err
		}
		if start < 0 || stride < 1 || size < 1 || picked.Start+(picked.Size-1)*picked.Stride >= parent.host.Size() {
			return InvalidParam.Errorf("start %d, stride %d and size %d pick no PEs, or some outside 0..%d. The stride must be at least 1",
				start, stride, size, parent.host.Size()-1)
		}
		child, err := s.pe.Split(call, parent.host, picked)
		if child != nil {
			*result, err = s.number(call, child)
		}
		return err
	})
}

//export go_aclshmem_team_split_2d
func go_aclshmem_team_split_2d(site *C.struct_gs_site, number C.aclshmem_team_t, rowLength C.int, xTeam, yTeam unsafe.Pointer) C.int {
	x, y := invalidate(xTeam), invalidate(yTeam)
	return try(site, func(call diag.Call, s *state) error {
		if x == nil || y == nil {
			return nullArgument("x_team or y_team")
		}
		parent, err := s.team(TeamNumber(number))
		if err != nil {
			return err
		}
		if rowLength < 1 {
			return InvalidParam.Errorf("x_range is %d. It is the length of a row, and at least 1", rowLength)
		}
		row, column, err := s.pe.Split2D(call, parent.host, int(rowLength))
		if err != nil {
			return err
		}
		var rowErr, columnErr error
		*x, rowErr = s.number(call, row)
		*y, columnErr = s.number(call, column)
		return cmp.Or(rowErr, columnErr)
	})
}

//export go_aclshmem_team_destroy
func go_aclshmem_team_destroy(site *C.struct_gs_site, number C.aclshmem_team_t) {
	onTeam(site, number, func(call diag.Call, s *state, t *team) error { return s.destroy(call, TeamNumber(number), t) })
}

//export go_aclshmem_barrier
func go_aclshmem_barrier(site *C.struct_gs_site, number C.aclshmem_team_t) {
	onTeam(site, number, func(call diag.Call, _ *state, t *team) error { return t.host.Barrier(call) })
}
