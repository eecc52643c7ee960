package ucx

/*
#include <stdint.h>

// Every function that we call takes and returns integers and pointers, and ignores arguments beyond its own.
typedef uintptr_t word;
static word call(word function, word a, word b, word c, word d, word e, word f, word g) {
	return ((word (*)(word, word, word, word, word, word, word))function)(a, b, c, d, e, f, g);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
)

// function is the address of one of UCX's functions.
type function uintptr

// call moves whatever its arguments point to off the goroutine's stack, which a callback may relocate.
//
//go:uintptrescapes
func (f function) call(arguments ...uintptr) uintptr { return f.direct(arguments...) }

// direct allocates nothing. Its arguments must not point into a stack.
func (f function) direct(arguments ...uintptr) uintptr {
	var a [7]C.word
	for i, argument := range arguments {
		a[i] = C.word(argument)
	}
	return uintptr(C.call(C.word(f), a[0], a[1], a[2], a[3], a[4], a[5], a[6]))
}

// library is libucp. It is never unloaded, because UCX patches the C library.
type library struct {
	readConfig, modifyConfig, printConfig, releaseConfig          function
	version, describe, initialize, cleanup                        function
	createWorker, destroyWorker, workerAddress, releaseAddress    function
	setHandler, eventDescriptor, arm, progress                    function
	createEndpoint, closeEndpoint, send, put, get, flush          function
	checkRequest, freeRequest, addLogHandler                      function
	register, unregister, packKey, releaseKey, unpackKey, dropKey function
}

func load(path string) (*library, error) {
	var handle uintptr
	var err error
	keepingHandlers(func() { handle, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL) })
	if err != nil {
		return nil, fmt.Errorf("cannot load UCX: %w. Install the package libucx0 (ucx outside Debian and Ubuntu), "+
			"or name its libucp in SHMEM_UCX_LIBRARY", err)
	}
	l := new(library)
	for _, symbol := range []struct {
		name string
		to   *function
	}{
		{"ucp_get_version_string", &l.version}, {"ucs_status_string", &l.describe}, {"ucs_log_push_handler", &l.addLogHandler},
		{"ucp_config_read", &l.readConfig}, {"ucp_config_modify", &l.modifyConfig}, {"ucp_config_release", &l.releaseConfig},
		{"ucp_config_print", &l.printConfig},
		{"ucp_init_version", &l.initialize}, {"ucp_cleanup", &l.cleanup},
		{"ucp_worker_create", &l.createWorker}, {"ucp_worker_destroy", &l.destroyWorker},
		{"ucp_worker_get_address", &l.workerAddress}, {"ucp_worker_release_address", &l.releaseAddress},
		{"ucp_worker_set_am_recv_handler", &l.setHandler}, {"ucp_worker_get_efd", &l.eventDescriptor},
		{"ucp_worker_arm", &l.arm}, {"ucp_worker_progress", &l.progress},
		{"ucp_ep_create", &l.createEndpoint}, {"ucp_ep_close_nbx", &l.closeEndpoint}, {"ucp_ep_flush_nbx", &l.flush},
		{"ucp_am_send_nbx", &l.send}, {"ucp_put_nbx", &l.put}, {"ucp_get_nbx", &l.get},
		{"ucp_request_check_status", &l.checkRequest}, {"ucp_request_free", &l.freeRequest},
		{"ucp_mem_map", &l.register}, {"ucp_mem_unmap", &l.unregister},
		{"ucp_rkey_pack", &l.packKey}, {"ucp_rkey_buffer_release", &l.releaseKey},
		{"ucp_ep_rkey_unpack", &l.unpackKey}, {"ucp_rkey_destroy", &l.dropKey},
	} {
		address, err := purego.Dlsym(handle, symbol.name)
		if err != nil {
			return nil, fmt.Errorf("%s lacks %s, so it is not the libucp of UCX %d.%d or later. "+
				"Install a newer libucx0, or correct SHMEM_UCX_LIBRARY", path, symbol.name, apiMajor, apiMinor)
		}
		*symbol.to = function(address)
	}
	l.handleLog()
	return l, nil
}

// check turns a returned status into an error.
func (l *library) check(result uintptr) error {
	if status(result) == statusOK {
		return nil
	}
	return errors.New(text(l.describe.call(uintptr(status(result)))))
}

// failed reports whether what a non-blocking call returned is a status of failure, and not a request or nil.
func failed(result uintptr) bool { return int(result) < 0 && int(result) >= int(statusLast) }

func text(address uintptr) string { return unix.BytePtrToString((*byte)(memory.At(address))) }

// keepingHandlers undoes what loading UCX does to signals. Its own switches are environment variables, which a
// library cannot set safely.
func keepingHandlers(load func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const maskBytes = 8
	signals := [...]unix.Signal{unix.SIGILL, unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGHUP}
	var actions [len(signals)][4]uint64 // the kernel's struct sigaction
	var stack [3]uint64                 // and its stack_t
	for i, signal := range signals {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), 0, uintptr(unsafe.Pointer(&actions[i])), maskBytes, 0, 0)
	}
	unix.RawSyscallNoError(unix.SYS_SIGALTSTACK, 0, uintptr(unsafe.Pointer(&stack)), 0)
	load()
	unix.RawSyscallNoError(unix.SYS_SIGALTSTACK, uintptr(unsafe.Pointer(&stack)), 0, 0)
	for i, signal := range signals {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&actions[i])), 0, maskBytes, 0, 0)
	}
}

// withSignalsBlocked keeps the application's signals away from the threads that UCX starts meanwhile.
func withSignalsBlocked(start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = ^uint64(0)
	const libcCancel, libcSetID = 32, 33 // setuid waits until every thread has taken the second
	for _, signal := range []unix.Signal{unix.SIGILL, unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, libcCancel, libcSetID} {
		blocked.Val[0] &^= 1 << (signal - 1)
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err != nil {
		return err
	}
	return errors.Join(start(), unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
}
