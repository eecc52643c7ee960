package stack

import (
	"math"
	"runtime/debug"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func TestSize(t *testing.T) {
	const kib, mib, unlimited = 1 << 10, 1 << 20, math.MaxUint64
	for _, c := range []struct{ thread, room, want uint64 }{
		{16 * kib, unlimited, 256 * kib},
		{3 * mib, unlimited, 4 * mib},
		{8 * mib, unlimited, 16 * mib},
		{unlimited, unlimited, 64 * mib},
		{8 * mib, 900 * mib, 8 * mib},
		{unlimited, 300 * mib, 32 * mib},
		{8 * mib, 20 * mib, 2 * mib},
		{8 * mib, 0, 256 * kib},
	} {
		require.Equal(t, c.want, uint64(smallest)<<doublings(c.thread, c.room, 0), "%+v", c)
	}
}

func TestThreadsShareOneBudget(t *testing.T) {
	const mib, room = 1 << 20, 160 << 20
	var taken uint64
	for range 16 {
		taken += smallest<<doublings(8*mib, room-taken, taken) - smallest
	}
	require.Greater(t, taken, uint64(16*mib))
	require.LessOrEqual(t, taken, uint64(room/8))
}

// descend uses about size bytes of stack.
//
//go:noinline
func descend(size int) byte {
	var frame [4096]byte
	frame[size%len(frame)] = 1
	if size > len(frame) {
		frame[0] = descend(size - len(frame))
	}
	return frame[size%len(frame)]
}

// The runtime moves a stack that runs out of room, which it could not do for a signal handler.
func TestGrownStackDoesNotMove(t *testing.T) {
	const size = 8 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // only the library's build keeps collections from shrinking it
	Grow(size)
	var local byte
	before := uintptr(unsafe.Pointer(&local))
	descend(size * 3 / 4)
	require.Equal(t, before, uintptr(unsafe.Pointer(&local)))
}
