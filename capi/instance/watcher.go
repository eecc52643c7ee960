package instance

/*
#include <stdlib.h>
#include "../entry/watch.h"
*/
import "C"

import (
	"time"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/profile"
)

// mostThreads bounds the threads that a profile samples at a time.
const mostThreads = 1024

// watcher shows a profile what the entry points keep of each thread's calls. It is a profile.Watcher.
type watcher struct {
	profile C.unsigned
	raw     []C.struct_gs_sample
	samples []profile.Sample
}

func (w *watcher) Start(size int) {
	w.raw = make([]C.struct_gs_sample, mostThreads)
	w.profile = C.gs_watch_start(C.size_t(size))
}

func (*watcher) Stop() { C.gs_watch_stop() }

func (w *watcher) Sample(after time.Duration, moreTraces int) (time.Duration, []profile.Sample) {
	var now C.int64_t
	count := C.gs_watch_sample(w.profile, C.int64_t(after), C.uint64_t(moreTraces), &w.raw[0], mostThreads, &now)
	w.samples = w.samples[:0]
	for _, s := range w.raw[:count] {
		w.samples = append(w.samples, profile.Sample{
			Watch: watch{s.watch}, Thread: int(s.thread), Place: profile.Place(s.place), Tracing: bool(s.tracing),
			Calls: uint64(s.calls), Actions: uint64(s.actions), Flags: uint64(s.flags), Traced: uint64(s.traced), CPU: time.Duration(s.cpu),
		})
	}
	return time.Duration(now), w.samples
}

func (*watcher) Describe(d profile.Detail) bool {
	var direct C.bool
	if t := C.gs_watch_undescribed(&direct); t != nil {
		t.pe, t.bytes, t.addresses = C.int(d.PE), C.uint64_t(d.Bytes), C.uint64_t(d.Addresses)
		t.reading, t.blocking = C.bool(d.Reading), C.bool(d.Blocking)
		t.effect = C.int(d.Effect)
	}
	return !bool(direct)
}

// watch is a profile.Watch.
type watch struct{ kept *C.struct_gs_watch }

func (w watch) Site(place profile.Place) profile.Site {
	s := &w.kept.sites[place]
	return profile.Site{Call: CallAt(unsafe.Pointer(&s.site)), Kind: profile.Kind(s.kind), Calls: uint64(s.calls), Bytes: uint64(s.bytes)}
}

func (w watch) Trace(index uint64) profile.Trace {
	t := &w.kept.traces[index%C.GS_TRACES]
	return profile.Trace{
		Place: profile.Place(t.site), Start: time.Duration(t.start), End: time.Duration(t.end), CPU: time.Duration(t.cpu),
		Number: uint64(t.number), Synchronisations: uint64(t.synchronisations), Word: uint64(t.word), Value: uint64(t.value),
		Detail: profile.Detail{
			Effect: profile.Effect(t.effect), PE: int(t.pe), Bytes: uint64(t.bytes), Reading: bool(t.reading), Blocking: bool(t.blocking),
			Addresses: uint64(t.addresses),
		},
	}
}

func (w watch) Counts() profile.Counts {
	var counts profile.Counts
	for place := range w.kept.sites {
		if w.kept.sites[place].calls > 0 {
			counts.Places = append(counts.Places, profile.Place(place))
		}
	}
	for _, p := range unsafe.Slice(w.kept.peers, w.kept.peer_count) {
		counts.Peers = append(counts.Peers, profile.Peer{Put: uint64(p.put), Got: uint64(p.got), Atomics: profile.Habit{Count: uint64(p.atomics)}})
	}
	for i, count := range w.kept.sizes {
		counts.Sizes[i] = uint64(count)
	}
	return counts
}

// publishMembers lets the entry points of a profiled PE count a context's operations by the world's numbers.
func publishMembers(pe *impl.PE, index int, context *impl.Context) {
	if !pe.IsProfiled() {
		return
	}
	members := context.Team().Members()
	ranks := Allocate[C.int](len(members))
	for member, rank := range members {
		ranks[member] = C.int(rank)
	}
	entry := &C.gs_members[index]
	C.free(unsafe.Pointer(entry.ranks))
	entry.size, entry.ranks = C.unsigned(len(ranks)), &ranks[0]
	setHandle(&entry.context, context.Handle())
}
