package system

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const futexWait, futexWake = 0, 1 // FUTEX_WAIT and FUTEX_WAKE, which work across processes

// SleepWhile pauses this thread if a word has a value, until WakeAll or the timeout. A signal may shorten it.
func SleepWhile(word *atomic.Uint32, value uint32, timeout time.Duration) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value),
		uintptr(unsafe.Pointer(&limit)), 0, 0) // every outcome means: look again
}

// WakeAll ends every SleepWhile on a word, in any process that maps it.
func WakeAll(word *atomic.Uint32) {
	unix.RawSyscallNoError(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}
