package wait

import "sync/atomic"

// poll reads a counter up to turns times, and reports whether it has come to a value. It pauses between readings,
// which Go cannot express, so that the processor leaves the loop without flushing its pipeline.
//
//go:noescape
func poll(counter *atomic.Uint64, value uint64, turns int) bool
