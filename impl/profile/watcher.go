package profile

import (
	"time"

	"goshmem/impl/diag"
)

// Watcher is the layer through which all of the program's calls pass, including those that never reach Go. It counts
// every call, and traces as many as the sampler allows. Its times are those of the monotonic clock.
type Watcher interface {
	// Start begins the counts of a job of some size, and Stop ends them and any sleep in Sample.
	Start(size int)
	Stop()
	// Sample sleeps, sees where each thread is, and lets each trace some more calls. The result, and the traces up to
	// it, are valid until the next call.
	Sample(after time.Duration, moreTraces int) (now time.Duration, threads []Sample)
	// Describe adds to the trace of this thread's call, if any. It reports false if the watcher describes that routine itself.
	Describe(d Detail) bool
}

// Place is where a thread is: one of the constants, or else in a call from the site that has this number.
type Place int

// The places outside calls.
const (
	InProgram Place = -1
	InProfile Place = -2 // counting or tracing a call
)

func (p Place) inCall() bool { return p >= 0 }

// Sample is a thread at one moment.
type Sample struct {
	Watch         Watch
	Thread        int // its id, or 0 if it has ended
	Place         Place
	Tracing       bool   // the call that it is in
	Calls, Traced uint64 // so far
	Actions       uint64 // the calls that were no query, fence or quiet
	Flags         uint64 // the words that it stored behind data, to tell another PE of that
	CPU           time.Duration
}

// Watch is what the watcher keeps for a thread, and then for another that takes its place.
type Watch interface {
	Site(place Place) Site
	Trace(index uint64) Trace
	Counts() Counts
}

// Site sums the calls of a kind from one place in the program. Those that the watcher cannot tell apart are queries.
type Site struct {
	Call         diag.Call
	Kind         Kind
	Calls, Bytes uint64
}

// Counts holds the traffic that never reached Go, and the places of all calls.
type Counts struct {
	Places []Place
	Peers  []Peer // by PE
	Sizes  [64]uint64
}

// Trace is one call in detail.
type Trace struct {
	Detail
	Place            Place
	Start, End       time.Duration
	CPU              time.Duration // the thread's at the start, if this is its first trace after a sample
	Number           uint64        // among the thread's calls, from 1
	Synchronisations uint64        // the thread's so far
	Word, Value      uint64        // see Effect
}

// Detail is what a call did.
type Detail struct {
	Effect    Effect
	PE        int // or -1
	Bytes     uint64
	Reading   bool
	Blocking  bool   // for a Completion, that it is a quiet
	Addresses uint64 // the bitwise or of both
}

// Effect tells whether a call may be a turn of a polling loop.
type Effect int

// The effects.
const (
	Progress Effect = iota
	Miss            // a test failed
	Read            // it found Value at the address Word, and changed nothing
	Idle            // a query, fence or quiet; Value is a digest of the program's registers and stack
)
