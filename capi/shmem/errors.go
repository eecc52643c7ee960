package shmem

/*
#include "../entry/forwarded.h"
*/
import "C"

import (
	"unsafe"

	"goshmem/capi/instance"
	"goshmem/impl/diag"
)

// go_shmemx_set_error_mode gets only the calls that C cannot answer.
//
//export go_shmemx_set_error_mode
func go_shmemx_set_error_mode(site *C.struct_gs_site, mode C.int) {
	instance.Check(callOf(site), diag.Argument.Errorf("%d is not an error mode. Use SHMEMX_ERRORS_FATAL or SHMEMX_ERRORS_RETURN", mode))
}

//export go_shmemx_get_error
func go_shmemx_get_error(_ *C.struct_gs_site, message unsafe.Pointer, size C.size_t) C.int {
	kept := instance.TakeError()
	if message != nil && size > 0 {
		length := min(uint64(len(kept.Message)), uint64(size-1))
		copy(unsafe.Slice((*byte)(message), length+1), kept.Message[:length]+"\x00")
	}
	return C.int(kept.Code)
}
