// Package limits fits the Go runtime into the resource limits of its process, and names the limit that is too low where
// the runtime would print a traceback. The library and every command import it for that effect.
//
// It is mostly C because it stands below the runtime: the linker sends it the runtime's requests for memory and threads.
// capi/guest/runtime.mk lists these among the dependencies on Go's insides, with their tests.
package limits

/*
#cgo CFLAGS: -std=gnu11 -g1 -D_GNU_SOURCE -Wall -Wextra -Werror -Wno-unused-parameter -Wframe-larger-than=5120
#cgo LDFLAGS: -ldl -Wl,--wrap=x_cgo_init -Wl,--wrap=x_cgo_mmap -Wl,--wrap=x_cgo_thread_start -Wl,--wrap=pthread_create
*/
import "C"
