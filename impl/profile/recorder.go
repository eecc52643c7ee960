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

// Recorder follows one PE's calls, in memory that does not grow with their number. It is safe for concurrent use.
type Recorder struct {
	rank         int
	thread       int
	start        time.Time
	cpu, starved time.Duration // at the start

	mu       sync.Mutex
	indices  map[routineKey]int
	routines []Routine
	peers    []peer
	sizes    [64]uint64
	habits   habits
	timeline timeline
}

type routineKey struct {
	name *byte
	kind Kind
}

type peer struct {
	Peer
	atomics tally
	burst   burst
}

// NewRecorder starts the clock. The PE's main thread calls it.
func NewRecorder(rank, size int) *Recorder {
	r := &Recorder{
		rank: rank, thread: unix.Gettid(), indices: map[routineKey]int{}, peers: make([]peer, size),
		timeline: timeline{room: min(max(slicesPerJob/size, fewestSlices), mostSlices)},
	}
	r.start = time.Now()
	r.cpu, r.starved = r.usage()
	return r
}

// usage asks the kernel, which may keep no account of starvation.
func (r *Recorder) usage() (cpu, starved time.Duration) {
	var process unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &process)
	text, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/schedstat", r.thread))
	_, _ = fmt.Sscan(string(text), new(int64), &starved)
	return time.Duration(process.Nano()), starved
}

// Span is a call in progress. One of its methods ends it.
type Span struct {
	recorder *Recorder
	call     diag.Call
	start    time.Duration
}

// Begin notes the time.
func (r *Recorder) Begin(call diag.Call) Span { return Span{r, call, time.Since(r.start)} }

// end accounts for the call, and passes its length to details, under the lock.
func (s Span) end(kind Kind, bytes uint64, details func(took time.Duration)) {
	r := s.recorder
	end := time.Since(r.start)
	r.mu.Lock()
	defer r.mu.Unlock()
	key := routineKey{s.call.Name, kind}
	index, known := r.indices[key]
	if !known {
		index = len(r.routines)
		r.indices[key] = index
		r.routines = append(r.routines, Routine{Name: s.call.Routine(), Kind: kind})
	}
	routine := &r.routines[index]
	routine.Calls++
	routine.Time += end - s.start
	routine.Bytes += bytes
	r.timeline.add(slice{Start: s.start, End: end, Routine: index, Calls: 1, Bytes: bytes}, r.routines)
	details(end - s.start)
	if kind >= Barrier {
		r.habits.synchronise()
	}
}

// End ends a call that moves no data.
func (s Span) End(kind Kind) { s.end(kind, 0, func(time.Duration) {}) }

// EndQuiet ends a call that waited for the transfers so far.
func (s Span) EndQuiet() {
	s.end(Completion, 0, func(took time.Duration) { s.recorder.habits.quiet(s.call, took) })
}

// Move describes a put or get.
type Move struct {
	PE                int
	Bytes             uint64
	Reading, Blocking bool
	Addresses         uint64 // the bitwise or of both
}

// EndTransfer ends a put or get.
func (s Span) EndTransfer(m Move) {
	r := s.recorder
	s.end(Transfer, m.Bytes, func(took time.Duration) {
		if m.Bytes == 0 {
			return
		}
		p := &r.peers[m.PE]
		r.sizes[bits.Len64(m.Bytes-1)]++
		if m.Reading {
			p.Got += m.Bytes
		} else {
			p.Put += m.Bytes
		}
		if m.PE != r.rank {
			r.habits.transfer(s.call, took, m, &p.burst)
		}
	})
}

// EndSend ends a call that sends a message, or starts to. Its bytes count as put.
func (s Span) EndSend(kind Kind, pe int, bytes uint64) {
	s.end(kind, bytes, func(time.Duration) { s.recorder.peers[pe].Put += bytes })
}

// EndReceive ends a call that receives a message, or starts to. The traffic is the sender's to record.
func (s Span) EndReceive(kind Kind, bytes uint64) { s.end(kind, bytes, func(time.Duration) {}) }

// EndAtomic ends an atomic operation on a PE's word.
func (s Span) EndAtomic(pe int) {
	s.end(Atomic, 0, func(took time.Duration) { s.recorder.peers[pe].atomics.add(s.call, 1, took) })
}

// EndCollective ends a call with some bytes of input. Share tells how many of them each member's result depends on.
func (s Span) EndCollective(bytes uint64, members []int, share func(member int) uint64) {
	s.end(Collective, bytes, func(time.Duration) {
		for member, pe := range members {
			s.recorder.peers[pe].Collective += share(member)
		}
	})
}

// Record returns what has happened so far.
func (r *Recorder) Record() Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	cpu, starved := r.usage()
	record := Record{Start: r.start, Duration: time.Since(r.start), CPU: cpu - r.cpu, Starved: max(starved-r.starved, 0), Routines: slices.Clone(r.routines)}
	record.Host, _ = os.Hostname()
	places := map[diag.Call]string{} // reading debug information is slow
	for pe, p := range r.peers {
		if p.Atomics = p.atomics.habit(places); p.Peer != (Peer{}) {
			p.PE = pe
			record.Peers = append(record.Peers, p.Peer)
		}
	}
	for i, count := range r.sizes {
		if count > 0 {
			record.Sizes = slices.Clone(r.sizes[:i+1])
		}
	}
	record.Habits = Habits{r.habits.small.habit(places), r.habits.serial.habit(places), r.habits.misaligned.habit(places)}
	for _, track := range r.timeline.tracks {
		record.Tracks = append(record.Tracks, slices.Clone(track))
	}
	return record
}
