package message

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// bell is a futex in a PE's control area, by which its neighbours and its transport wake its threads. It is odd while one
// sleeps, so ringing costs a system call only then.
type bell struct{ word atomic.Uint32 }

const futexWait, futexWake = 0, 1 // FUTEX_WAIT and FUTEX_WAKE, which work across processes

// arm returns what sleep needs. The caller looks for work between the two.
func (b *bell) arm() uint32 { return b.word.Or(1) | 1 }

// sleep returns when the bell has rung since it was armed, or the timeout has passed. A signal may shorten it.
func (b *bell) sleep(armed uint32, timeout time.Duration) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b)), futexWait, uintptr(armed),
		uintptr(unsafe.Pointer(&limit)), 0, 0) // every outcome means: look again
}

func (b *bell) ring() {
	if armed := b.word.Load(); armed%2 == 1 && b.word.CompareAndSwap(armed, armed+1) {
		unix.RawSyscallNoError(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b)), futexWake, math.MaxInt32)
	}
}
