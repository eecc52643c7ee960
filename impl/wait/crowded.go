package wait

import (
	"sync/atomic"
	"time"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/system"
)

// mostPollers is how many PEs can nap and poll on one CPU, and leave most of it to those with work.
const mostPollers = 8

// Crowded reports whether more PEs share a CPU somewhere in the job. A wait whose end is signalled then sleeps until that. It is
// the same on all PEs.
func (w *Waiter) Crowded() bool { return w.PEsPerCPU > mostPollers }

// safetyNap is the nap of a wait whose end is signalled, and that only wakes to look for an interruption. It keeps the
// wake-ups of so many PEs at a thousand a second.
func safetyNap(pes int) time.Duration {
	return min(time.Duration(pes)*time.Millisecond, 250*time.Millisecond)
}

// reportDelay keeps crowded PEs from describing the waits in which they only await each other's turns on a CPU.
func (w *Waiter) reportDelay() time.Duration {
	if !w.Crowded() {
		return 0
	}
	return 4 * safetyNap(w.PEsPerCPU)
}

func (w *Waiter) untilWoken(waker Source, done func() bool, describe func() diag.Wait) error {
	how := backoff{polls: 1, napShare: 1, shortestNap: safetyNap(w.PEsPerCPU)}
	return w.until(&how, waker, done, describe)
}

// UntilArrival is Until for a condition that only the network changes.
func (w *Waiter) UntilArrival(done func() bool, describe func() diag.Wait) error {
	if network := w.network.Load(); network != nil && w.Crowded() {
		return w.untilWoken(*network, done, describe)
	}
	return w.Until(done, describe)
}

// UntilWoken is Until for a counter in shared memory that is to reach a value, and whose writer calls Wake.
func (w *Waiter) UntilWoken(counter *atomic.Uint64, value uint64, describe func() diag.Wait) error {
	return w.untilWoken(awaitedCounter{w, counter, value}, func() bool { return counter.Load() >= value }, describe)
}

// Wake follows a store to such a counter.
func Wake(counter *atomic.Uint64) { system.WakeAll(lowHalf(counter)) }

// awaitedCounter is a Source that sleeps on the counter. The network's own goroutine serves the peers meanwhile.
type awaitedCounter struct {
	*Waiter
	counter *atomic.Uint64
	value   uint64
}

func (c awaitedCounter) Sleep(timeout time.Duration) {
	if seen := c.counter.Load(); seen < c.value {
		system.SleepWhile(lowHalf(c.counter), uint32(seen), timeout)
	}
}

// lowHalf holds on the little-endian processors that the library supports.
func lowHalf(counter *atomic.Uint64) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(counter)) }
