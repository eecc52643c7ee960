package shmem

/*
#include "../../include/shmemx.h"
#include "../entry/forwarded.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/message"
)

// runMessage makes a blocking send or receive, whose element is still to be filled in.
func runMessage(site *C.struct_gs_site, handle C.uintptr_t, o message.Operation, kind C.int, status unsafe.Pointer) C.int {
	call := callOf(site)
	return C.int(instance.Run(call, func(pe *impl.PE) error {
		team, err := pe.Team(impl.Handle(handle))
		if err != nil {
			return err
		}
		if o.Element, err = elementOf(kind); err != nil {
			return err
		}
		result, err := pe.Message(call, team, o)
		writeStatus(status, result)
		return err
	}))
}

// startMessage is runMessage for the non-blocking forms.
func startMessage(site *C.struct_gs_site, handle C.uintptr_t, o message.Operation, kind C.int, after C.uintptr_t, request unsafe.Pointer) C.int {
	return startRequest(site, handle, request, func(team *impl.Team) (_ impl.Request, err error) {
		if o.Element, err = elementOf(kind); err != nil {
			return nil, err
		}
		return team.PE().StartMessage(callOf(site), team, o, device.Stream(after))
	})
}

func sendOf(source unsafe.Pointer, count C.size_t, pe, tag C.int) message.Operation {
	return message.Operation{Buffer: source, Count: uint64(count), PE: int(pe), Tag: int(tag)}
}

func receiveOf(dest unsafe.Pointer, count C.size_t, pe, tag C.int) message.Operation {
	return message.Operation{Receive: true, Buffer: dest, Count: uint64(count), PE: int(pe), Tag: int(tag)}
}

//export go_shmemx_send
func go_shmemx_send(site *C.struct_gs_site, team C.uintptr_t, source unsafe.Pointer, count C.size_t, kind, pe, tag C.int) C.int {
	return runMessage(site, team, sendOf(source, count, pe, tag), kind, nil)
}

//export go_shmemx_recv
func go_shmemx_recv(site *C.struct_gs_site, team C.uintptr_t, dest unsafe.Pointer, count C.size_t, kind, pe, tag C.int,
	status unsafe.Pointer,
) C.int {
	return runMessage(site, team, receiveOf(dest, count, pe, tag), kind, status)
}

//export go_shmemx_send_nb
func go_shmemx_send_nb(site *C.struct_gs_site, team C.uintptr_t, source unsafe.Pointer, count C.size_t, kind, pe, tag C.int,
	after C.uintptr_t, request unsafe.Pointer,
) C.int {
	return startMessage(site, team, sendOf(source, count, pe, tag), kind, after, request)
}

//export go_shmemx_recv_nb
func go_shmemx_recv_nb(site *C.struct_gs_site, team C.uintptr_t, dest unsafe.Pointer, count C.size_t, kind, pe, tag C.int,
	after C.uintptr_t, request unsafe.Pointer,
) C.int {
	return startMessage(site, team, receiveOf(dest, count, pe, tag), kind, after, request)
}

//export go_shmemx_team_create
func go_shmemx_team_create(site *C.struct_gs_site, handle C.uintptr_t, members unsafe.Pointer, count, tag C.int, newTeam unsafe.Pointer) C.int {
	created, ok := invalidate(site, "new_team", newTeam)
	if !ok {
		return C.SHMEMX_ERR_ARGUMENT
	}
	return C.int(instance.Run(callOf(site), func(pe *impl.PE) error {
		parent, err := pe.Team(impl.Handle(handle))
		if err != nil {
			return err
		}
		list, err := memberList(parent, members, count)
		if err != nil {
			return err
		}
		team, err := pe.Create(callOf(site), parent, list, int(tag))
		if err == nil {
			*created = team.Handle()
		}
		return err
	}))
}

func memberList(parent *impl.Team, members unsafe.Pointer, count C.int) ([]int, error) {
	if count < 1 || int(count) > parent.Size() {
		return nil, diag.Argument.Errorf("n_members is %d, which is outside 1..%d. List each member once, this PE too", count, parent.Size())
	}
	if members == nil {
		return nil, diag.Argument.Errorf("members is NULL. Pass an array of %d numbers", count)
	}
	list := make([]int, count)
	for i, member := range unsafe.Slice((*C.int)(members), count) {
		list[i] = int(member)
	}
	return list, nil
}
