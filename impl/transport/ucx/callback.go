package ucx

/*
#include <stddef.h>
#include <stdint.h>

extern int8_t goshmemUCXMessage(uintptr_t, void *, size_t, void *, size_t, void *);
extern void goshmemUCXFailure(uintptr_t, uintptr_t, int8_t);
*/
import "C"

import (
	"runtime/cgo"
	"unsafe"

	"goshmem/impl/memory"
)

// Except for its log, UCX calls back only from within our calls to it, so the engine's lock is held.

func messageCallback() uintptr { return uintptr(C.goshmemUCXMessage) }
func failureCallback() uintptr { return uintptr(C.goshmemUCXFailure) }

//export goshmemUCXMessage
func goshmemUCXMessage(handle C.uintptr_t, header unsafe.Pointer, headerLength C.size_t, data unsafe.Pointer, n C.size_t, about unsafe.Pointer) C.int8_t {
	// We send nothing by rendezvous, in which data would be a descriptor.
	if (*messageParams)(about).attributes&receivedRendezvous == 0 {
		cgo.Handle(handle).Value().(*backend).receive(memory.Bytes(data, uint64(n)))
	}
	return C.int8_t(statusOK)
}

//export goshmemUCXFailure
func goshmemUCXFailure(handle, endpoint C.uintptr_t, result C.int8_t) {
	b := cgo.Handle(handle).Value().(*backend)
	for _, ep := range b.endpoints {
		if ep.handle == uintptr(endpoint) {
			b.recordLoss(ep, uintptr(result))
		}
	}
}

//export goshmemUCXLog
func goshmemUCXLog(isError C.int, text *C.char) C.int {
	if holdLine(logLine{C.GoString(text), isError != 0}) {
		return 1
	}
	return 0
}
