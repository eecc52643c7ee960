package diag

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/memory"
)

// A PE that polls is in the library only for nanoseconds at a time, and recording each call would slow all of them.
// So whoever writes a report asks such PEs for a sample, and they record their tests and fetches while it lasts.
const (
	sampleLimit = 250 * time.Millisecond
	mostFetches = 1 << 16 // different ones in a sample
)

// poll is what a PE was seen to poll for during one sample.
type poll struct {
	Wait
	Sample uint64
}

// fetch is a read of one word from one place in the program.
type fetch struct {
	caller uintptr
	pe     int
	at     memory.Address
}

type sampler struct {
	requested *atomic.Uint64 // the number of the sample that is asked for, or 0

	requesting sync.Mutex // this PE asks for one sample at a time

	recording sync.Mutex
	recorded  uint64 // the sample to which the rest belongs
	fetches   map[fetch]uint64
	shown     bool
}

// Sampling reports whether the monitor wants to hear of failed tests and of fetches.
func (m *Monitor) Sampling() bool { return m.requested.Load() != 0 }

// Missed records a test that failed.
func (m *Monitor) Missed(call Call, describe func() string) {
	m.record(call, func() bool { return true }, describe)
}

// Fetched records a word that was read. A PE that reads the same value from it twice is polling.
func (m *Monitor) Fetched(call Call, pe int, at memory.Address, value uint64) {
	repeated := func() bool {
		key := fetch{call.Caller, pe, at}
		before, seen := m.fetches[key]
		if seen || len(m.fetches) < mostFetches {
			m.fetches[key] = value
		}
		return seen && before == value
	}
	m.record(call, repeated, func() string { return fmt.Sprintf("the value at %v on PE %d does not change", at, pe) })
}

// record shows the first poll of a sample.
func (m *Monitor) record(call Call, isPoll func() bool, describe func() string) {
	m.recording.Lock()
	defer m.recording.Unlock()
	if sample := m.requested.Load(); sample != m.recorded {
		m.recorded = sample
		m.fetches = map[fetch]uint64{}
		m.shown = false
	}
	if m.recorded == 0 || m.shown || !isPoll() {
		return
	}
	m.shown, m.fetches = true, nil
	seen := &poll{m.complete(Wait{Call: call, Text: describe()}), m.recorded}
	m.update(func(s *status) { s.Poll = seen })
}

// findPolls samples the PEs that show no wait, and leaves a Poll in the statuses of those that poll now.
func (m *Monitor) findPolls(statuses []status) {
	m.requesting.Lock()
	defer m.requesting.Unlock()
	for pe := range statuses {
		statuses[pe].Poll = nil
	}
	running := where(statuses, func(s status) bool { return !s.noAnswer && !s.Exited && len(s.Waits) == 0 })
	sample := rand.Uint64() | 1
	m.requestSamples(running, sample)
	defer m.requestSamples(running, 0)
	unknown := slices.Clone(running)
	for start := time.Now(); len(unknown) > 0 && time.Since(start) < sampleLimit; {
		time.Sleep(2 * Notice)
		for i, s := range m.ask(slices.Clone(unknown), m.read) {
			if s.Poll != nil && s.Poll.Sample == sample {
				statuses[unknown[i]].Poll = s.Poll
			}
		}
		unknown = slices.DeleteFunc(unknown, func(pe int) bool { return statuses[pe].Poll != nil })
	}
}

func (m *Monitor) requestSamples(pes []int, sample uint64) {
	m.ask(pes, func(pe int) status {
		m.reading.RLock()
		defer m.reading.RUnlock()
		if !m.closed {
			_ = m.job.RequestSample(pe, sample) // the PE then shows no poll
		}
		return status{}
	})
}
