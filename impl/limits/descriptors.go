package limits

// #include "rlimits.h"
import "C"

import (
	"errors"
	"strconv"
	"syscall"
	"time"
	"unsafe"
)

// The runtime opens its poller for the first timer or socket, and crashes if no descriptor is free then. So it does that
// now. With no more imports than these, this runs after syscall has raised the soft limit and before os opens anything.
func init() {
	const needed = 6 // two for the poller, and a few with which to read files and report
	if err := tryToOpen(needed); err != nil {
		message := append([]byte(explain(err)), 0)
		C.gs_fail_without_go((*C.char)(unsafe.Pointer(&message[0])))
	}
	time.AfterFunc(time.Hour, func() {}).Stop()
}

// tryToOpen holds count descriptors at once, and closes them again.
func tryToOpen(count int) error {
	for range count {
		descriptor, _, errno := syscall.RawSyscall(syscall.SYS_EVENTFD2, 0, syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return errno
		}
		defer syscall.Close(int(descriptor))
	}
	return nil
}

func explain(err error) string {
	var limit syscall.Rlimit
	if errors.Is(err, syscall.EMFILE) && syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		return "the limit of " + strconv.FormatUint(limit.Max, 10) + " open files leaves too few to start. Raise ulimit -n."
	}
	return "cannot open a descriptor: " + err.Error() + "."
}
