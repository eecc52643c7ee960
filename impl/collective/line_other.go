//go:build !amd64

package collective

import "sync/atomic"

// storeRelease publishes earlier stores.
func storeRelease(word *atomic.Uint64, value uint64) { word.Store(value) }

// prefetchForWriting fetches a message's first cache line, by a store that nobody reads.
func prefetchForWriting(m *Message) { m.signature = 0 }
