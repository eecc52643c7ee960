package route

import (
	"sync"
	"sync/atomic"

	"goshmem/impl/memory"
)

// deferredPeers are the neighbours whose segments have their addresses, and are mapped at their first use.
type deferredPeers struct {
	pending []atomic.Bool // by PE
	mu      sync.Mutex
	mapPeer func(pe int) error
	mapped  func(pe int, failure error)
}

// Defer has mapPeer called once for each of some PEs, before the first access to its segments. Even if that fails, their
// addresses must then be usable. Mapped follows, once Base has them.
func (r *Router) Defer(pes []int, mapPeer func(pe int) error, mapped func(pe int, failure error)) {
	r.deferred.mapPeer, r.deferred.mapped = mapPeer, mapped
	for _, pe := range pes {
		r.deferred.pending[pe].Store(true)
	}
}

func (d *deferredPeers) mapNow(pe int) {
	d.mu.Lock()
	if !d.pending[pe].Load() {
		d.mu.Unlock()
		return
	}
	failure := d.mapPeer(pe)
	d.pending[pe].Store(false)
	d.mu.Unlock()
	d.mapped(pe, failure) // whose report may read other peers
}

// IsNeighbour reports whether the CPU reaches a PE's control area and heap. It maps nothing.
func (r *Router) IsNeighbour(pe int) bool { return r.segments[memory.Control].mapped[pe] != 0 }

// Base returns where a PE's host segment is mapped at present, or 0. It maps nothing.
func (r *Router) Base(pe int, id memory.Segment) uintptr {
	if r.deferred.pending[pe].Load() {
		return 0
	}
	return r.segments[id].mapped[pe]
}
