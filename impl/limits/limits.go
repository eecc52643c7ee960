// Package limits fits the Go runtime into the resource limits of its process, and names the limit that is too low where
// the runtime would print a traceback. The library and every command import it for that effect.
//
// It is C because it stands below the runtime: the linker sends it the runtime's requests for memory and threads.
package limits

/*
#cgo CFLAGS: -std=gnu11 -g1 -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-unused-parameter -Wframe-larger-than=5120
#cgo LDFLAGS: -ldl -Wl,--wrap=x_cgo_init -Wl,--wrap=x_cgo_mmap -Wl,--wrap=x_cgo_thread_start -Wl,--wrap=pthread_create
#include "rlimits.h"
*/
import "C"

import "time"

// The runtime opens its poller for the first timer or socket, and crashes if no descriptor is free then. So it does that
// now. With no more imports than these, this runs after syscall has raised the soft limit and before os opens anything.
func init() {
	C.gs_require_descriptors()
	time.AfterFunc(time.Hour, func() {}).Stop()
}
