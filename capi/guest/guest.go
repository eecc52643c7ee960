// Package guest lets the Go runtime live in another program's process without disturbing its signals, stacks, forks
// and exits. Everything that depends on the runtime's insides belongs here or in the folders below.
package guest

/*
#cgo CFLAGS: -std=gnu11 -g1 -D_GNU_SOURCE -fno-plt -Wall -Wextra -Werror -Wno-unused-parameter -Wframe-larger-than=5120
#cgo LDFLAGS: -Wl,--wrap=x_cgo_sys_thread_create -Wl,--wrap=x_cgo_getstackbound -Wl,--unresolved-symbols=ignore-in-object-files
void gs_keep_from_children(int socket);
*/
import "C"

import (
	"runtime"

	_ "goshmem/capi/entry" // whose headers this package's C includes
	"goshmem/capi/guest/stack"
	_ "goshmem/impl/limits"
)

func init() {
	// Waiting threads hold processors, and the network's goroutines need some too, whatever the PE is bound to.
	runtime.GOMAXPROCS(min(max(runtime.NumCPU(), 4), 64))
}

// KeepFromChildren has every child that fork makes close a socket.
func KeepFromChildren(socket int) { C.gs_keep_from_children(C.int(socket)) }

//export go_prepare_thread
func go_prepare_thread(threadStack C.size_t) { stack.Grow(uint64(threadStack)) }
