// Command capi is libshmem.so: it turns C arguments into calls of impl, and errors into messages or status codes.
// It alone holds "the current PE".
package main

/*
#cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
#include "entry/forwarded.h"
#include "guest/guest.h"
extern char **environ;
static inline struct gs_site threads_site(void) { return gs_thread.depth ? gs_thread.site : (struct gs_site){0}; }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	_ "goshmem/capi/entry"
	_ "goshmem/capi/guest"
	"goshmem/capi/guest/stack"
	"goshmem/impl"
	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
	_ "goshmem/impl/limits"
)

func main() {}

// process is the state that the C interface keeps between calls.
var process struct {
	current atomic.Pointer[impl.PE]           // the PE that calls go to
	job     atomic.Pointer[bootstrap.Session] // the session that the current PE has, or that the last one had

	sync.Mutex                    // for the rest, and for every start and end of a PE
	launcher   bootstrap.Launcher // joined until the process exits
	ids        bootstrap.IDs
	standard   standardState
	started    int // PEs
}

func init() {
	// Waiting threads hold processors, and the network's goroutines need some too, whatever the PE is bound to.
	runtime.GOMAXPROCS(min(max(runtime.NumCPU(), 4), 64))
	go announceGlobalExit()
}

//export go_prepare_thread
func go_prepare_thread(threadStack C.size_t) { stack.Grow(uint64(threadStack)) }

func announceGlobalExit() {
	status := int(C.gs_await_global_exit())
	if job := process.job.Load(); job != nil {
		(*job).Abort(status, "")
	}
	holdExit()
	C.gs_confirm_global_exit()
}

// holdExit keeps a process whose job is ending alive until all PEs have run their exit handlers. It polls, since
// waiting in C would take another thread.
func holdExit() {
	job := process.job.Load()
	if job == nil {
		return
	}
	barrier := (*job).ExitBarrier()
	if barrier == nil {
		return
	}
	C.gs_hold_exit(true)
	go func() {
		for !C.gs_handlers_have_run() {
			time.Sleep(time.Millisecond)
		}
		barrier()
		C.gs_hold_exit(false)
	}()
}

// go_exit ends the job's membership in good order when the program succeeds. After a failure it waits for nobody.
//
//export go_exit
func go_exit(status C.int) {
	if !process.TryLock() {
		return
	}
	defer process.Unlock()
	switch pe := process.current.Load(); {
	case pe == nil:
	case status&0xff != 0:
		return
	case process.standard.implicit:
		endStandard(diag.Named("shmem_finalize"))
	default:
		setCurrent(nil)
		pe.Linger()
		_ = (*process.job.Load()).Close()
	}
	_ = process.launcher.Close()
}

// environment reads C's variables, since Go's copy misses what the program has set.
func environment() config.Environment {
	var entries []string
	for entry := C.environ; entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(entry))) {
		entries = append(entries, C.GoString(*entry))
	}
	return config.NewEnvironment(entries)
}

func launchedSession(env config.Environment, settings config.Settings) (bootstrap.Session, error) {
	return process.launcher.Session(env, settings.Launch)
}

// startPE makes a PE in a session. It is not yet the current one.
func startPE(session bootstrap.Session, env config.Environment, settings config.Settings, threaded bool) (*impl.PE, error) {
	process.job.Store(&session)
	if session.Rank() == 0 {
		for _, warning := range config.Unknown(env) {
			say("shmem: " + warning)
		}
	}
	asRange := func(r C.struct_gs_range) impl.Range { return impl.Range{Base: uintptr(r.base), Size: uint64(r.size)} }
	process.started++
	return impl.Start(impl.Options{
		Earlier: process.started - 1, Session: session, Settings: settings, Threaded: threaded, Print: tell, Exit: exitNow,
		Ending: cannState.log.RecordLast, Calling: threadsCall,
		Program: impl.Program{Globals: asRange(C.gs_program.globals), Constants: asRange(C.gs_program.constants), File: int(C.gs_globals_file())},
	})
}

func say(text string) { _, _ = unix.Write(unix.Stderr, []byte(strings.TrimSuffix(text, "\n")+"\n")) }

func exitNow(status int) {
	holdExit()
	C.gs_exit_now(C.int(status))
}

func callOf(site *C.struct_gs_site) diag.Call {
	return diag.Call{Name: (*byte)(unsafe.Pointer(site.routine)), Caller: uintptr(site.caller)}
}

// threadsCall returns the program's call that this thread is in, or none on a thread of Go's.
func threadsCall() diag.Call {
	site := C.threads_site()
	return callOf(&site)
}

// current returns the PE that a call goes to, and ends the job if there is none.
func current(site *C.struct_gs_site) *impl.PE {
	pe := process.current.Load()
	switch {
	case pe != nil:
	case strings.HasPrefix(callOf(site).Routine(), "aclshmem"):
		fail(callOf(site), errNoInstance)
	case C.gs_table.identity.size == 0:
		fail(callOf(site), errors.New("called before shmem_init. Call shmem_init first"))
	default:
		fail(callOf(site), errors.New("called after shmem_finalize. Move the call before it, or call shmem_init again"))
	}
	return pe
}

//export go_require_pe
func go_require_pe(site *C.struct_gs_site) { current(site) }

// fail ends the job with a message about a call. It does not return.
func fail(call diag.Call, mistake error) {
	if pe := process.current.Load(); pe != nil {
		pe.Fail(call, mistake)
	}
	explain := func(rank int) string {
		message := call.Explain(rank, mistake)
		cannState.log.RecordLast(message)
		return message
	}
	if job := process.job.Load(); job != nil {
		(*job).Abort(1, explain((*job).Rank()))
	} else {
		env := environment()
		bootstrap.Complain(env, 1, explain(launchedRank(env)))
	}
	exitNow(1)
}

// launchedRank is the number that a launcher has given this process, or diag.NoPE.
func launchedRank(env config.Environment) int {
	for _, name := range []string{"PMI_RANK", "PMIX_RANK", "RANK"} {
		var rank int
		if _, err := fmt.Sscan(env[name], &rank); err == nil {
			return rank
		}
	}
	return diag.NoPE
}

// check ends the job if a routine with no way to report a mistake has met one.
func check(site *C.struct_gs_site, mistake error) {
	if mistake != nil {
		fail(callOf(site), mistake)
	}
}

// contain, deferred by every exported function, turns a fault of the library into a message.
func contain(site *C.struct_gs_site) {
	if fault := recover(); fault != nil {
		if os.Getenv("GOTRACEBACK") != "" {
			panic(fault)
		}
		fail(callOf(site), fmt.Errorf("internal error: %v. Please report it, with the output of a run under GOTRACEBACK=all", fault))
	}
}

// result returns where a routine is to store a result.
func result[T any](site *C.struct_gs_site, name string, p unsafe.Pointer) *T {
	if p == nil {
		fail(callOf(site), fmt.Errorf("%s is NULL. Pass the address of a variable", name))
	}
	return (*T)(p)
}
