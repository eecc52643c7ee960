// Package collective holds the collective algorithms, written once for all transports and kinds of memory.
//
// Every call starts with a meeting, in which each member shows a signature of its arguments and nobody leaves before
// all have come. Small payloads ride along (inline.go). Large ones move between the members' buffers, after that
// meeting and before another (direct.go).
package collective

import (
	"fmt"
	"sync"
	"sync/atomic"

	"goshmem/impl/config"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Fabric is what the groups of one PE share.
type Fabric struct {
	router   *route.Router
	layout   Layout
	hosts    []int
	settings config.Core
	// sharedGlobals is true if every PE's globals are mapped on its host.
	sharedGlobals bool

	mu           sync.Mutex
	used         uint64 // places ever taken, by slots and by scratch
	slots        uint64 // how many of them are slots
	spare        []Seat
	spareScratch []uint16
	groups       map[uint64]*Group
}

// Seat is a member's slot for a group, with the last meeting that the slot has seen. A group starts counting after
// the latest of its seats, so that nothing left in a slot can pass for an arrival.
type Seat struct{ Slot, Sequence uint64 }

// NewFabric serves the groups of a router's PE.
func NewFabric(router *route.Router, layout Layout, hosts []int, sharedGlobals bool, settings config.Core) *Fabric {
	return &Fabric{
		router: router, layout: layout, hosts: hosts, settings: settings, sharedGlobals: sharedGlobals,
		groups: map[uint64]*Group{},
	}
}

// Key names a group by what made it.
func Key(facts ...uint64) uint64 {
	key := uint64(len(facts)) << 56
	for _, fact := range facts {
		key = mix(mix(key, fact), 1<<63)
	}
	return key
}

// TakeSeat reserves a slot. It reports false when there is none.
func (f *Fabric) TakeSeat() (Seat, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.takeSeat()
}

func (f *Fabric) takeSeat() (Seat, bool) {
	if last := len(f.spare) - 1; last >= 0 {
		seat := f.spare[last]
		f.spare = f.spare[:last]
		return seat, true
	}
	if f.slots == f.layout.slots {
		return Seat{}, false
	}
	f.slots++
	return Seat{Slot: f.takePlaces(1)}, true
}

// takePlaces returns the first of some places that have never been used.
func (f *Fabric) takePlaces(count uint64) uint64 {
	f.used += count
	f.router.Grow(memory.Control, f.layout.slotAt(f.used))
	return f.used - count
}

// Remedy tells what a PE that has run out of slots can do.
func (f *Fabric) Remedy() string {
	if f.layout.slots < mostSlots {
		return "Destroy the teams that are done, or raise ulimit -v and ulimit -f"
	}
	return "Destroy the teams that are done"
}

// ReturnSeat gives a slot back.
func (f *Fabric) ReturnSeat(seat Seat) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.spare = append(f.spare, seat)
}

// NewGroup joins a group whose members, listed by their number in the job, have told each other their seats.
func (f *Fabric) NewGroup(name string, key uint64, members []int, seats []Seat) *Group {
	f.mu.Lock()
	defer f.mu.Unlock()
	g := f.newGroup(name, key, members)
	var latest uint64
	for member, seat := range seats {
		g.slots[member], latest = uint16(seat.Slot), max(latest, seat.Sequence)
	}
	g.settle(latest)
	return g
}

// ActiveSet returns the group with that key, and joins it on first use. No call sets such a group up, so each member
// takes a slot and lists it in its directory, where the others look it up.
func (f *Fabric) ActiveSet(key uint64, describe func() (name string, members []int)) (*Group, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if g := f.groups[key]; g != nil {
		return g, nil
	}
	seat, ok := f.takeSeat()
	if !ok {
		return nil, fmt.Errorf("this PE is in %d teams and active sets, which is the limit, and an active set is never left. %s", f.slots, f.Remedy())
	}
	name, members := describe()
	g := f.newGroup(name, key, members)
	g.slots[g.rank] = uint16(seat.Slot)
	g.settle(firstSetMeeting)
	for probe := uint64(0); ; probe++ {
		if (*atomic.Uint64)(f.router.Local(f.entryAt(key, probe))).CompareAndSwap(0, listing(key)|seat.Slot) {
			return g, nil
		}
	}
}

// firstSetMeeting is where active sets start counting: beyond any meeting of the teams that their slots have served.
const firstSetMeeting = 1 << 62

// A directory entry is the upper part of a key, never 0, above a slot's number.
func listing(key uint64) uint64 { return key&^unknownSlot | 1<<63 }

func (f *Fabric) entryAt(key, probe uint64) memory.Address {
	return memory.Address{Offset: f.layout.start + (key+probe)%directoryEntries*8}
}

// Entered returns, by group, the last meeting that this PE has entered.
func (f *Fabric) Entered() map[uint64]uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	entered := make(map[uint64]uint64, len(f.groups))
	for key, g := range f.groups {
		entered[key] = atomic.LoadUint64(g.entered)
	}
	return entered
}

// Release completes what the groups have sent, and gives up their channels and queues.
func (f *Fabric) Release() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, g := range f.groups {
		g.lane.Release()
	}
}
