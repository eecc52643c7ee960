package instance

/*
#include <stdlib.h>
#include "../entry/calls.h"
*/
import "C"

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/collective"
)

// newGroupEntry returns what the direct path needs for a group's rounds, or nil if it cannot make them.
func newGroupEntry(group *collective.Group) *C.struct_gs_group {
	state, ok := group.RoundState()
	if !ok {
		return nil
	}
	size := len(state.Messages)
	pairs := Allocate[uintptr](size)
	for member, pair := range state.Messages {
		pairs[member] = uintptr(pair)
	}
	entry := (*C.struct_gs_group)(C.calloc(1, C.sizeof_struct_gs_group))
	entry.rank, entry.size = C.int(group.Rank()), C.int(size)
	entry.state = (*C.struct_gs_group_state)(state.Counters)
	entry.messages = (**C.struct_gs_message)(unsafe.Pointer(&pairs[0]))
	entry.inputs = &Allocate[C.uintptr_t](size)[0]
	return entry
}

// withdrawGroupEntry keeps one that is busy, since a thread that the program has left in a call may still come back to it.
func withdrawGroupEntry(entry *C.struct_gs_group) {
	if entry == nil {
		return
	}
	if atomic.LoadUint64((*uint64)(&entry.state.busy)) == 0 {
		freeGroupEntry(entry)
		return
	}
	publishing.Lock()
	defer publishing.Unlock()
	entry.next_withdrawn, C.gs_table.withdrawn = C.gs_table.withdrawn, entry
}

// freeWithdrawnGroups comes at the next PE's end, long after such threads have been evicted.
func freeWithdrawnGroups() {
	for entry := C.gs_table.withdrawn; entry != nil; entry = C.gs_table.withdrawn {
		C.gs_table.withdrawn = entry.next_withdrawn
		freeGroupEntry(entry)
	}
}

func freeGroupEntry(entry *C.struct_gs_group) {
	C.free(unsafe.Pointer(entry.messages))
	C.free(unsafe.Pointer(entry.inputs))
	C.free(unsafe.Pointer(entry))
}

func activeSetCount() *uint32 { return (*uint32)(&C.gs_table.active_set_count) }

// PublishActiveSet gives the direct path an active set of the current instance, after a call on it has succeeded. Sets beyond
// the table's room stay with Go.
func PublishActiveSet(set impl.ActiveSet, group *collective.Group) {
	table := &C.gs_table
	if !bool(table.open) || !group.Flat() {
		return
	}
	entry := C.struct_gs_active_set{start: C.int(set.Start), log_stride: C.int(set.LogStride), size: C.int(set.Size)}
	if table.sets_by_sync {
		entry.sync = set.Sync
	}
	isEntry := func(listed C.struct_gs_active_set) bool {
		listed.group = nil
		return listed == entry
	}
	publishing.Lock()
	defer publishing.Unlock()
	count := *activeSetCount()
	if count == C.GS_ACTIVE_SETS || slices.ContainsFunc(table.active_sets[:count], isEntry) {
		return
	}
	entry.group = newGroupEntry(group)
	table.active_sets[count] = entry
	atomic.StoreUint32(activeSetCount(), count+1)
}

func withdrawActiveSets() {
	for _, entry := range C.gs_table.active_sets[:atomic.SwapUint32(activeSetCount(), 0)] {
		withdrawGroupEntry(entry.group)
	}
}
