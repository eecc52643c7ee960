package stream

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/memory"
)

const wordBytes = 8

// toBoundary is the distance from the start of b to the next word boundary: 1 to 8.
func toBoundary(b []byte) int { return wordBytes - int(uintptr(memory.Pointer(b))%wordBytes) }

// wholeWords cuts n, a number of bytes bound for the start of to, so that it does not end inside a word of to.
func wholeWords(to []byte, n int) int {
	if n >= len(to) {
		return len(to)
	}
	return max(0, n-int((uintptr(memory.Pointer(to))+uintptr(n))%wordBytes))
}

// place copies so that another thread sees each aligned word of 2, 4 or 8 bytes change at once. A lone word is stored
// exactly once, because whoever waits for it may reset it straight away.
func place(to, from []byte) {
	for len(to) > 0 {
		n, address := 1, uintptr(memory.Pointer(to))
		switch {
		case address%8 == 0 && len(to) >= 16:
			n = copy(to[:len(to)&^7], from)
		case address%8 == 0 && len(to) >= 8:
			*(*uint64)(memory.Pointer(to)) = nativeWord[uint64](from)
			n = 8
		case address%4 == 0 && len(to) >= 4:
			*(*uint32)(memory.Pointer(to)) = nativeWord[uint32](from)
			n = 4
		case address%2 == 0 && len(to) >= 2:
			*(*uint16)(memory.Pointer(to)) = nativeWord[uint16](from)
			n = 2
		default:
			to[0] = from[0]
		}
		to, from = to[n:], from[n:]
	}
}

func nativeWord[T uint16 | uint32 | uint64](from []byte) T {
	return *(*T)(memory.Pointer(from[:unsafe.Sizeof(T(0))]))
}

// orderStores keeps earlier stores ahead of later ones, which x86 does unasked. Elsewhere nothing passes a release
// that is followed by an acquire.
func orderStores(word *atomic.Uint32) {
	if runtime.GOARCH != "amd64" {
		word.Store(0)
		word.Load()
	}
}
