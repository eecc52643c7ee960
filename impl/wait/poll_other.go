//go:build !amd64

package wait

import "sync/atomic"

// poll reads a counter up to turns times, and reports whether it has come to a value.
func poll(counter *atomic.Uint64, value uint64, turns int) bool {
	for range turns {
		if counter.Load() >= value {
			return true
		}
	}
	return false
}
