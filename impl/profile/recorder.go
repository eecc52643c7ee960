package profile

import (
	"fmt"
	"math/bits"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
)

// Recorder follows one PE's calls, in memory that does not grow with their number. Its watcher sees all calls and
// their time, and the PE tells it what those did that reached Go. It is safe for concurrent use.
type Recorder struct {
	rank         int
	thread       int
	period       time.Duration // between samples
	start        time.Time
	origin       time.Duration // the monotonic clock at the start
	cpu, starved time.Duration // likewise

	mu      sync.Mutex
	watcher Watcher
	served  map[*byte]*served // by the routine's name
	peers   []Peer
	sizes   [64]uint64

	// The rest is the sampler's while there is one, and is otherwise under this lock.
	following          sync.Mutex
	sampler            *sampler
	sites              map[siteKey]*siteTimes
	routines           []Routine
	habits             habits
	timeline           timeline
	samples, flags     uint64
	overhead, sampling time.Duration
}

// served sums the calls of a routine that reached Go.
type served struct {
	call      diag.Call
	kind      Kind
	calls     uint64
	bytes     uint64
	described bool // by the watcher itself
}

// NewRecorder starts the clock. The PE's main thread calls it. In a crowded job, many PEs share each core.
func NewRecorder(rank, size int, crowded bool) *Recorder {
	r := &Recorder{
		rank: rank, thread: unix.Gettid(), period: samplePeriod, served: map[*byte]*served{}, peers: make([]Peer, size),
		sites: map[siteKey]*siteTimes{}, habits: habits{peers: make([]peerHabits, size)},
		timeline: timeline{room: min(max(slicesPerJob/size, fewestSlices), mostSlices)},
	}
	if crowded {
		r.period = longestPeriod
	}
	r.start, r.origin = time.Now(), clock(unix.CLOCK_MONOTONIC)
	r.cpu, r.starved = r.usage()
	return r
}

// usage asks the kernel, which may keep no account of starvation.
func (r *Recorder) usage() (cpu, starved time.Duration) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/schedstat", r.thread))
	_, _ = fmt.Sscan(string(text), new(int64), &starved)
	return clock(unix.CLOCK_PROCESS_CPUTIME_ID), starved
}

// Follow samples a watcher's threads in place of the last one's. With nil it samples none.
func (r *Recorder) Follow(w Watcher) {
	r.following.Lock()
	defer r.following.Unlock()
	if r.sampler != nil {
		r.sampler.stop()
		r.sampler = nil
	}
	r.mu.Lock()
	r.watcher = w
	r.mu.Unlock()
	if w != nil {
		r.sampler = startSampler(r, w)
	}
}

// note accounts for a call that reached Go. The caller holds the lock.
func (r *Recorder) note(call diag.Call, kind Kind, bytes uint64, d Detail) {
	s := r.served[call.Name]
	if s == nil {
		s = &served{call: call, kind: kind}
		r.served[call.Name] = s
	}
	if s.kind == Completion && kind != Completion { // as a barrier begins with a quiet
		s.kind, s.calls = kind, 0
	}
	if kind != s.kind && kind == Completion {
		return
	}
	s.calls++
	s.bytes += bytes
	if !s.described && r.watcher != nil {
		s.described = !r.watcher.Describe(d)
	}
}

// Note records a call that makes no put or get.
func (r *Recorder) Note(call diag.Call, kind Kind) { r.NoteReceive(call, kind, 0) }

// NoteCompletion records a quiet or a fence.
func (r *Recorder) NoteCompletion(call diag.Call, quiet bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, Completion, 0, Detail{Effect: Idle, PE: -1, Blocking: quiet})
}

// NoteTest records a wait, or a test that may have failed.
func (r *Recorder) NoteTest(call diag.Call, met bool) {
	d := Detail{Effect: Miss, PE: -1}
	if met {
		d.Effect = Progress
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, Signal, 0, d)
}

// NoteTransfer records a put or get.
func (r *Recorder) NoteTransfer(call diag.Call, d Detail) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, Transfer, d.Bytes, d)
	if d.Bytes == 0 {
		return
	}
	r.sizes[bits.Len64(d.Bytes-1)]++
	if d.Reading {
		r.peers[d.PE].Got += d.Bytes
	} else {
		r.peers[d.PE].Put += d.Bytes
	}
}

// NoteSend records a call that sends a message, or starts to. Its bytes count as put.
func (r *Recorder) NoteSend(call diag.Call, kind Kind, pe int, bytes uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, kind, bytes, Detail{PE: -1, Bytes: bytes})
	r.peers[pe].Put += bytes
}

// NoteReceive records a call that receives a message, or starts to. The traffic is the sender's to record.
func (r *Recorder) NoteReceive(call diag.Call, kind Kind, bytes uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, kind, bytes, Detail{PE: -1, Bytes: bytes})
}

// NoteAtomic records an atomic operation on a PE's word.
func (r *Recorder) NoteAtomic(call diag.Call, pe int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, Atomic, 0, Detail{PE: pe})
	r.peers[pe].Atomics.Count++
}

// NoteCollective records a call with some bytes of input. Share tells how many of them each member's result depends on.
func (r *Recorder) NoteCollective(call diag.Call, bytes uint64, members []int, share func(member int) uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note(call, Collective, bytes, Detail{PE: -1, Bytes: bytes})
	for member, pe := range members {
		r.peers[pe].Collective += share(member)
	}
}

// addCounts takes over what a thread's watch has counted.
func (r *Recorder) addCounts(t *thread) {
	counts := t.Counts()
	for _, place := range counts.Places {
		counted := t.Site(place)
		site := r.siteOf(counted)
		r.learnKind(site)
		site.Calls += counted.Calls
		site.Bytes += counted.Bytes
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for pe, p := range counts.Peers {
		r.peers[pe].Put += p.Put
		r.peers[pe].Got += p.Got
		r.peers[pe].Atomics.Count += p.Atomics.Count
	}
	for i, count := range counts.Sizes {
		r.sizes[i] += count
	}
}

// Record ends the sampling, and returns what has happened so far.
func (r *Recorder) Record() Record {
	cpu, starved := r.usage()
	record := Record{Start: r.start, Duration: time.Since(r.start), CPU: cpu - r.cpu, Starved: max(starved-r.starved, 0)}
	r.Follow(nil)
	r.following.Lock()
	defer r.following.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	record.Host, _ = os.Hostname()
	record.Cost = Cost{Calls: r.overhead, Sampler: r.sampling, Samples: r.samples}
	record.Routines = r.sumRoutines()
	r.describeHabits(&record)
	for i, count := range r.sizes {
		if count > 0 {
			record.Sizes = slices.Clone(r.sizes[:i+1])
		}
	}
	for _, track := range r.timeline.tracks {
		record.Tracks = append(record.Tracks, slices.Clone(track))
	}
	return record.fitted()
}
