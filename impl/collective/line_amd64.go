package collective

import (
	"sync/atomic"
	"unsafe"
)

// storeRelease publishes earlier stores. On x86 a plain store does, and unlike Go's atomic one it lets the reads of
// the other members' flags start at once. The call keeps the compiler from moving stores across it.
//
//go:noinline
func storeRelease(word *atomic.Uint64, value uint64) { *(*uint64)(unsafe.Pointer(word)) = value }

// prefetchForWriting fetches a message's first cache line. A store would too, but the next atomic instruction waits for that.
//
//go:noescape
func prefetchForWriting(m *Message)
