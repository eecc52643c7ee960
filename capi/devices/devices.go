// Package devices is the front end for the routines of shmemx.h that choose an accelerator and allocate its memory.
package devices

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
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
	"goshmem/impl/symheap"
)

// blockAlignment is that of the vendors' own allocations, which kernels count on.
const blockAlignment = 512

var kinds = map[C.int]*kind{C.SHMEMX_DEVICE_CUDA: &gpus, C.SHMEMX_DEVICE_ASCEND: &npus}

func callOf(site *C.struct_gs_site) diag.Call { return instance.CallAt(unsafe.Pointer(site)) }

//export go_shmemx_device_select
func go_shmemx_device_select(site *C.struct_gs_site, kindCode, index C.int) C.int {
	return C.int(instance.Run(callOf(site), func(pe *impl.PE) error {
		k := kinds[kindCode]
		if k == nil {
			return diag.Argument.Errorf("kind is %d. Pass SHMEMX_DEVICE_CUDA or SHMEMX_DEVICE_ASCEND", kindCode)
		}
		if index < C.SHMEMX_DEVICE_CURRENT {
			return diag.Argument.Errorf("index is %d. Pass the device's number, or SHMEMX_DEVICE_CURRENT", index)
		}
		selection, err := pe.Accelerator.Select(func() (*impl.Selection, error) { return k.selection(pe, int(index)) })
		if err != nil {
			return err
		}
		if selection.Kind != k.name || index != C.SHMEMX_DEVICE_CURRENT && selection.Index != int(index) {
			return diag.Argument.Errorf("this PE has selected %s already, and cannot also use %s. A PE has one device until it "+
				"finalizes, so start a PE for each", describe(selection.Kind, selection.Index), describe(k.name, int(index)))
		}
		return nil
	}))
}

//export go_shmemx_device_query
func go_shmemx_device_query(site *C.struct_gs_site, kindCode, index unsafe.Pointer) C.int {
	return C.int(instance.Run(callOf(site), func(pe *impl.PE) error {
		if kindCode == nil || index == nil {
			return instance.NullArgument("kind or index")
		}
		*(*C.int)(kindCode), *(*C.int)(index) = C.SHMEMX_DEVICE_NONE, -1
		selection := pe.Accelerator.Selected()
		for code, k := range kinds {
			if selection != nil && selection.Kind == k.name {
				*(*C.int)(kindCode), *(*C.int)(index) = code, C.int(selection.Index)
			}
		}
		return nil
	}))
}

//export go_shmemx_device_synchronize
func go_shmemx_device_synchronize(site *C.struct_gs_site, stream C.uintptr_t) C.int {
	call := callOf(site)
	return C.int(instance.Run(call, func(pe *impl.PE) error {
		if device.Stream(stream) == impl.NoStream {
			return nil
		}
		return pe.Accelerator.Synchronize(call, device.Stream(stream))
	}))
}

func allocate(site *C.struct_gs_site, request symheap.Request) (block unsafe.Pointer) {
	call := callOf(site)
	request.Alignment = blockAlignment
	instance.Run(call, func(pe *impl.PE) (err error) {
		block, err = pe.Accelerator.Allocate(call, request)
		return err
	})
	return block
}

//export go_shmemx_device_malloc
func go_shmemx_device_malloc(site *C.struct_gs_site, size C.size_t) unsafe.Pointer {
	return allocate(site, symheap.Request{Size: uint64(size)})
}

//export go_shmemx_device_calloc
func go_shmemx_device_calloc(site *C.struct_gs_site, count, size C.size_t) unsafe.Pointer {
	return allocate(site, symheap.ZeroedArray(uint64(count), uint64(size)))
}

//export go_shmemx_device_free
func go_shmemx_device_free(site *C.struct_gs_site, block unsafe.Pointer) {
	if call := callOf(site); block != nil {
		instance.Run(call, func(pe *impl.PE) error { return pe.Free(call, block) })
	}
}
