package main

/*
#include <stdlib.h>
#include "entry/calls.h"
*/
import "C"

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/collective"
	"goshmem/impl/memory"
)

// The C side repeats these values. A difference makes an index negative or too large, which does not compile.
var _ = [...]struct{}{{}}[(C.GS_BFLOAT16-memory.BFloat16)|(C.GS_LONG_DOUBLE-memory.LongDouble)] == [...]struct{}{{}}[C.GS_XOR-memory.Xor]
var _ = [...]struct{}{{}}[C.GS_BIT_XOR-memory.BitXor] == [...]struct{}{{}}[C.GS_EXCLUSIVE_SCAN-collective.ExclusiveScan]
var _ = [...]struct{}{{}}[C.GS_SOME-impl.Some] == [...]struct{}{{}}[(C.GS_LOCK_QUEUED-impl.LockQueued)|collective.SyncSignature]
var _ = [...]struct{}{{}}[len(C.struct_gs_box{}.payload)-collective.Capacity]

// published holds, for each team in the table, its members' mappings, which its contexts share.
var published struct {
	sync.Mutex
	peers map[*impl.Team]*C.struct_gs_peer
}

// setCurrent directs calls to a PE, or to none. No other thread may be in the library.
func setCurrent(pe *impl.PE) {
	table := &C.gs_table
	if old := process.current.Swap(pe); old != nil {
		for team := range old.Teams {
			withdrawTeam(team)
		}
	}
	// The identity outlasts the PE, because programs print their number after shmem_finalize.
	table.segments, table.heap, table.complete, table.initialized = [C.GS_SEGMENTS]C.struct_gs_range{}, C.struct_gs_range{}, false, pe != nil
	if pe == nil {
		return
	}
	file, offset := pe.HeapFile()
	table.identity = C.struct_gs_identity{rank: C.int(pe.Rank()), size: C.int(pe.Size())}
	table.heap_file, table.heap_file_offset = C.int(file), C.uint64_t(offset)
	for team := range pe.Teams {
		publishTeam(pe, team)
		for context := range team.AllContexts {
			publishContext(pe, context)
		}
	}
	publishShortcuts(pe)
}

// publishGrowth follows every allocation.
func publishGrowth(pe *impl.PE) {
	if pe.HeapExtent() != uint64(C.gs_table.heap.size) {
		publishShortcuts(pe)
	}
}

// publishShortcuts follows every change of an accelerator's heaps.
func publishShortcuts(pe *impl.PE) {
	table, s := &C.gs_table, pe.Shortcuts()
	asRange := func(r impl.Range) C.struct_gs_range {
		return C.struct_gs_range{base: C.uintptr_t(r.Base), size: C.size_t(r.Size)}
	}
	table.host_buffers, table.complete, table.network, table.crowded = C.bool(s.HostBuffers), C.bool(s.Complete), C.bool(s.Network), C.bool(s.Crowded)
	table.one_program, table.sampling = C.bool(s.OneProgram), (*C.uint64_t)(unsafe.Pointer(s.Sampling))
	if table.heap = asRange(s.Heap); s.Direct {
		table.segments[C.GS_HEAP], table.segments[C.GS_GLOBALS] = table.heap, asRange(s.Globals)
	}
}

// place returns a handle's index in the table. Those beyond it have none, and their calls go to Go.
func place(handle impl.Handle) (int, bool) { return handle.Index(), handle.Index() < C.GS_HANDLES }

func setHandle(field *C.uintptr_t, handle impl.Handle) {
	atomic.StoreUintptr((*uintptr)(unsafe.Pointer(field)), uintptr(handle))
}

func allocate[T any](count int) []T {
	var element T
	return unsafe.Slice((*T)(C.malloc(C.size_t(count)*C.size_t(unsafe.Sizeof(element)))), count)
}

func publishTeam(pe *impl.PE, team *impl.Team) {
	state, boxes := team.Flags()
	if i, ok := place(team.Handle()); ok && boxes != nil && pe.Shortcuts().Direct {
		list, entry := allocate[uintptr](len(boxes)), &C.gs_table.teams[i]
		for member, pair := range boxes {
			list[member] = uintptr(pair)
		}
		entry.rank, entry.size = C.int(team.Rank()), C.int(team.Size())
		entry.state, entry.boxes = (*C.struct_gs_team_state)(state), (**C.struct_gs_box)(unsafe.Pointer(&list[0]))
		setHandle(&entry.handle, team.Handle())
	}
}

// withdrawTeam also withdraws the team's contexts.
func withdrawTeam(team *impl.Team) {
	for context := range team.AllContexts {
		withdrawContext(context)
	}
	if i, ok := place(team.Handle()); ok {
		C.free(unsafe.Pointer(C.gs_table.teams[i].boxes))
		C.gs_table.teams[i] = C.struct_gs_team{}
	}
	published.Lock()
	defer published.Unlock()
	C.free(unsafe.Pointer(published.peers[team]))
	delete(published.peers, team)
}

func publishContext(pe *impl.PE, context *impl.Context) {
	i, ok := place(context.Handle())
	if !ok {
		return
	}
	published.Lock()
	defer published.Unlock()
	team := context.Team()
	if published.peers[team] == nil {
		peers := allocate[C.struct_gs_peer](team.Size())
		for member, rank := range team.Members() {
			heap, globals := pe.Bases(rank)
			peers[member].base = [C.GS_SEGMENTS]C.uintptr_t{C.GS_HEAP: C.uintptr_t(heap), C.GS_GLOBALS: C.uintptr_t(globals)}
		}
		if published.peers == nil {
			published.peers = map[*impl.Team]*C.struct_gs_peer{}
		}
		published.peers[team] = &peers[0]
	}
	entry := &C.gs_table.contexts[i]
	entry.size, entry.peers = C.unsigned(team.Size()), published.peers[team]
	setHandle(&entry.handle, context.Handle())
}

func withdrawContext(context *impl.Context) {
	if i, ok := place(context.Handle()); ok {
		C.gs_table.contexts[i] = C.struct_gs_context{}
	}
}
