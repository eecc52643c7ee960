package instance

/*
#include <stdlib.h>
#include "../entry/calls.h"
*/
import "C"

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// publisher keeps gs_table up to date while its instance is the current one. It is an impl.Listener.
type publisher struct{ in *Instance }

func (p publisher) TeamAdded(team *impl.Team) {
	if p.in == Current() {
		publishTeam(team)
	}
}

func (p publisher) TeamRemoved(team *impl.Team) {
	if p.in == Current() {
		withdrawTeam(team)
	}
}

func (p publisher) ContextAdded(context *impl.Context) {
	if p.in == Current() {
		publishContext(p.in.PE, context)
	}
}

func (p publisher) ContextRemoved(context *impl.Context) {
	if p.in == Current() {
		withdrawContext(context)
	}
}

func (p publisher) DirectPathChanged() {
	if p.in == Current() {
		publishDirectPath(p.in.PE)
	}
}

// PeerMapped gives a neighbour's bases to the teams that have it, while other threads may be reading them.
func (p publisher) PeerMapped(rank int) {
	if p.in != Current() {
		return
	}
	mappings.Lock()
	defer mappings.Unlock()
	path := p.in.PE.DirectPath()
	for team, peers := range mappings.byTeam {
		if member := slices.Index(team.Members(), rank); member >= 0 {
			publishPeer(&unsafe.Slice(peers, team.Size())[member], &path, rank)
		}
	}
}

func publishPeer(peer *C.struct_gs_peer, path *impl.DirectPath, rank int) {
	atomic.StoreUintptr((*uintptr)(unsafe.Pointer(&peer.base[C.GS_HEAP])), path.Base(rank, memory.Heap))
	atomic.StoreUintptr((*uintptr)(unsafe.Pointer(&peer.base[C.GS_GLOBALS])), path.Base(rank, memory.Globals))
}

// DirectPathClosed changes only the sizes, since other threads may be reading the table.
func (p publisher) DirectPathClosed() {
	publishing.Lock()
	defer publishing.Unlock()
	if p.in == Current() {
		for id := range C.gs_table.segments {
			atomic.StoreUint64((*uint64)(&C.gs_table.segments[id].size), 0)
		}
	}
}

// EverStarted reports whether some instance has been the current one.
func EverStarted() bool { return C.gs_table.identity.size != 0 }

func publishPE(pe *impl.PE) {
	C.gs_table.identity = C.struct_gs_identity{rank: C.int(pe.Rank()), size: C.int(pe.Size())}
	C.gs_table.initialized = true
	remote := Allocate[C.bool](pe.Size())
	for rank := range remote {
		remote[rank] = C.bool(pe.IsRemote(rank))
	}
	C.gs_table.remote = &remote[0]
	for team := range pe.Teams {
		publishTeam(team)
		for context := range team.AllContexts {
			publishContext(pe, context)
		}
	}
	publishDirectPath(pe)
	pe.Watch(&watcher{})
}

// withdrawPE leaves the identity, because programs print their number after they have finalized.
func withdrawPE(pe *impl.PE) {
	pe.Watch(nil)
	table := &C.gs_table
	table.open = false
	freeWithdrawnGroups()
	withdrawActiveSets()
	for team := range pe.Teams {
		for context := range team.AllContexts {
			withdrawContext(context)
		}
		withdrawTeam(team)
	}
	table.segments = [C.GS_SEGMENTS]C.struct_gs_range{}
	table.heap = C.struct_gs_range{}
	table.complete = false
	table.initialized = false
	C.free(unsafe.Pointer(table.remote))
	table.remote = nil
}

// publishing keeps a thread that selects a device from having its change undone by one that allocates.
var publishing sync.Mutex

func publishDirectPath(pe *impl.PE) {
	publishing.Lock()
	defer publishing.Unlock()
	table, path := &C.gs_table, pe.DirectPath()
	asRange := func(r memory.Range) C.struct_gs_range {
		return C.struct_gs_range{base: C.uintptr_t(r.Base), size: C.size_t(r.Size)}
	}
	table.host_buffers = C.bool(path.HostBuffers)
	table.complete = C.bool(path.Complete)
	table.network = C.bool(path.Network)
	table.oversubscribed = C.bool(path.Oversubscribed)
	table.one_program = C.bool(path.OneProgram)
	table.sets_by_sync = C.bool(path.SetsBySync)
	table.sampling = (*C.uint64_t)(unsafe.Pointer(path.Sampling))
	table.lock_stamp = C.uint32_t(path.LockStamp)
	table.heap_file = C.int(path.HeapFile)
	table.heap_file_offset = C.uint64_t(path.HeapOffset)
	table.heap = asRange(path.Heap)
	if path.Open {
		table.open = true
		table.segments[C.GS_HEAP] = table.heap
		table.segments[C.GS_GLOBALS] = asRange(path.Globals)
	}
}

// indexOf returns a handle's index in the table. Those beyond it have none, and their calls go to Go.
func indexOf(handle impl.Handle) (int, bool) { return handle.Index(), handle.Index() < C.GS_HANDLES }

func setHandle(field *C.uintptr_t, handle impl.Handle) {
	atomic.StoreUintptr((*uintptr)(unsafe.Pointer(field)), uintptr(handle))
}

// Allocate returns memory that C may keep a pointer to, which is not cleared.
func Allocate[T any](count int) []T {
	var element T
	return unsafe.Slice((*T)(C.malloc(C.size_t(count)*C.size_t(unsafe.Sizeof(element)))), count)
}

func publishTeam(team *impl.Team) {
	i, ok := indexOf(team.Handle())
	if !ok {
		return
	}
	entry := &C.gs_table.teams[i]
	entry.rank, entry.size = C.int(team.Rank()), C.int(team.Size())
	entry.start, entry.stride = C.int(team.Members()[0]), C.int(team.Spacing())
	entry.group = newGroupEntry(team.Group())
	setHandle(&entry.handle, team.Handle())
}

// mappings holds, for each team that has a context in the table, its members' mappings, which its contexts share.
var mappings = struct {
	sync.Mutex
	byTeam map[*impl.Team]*C.struct_gs_peer
}{byTeam: map[*impl.Team]*C.struct_gs_peer{}}

// withdrawTeam follows the withdrawal of the team's contexts.
func withdrawTeam(team *impl.Team) {
	if i, ok := indexOf(team.Handle()); ok {
		withdrawGroupEntry(C.gs_table.teams[i].group)
		C.gs_table.teams[i] = C.struct_gs_team{}
	}
	mappings.Lock()
	defer mappings.Unlock()
	C.free(unsafe.Pointer(mappings.byTeam[team]))
	delete(mappings.byTeam, team)
}

// pins lets C use the contexts' words of outstanding operations, and the batch.
var pins [C.GS_HANDLES]runtime.Pinner

func publishContext(pe *impl.PE, context *impl.Context) {
	i, ok := indexOf(context.Handle())
	if !ok {
		return
	}
	mappings.Lock()
	defer mappings.Unlock()
	team := context.Team()
	if mappings.byTeam[team] == nil {
		path, peers := pe.DirectPath(), Allocate[C.struct_gs_peer](team.Size())
		for member, rank := range team.Members() {
			publishPeer(&peers[member], &path, rank)
		}
		mappings.byTeam[team] = &peers[0]
	}
	entry := &C.gs_table.contexts[i]
	entry.size, entry.peers = C.unsigned(team.Size()), mappings.byTeam[team]
	outstanding := context.Outstanding()
	pins[i].Pin(outstanding)
	entry.outstanding = (*C.uint64_t)(unsafe.Pointer(outstanding))
	if context.Handle() == impl.DefaultContext {
		publishBatch(context.Batch(), &pins[i])
	}
	publishMembers(pe, i, context)
	setHandle(&entry.handle, context.Handle())
}

func publishBatch(batch *transport.Batch, pin *runtime.Pinner) {
	if batch != nil {
		pin.Pin(batch)
	}
	C.gs_table.batch = (*C.struct_gs_batch)(unsafe.Pointer(batch))
}

// This compiles only if the two sides' batches have one size.
var _ [unsafe.Sizeof(transport.Batch{})]byte = [C.sizeof_struct_gs_batch]byte{}

func withdrawContext(context *impl.Context) {
	if context.Handle() == impl.DefaultContext {
		C.gs_table.batch = nil
	}
	if i, ok := indexOf(context.Handle()); ok {
		C.gs_table.contexts[i] = C.struct_gs_context{}
		pins[i].Unpin()
	}
}
