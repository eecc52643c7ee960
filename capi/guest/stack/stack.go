// Package stack sizes the goroutines that serve the program's threads.
//
// A signal that interrupts a call has its handler run on the stack of the calling thread's goroutine, which cannot grow
// then. So that stack is made as large as the thread's own beforehand, and the library's build keeps it from shrinking.
package stack

import (
	"fmt"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Each of these has a frame of half the size in its name, which it leaves untouched. Go would put that on the heap.
func growTo256K()
func growTo512K()
func growTo1M()
func growTo2M()
func growTo4M()
func growTo8M()
func growTo16M()
func growTo32M()
func growTo64M()

const smallest = 256 << 10

// growers make the stack of the smallest size, of twice that, and so on.
var growers = []func(){growTo256K, growTo512K, growTo1M, growTo2M, growTo4M, growTo8M, growTo16M, growTo32M, growTo64M}

var (
	growing sync.Mutex // so that threads that arrive together see what the others have taken
	taken   uint64     // by the stacks that have grown beyond the smallest size
)

// Grow makes the calling goroutine's stack hold what one of threadStack bytes does, as far as the limits allow.
func Grow(threadStack uint64) {
	growing.Lock()
	defer growing.Unlock()
	count := doublings(threadStack, roomUnderLimits(), taken)
	growers[count]()
	taken += smallest<<count - smallest
}

// doublings chooses among the growers. Where room is scarce, all stacks together get a share of it.
func doublings(threadStack, room, taken uint64) int {
	const (
		ownFrames = 64 << 10 // what a call may have used when the handler starts
		ample     = 64 << 30
		share     = 8 // of the room
	)
	var reserve uint64
	allowed := room / share
	if room >= ample {
		reserve = ownFrames // this doubles most stacks, for the sake of handlers that all but fill one
	} else {
		budget := (room + taken) / share
		allowed = budget - min(budget, taken)
	}
	count := 0
	for size := uint64(smallest); count < len(growers)-1 && size-reserve < threadStack && 2*size <= allowed; size *= 2 {
		count++
	}
	return count
}

// roomUnderLimits is how many more bytes ulimit -v and ulimit -d allow.
func roomUnderLimits() uint64 {
	addresses, data := unix.Rlimit{Cur: unix.RLIM_INFINITY}, unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_AS, &addresses)
	_ = unix.Getrlimit(unix.RLIMIT_DATA, &data)
	if min(addresses.Cur, data.Cur) == unix.RLIM_INFINITY {
		return math.MaxUint64
	}
	var allPages, dataPages, other uint64
	if figures, err := os.ReadFile("/proc/self/statm"); err == nil {
		_, _ = fmt.Sscan(string(figures), &allPages, &other, &other, &other, &other, &dataPages)
	}
	left := func(limit, pages uint64) uint64 { return limit - min(limit, pages*uint64(os.Getpagesize())) }
	return min(left(addresses.Cur, allPages), left(data.Cur, dataPages))
}
