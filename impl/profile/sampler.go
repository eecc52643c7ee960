package profile

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Reading the clock around every call would cost ten times as much as a put to mapped memory, and would stop the
// processor from overlapping such calls. So calls are timed while they are few, and otherwise time comes from samples.
const (
	samplePeriod    = 2 * time.Millisecond
	longestPeriod   = 10 * time.Millisecond
	samplesWanted   = 500 // the period grows once a run has this many
	tracesPerPeriod = pollWindow
)

// sampler follows the threads of one watcher.
type sampler struct {
	recorder *Recorder
	watcher  Watcher
	threads  map[Watch]*thread
	previous time.Duration // the time of the last sample
	stopping atomic.Bool
	stopped  chan time.Duration // the CPU time that it took
}

// thread is what the samples and traces so far say about one.
type thread struct {
	Watch
	last     Sample
	sites    map[Place]*siteTimes
	polls    pollFinder
	phase    uint64
	drawnEnd time.Duration // of its last slice in the timeline
	drawn    uint64        // the calls up to there
	number   uint64        // of its last trace
	flags    uint64        // those that it had sent by the last gap in its traces
}

func startSampler(r *Recorder, w Watcher) *sampler {
	s := &sampler{recorder: r, watcher: w, threads: map[Watch]*thread{}, previous: clock(unix.CLOCK_MONOTONIC), stopped: make(chan time.Duration)}
	w.Start(len(r.peers))
	go s.run()
	return s
}

func clock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now)
	return time.Duration(now.Nano())
}

// run keeps its thread to the end, so that the thread's CPU time is its own. Like all the library's threads, that has short
// time slices, without which it would find the program in a wait too often.
func (s *sampler) run() {
	runtime.LockOSThread()
	start := clock(unix.CLOCK_THREAD_CPUTIME_ID)
	for !s.stopping.Load() {
		period := min(max((s.previous-s.recorder.origin)/samplesWanted, s.recorder.period), longestPeriod)
		// A fixed period could fall in step with the program.
		s.take(s.watcher.Sample(period/2+rand.N(period), tracesPerPeriod*int(period/samplePeriod)))
	}
	s.stopped <- clock(unix.CLOCK_THREAD_CPUTIME_ID) - start
}

// stop hands everything that is left to the recorder.
func (s *sampler) stop() {
	s.stopping.Store(true)
	s.watcher.Stop()
	s.recorder.sampling += <-s.stopped
	_, samples := s.watcher.Sample(0, 0)
	for _, sample := range samples {
		t := s.threadOf(sample.Watch)
		s.readTraces(t, sample.Traced)
		t.polls.judge(false)
		s.recorder.addCounts(t)
		s.recorder.flags += sample.Flags
	}
}

func (s *sampler) threadOf(w Watch) *thread {
	t := s.threads[w]
	if t == nil {
		t = &thread{Watch: w, sites: map[Place]*siteTimes{}}
		t.polls.settle = func(m moment, poll *Trace) { s.settle(t, m, poll) }
		s.threads[w] = t
	}
	return t
}

func (s *sampler) siteOf(t *thread, place Place) *siteTimes {
	if t.sites[place] == nil {
		t.sites[place] = s.recorder.siteOf(t.Site(place))
	}
	return t.sites[place]
}

// take shares the time since the last sample among the threads that are in the library or have run, so that a PE's
// times never add up to more than its run.
func (s *sampler) take(now time.Duration, samples []Sample) {
	if s.stopping.Load() {
		return
	}
	isActive := func(sample Sample) bool {
		return len(samples) == 1 || sample.Place != InProgram || sample.CPU > s.threadOf(sample.Watch).last.CPU
	}
	var active time.Duration
	for _, sample := range samples {
		if isActive(sample) {
			active++
		}
	}
	for _, sample := range samples {
		t := s.threadOf(sample.Watch)
		s.readTraces(t, sample.Traced)
		if isActive(sample) {
			s.weigh(t, sample, now, (now-s.previous)/active)
		}
		t.last = sample
	}
	s.previous = now
	s.recorder.samples++
}

func (s *sampler) weigh(t *thread, sample Sample, now, weight time.Duration) {
	if sample.Place.inCall() && t.Site(sample.Place).Calls == 0 { // a site is being added
		sample.Place = InProfile
	}
	t.polls.sample(moment{sample.Place, now, sample.CPU, weight, sample.Actions == t.last.Actions || sample.Flags > t.last.Flags})
	if !sample.Place.inCall() {
		return
	}
	site := s.siteOf(t, sample.Place)
	site.seen += now - s.previous
	site.sampled += weight
	if !sample.Tracing {
		s.draw(t, site, slice{Start: max(s.previous, t.drawnEnd), End: now, Calls: sample.Calls - min(t.drawn, sample.Calls)})
		t.drawn = sample.Calls
	}
}

// settle takes counting for a cost only outside polls, which last as long without it.
func (s *sampler) settle(t *thread, m moment, poll *Trace) {
	if poll == nil {
		if m.place == InProfile {
			s.recorder.overhead += m.weight
		}
		return
	}
	s.siteOf(t, poll.Place).polling += m.weight
	if m.place.inCall() {
		s.siteOf(t, m.place).polled += m.weight
	}
}

func (s *sampler) readTraces(t *thread, end uint64) {
	for index := t.last.Traced; index < end; index++ {
		trace := t.Trace(index)
		site := s.siteOf(t, trace.Place)
		if s.recorder.learnKind(site) != Query && site.Kind != Completion && trace.Effect == Idle {
			trace.Effect = Progress
		}
		site.traced++
		site.timed += trace.End - trace.Start
		t.polls.trace(&trace)
		s.recorder.findHabits(site, &trace, t.beginsPhase(&trace))
		s.draw(t, site, slice{Start: max(trace.Start, t.drawnEnd), End: trace.End, Calls: 1, Bytes: trace.Bytes})
		t.drawn = trace.Number
	}
}

// beginsPhase takes note of a trace. Untraced calls that sent flags end a phase too, or the flags that the traces happen
// to catch would seem to be a burst of small transfers with no data between them.
func (t *thread) beginsPhase(trace *Trace) bool {
	begins := trace.Synchronisations != t.phase
	if trace.Number != t.number+1 {
		begins = begins || t.last.Flags != t.flags
		t.flags = t.last.Flags
	}
	t.phase, t.number = trace.Synchronisations, trace.Number
	return begins
}

func (s *sampler) draw(t *thread, site *siteTimes, next slice) {
	t.drawnEnd = max(next.Start, next.End)
	next.Start, next.End = next.Start-s.recorder.origin, t.drawnEnd-s.recorder.origin
	next.Routine = site.routine
	s.recorder.timeline.add(next, s.recorder.routines)
}
