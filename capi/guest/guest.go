// Package guest lets the Go runtime live in another program's process without disturbing its signals, stacks, forks
// and exits. Everything that depends on the runtime's insides belongs here or in the folders below.
package guest

/*
#cgo CFLAGS: -std=gnu11 -g1 -D_GNU_SOURCE -fno-plt -Wall -Wextra -Werror -Wno-unused-parameter -Wframe-larger-than=5120
#cgo LDFLAGS: -Wl,--wrap=x_cgo_sys_thread_create -Wl,--wrap=x_cgo_getstackbound -Wl,--unresolved-symbols=ignore-in-object-files
void gs_keep_from_children(int socket);
unsigned long gs_count_threads(void);
*/
import "C"

import (
	"runtime"
	"sync"

	_ "goshmem/capi/entry" // whose headers this package's C includes
	"goshmem/capi/guest/stack"
	_ "goshmem/impl/limits"
)

// A thread keeps its processor while it waits, computes in C or is in a system call, until the runtime's monitor takes it, which
// scheduling.c makes slow. So there is one for each of the program's threads, and some for goroutines, whatever the PE is bound to.
const spareProcessors, mostProcessors = 7, 256

func init() { runtime.GOMAXPROCS(min(max(runtime.NumCPU(), 1+spareProcessors), 64)) }

var callers struct {
	sync.Mutex
	count int // threads that have ever called
}

// addProcessor provides for a thread that calls for the first time.
func addProcessor() {
	callers.Lock()
	defer callers.Unlock()
	callers.count++
	have := runtime.GOMAXPROCS(0)
	if callers.count+spareProcessors > have && have < mostProcessors && int(C.gs_count_threads())+spareProcessors > have {
		runtime.GOMAXPROCS(min(2*have, mostProcessors))
	}
}

// KeepFromChildren has every child that fork makes close a socket.
func KeepFromChildren(socket int) { C.gs_keep_from_children(C.int(socket)) }

//export go_prepare_thread
func go_prepare_thread(threadStack C.size_t) {
	stack.Grow(uint64(threadStack))
	if threadStack > 0 {
		addProcessor()
	}
}
