// Package collective holds the collective algorithms, written once for all transports and kinds of memory.
//
// Every call starts with a meeting, in which each member shows a signature of its arguments and nobody leaves before
// all have come. Small payloads ride along (inline.go). Large ones move between the members' buffers, after that
// meeting and before another (direct.go).
package collective

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"goshmem/impl/config"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Layout places the groups' state in the control area. It is the same on every PE of a job.
// A directory of active sets comes first, then one slot for each group that the PE is in.
type Layout struct {
	start, slots, slotSize     uint64
	tableAt, wideAt, scratchAt uint64 // within a slot
}

const (
	mostSlots, fewestSlots = 1 << 14, 16
	directoryEntries       = 2 * mostSlots

	// A slot starts with the number of the last meeting entered, and on another cache line the relays' counters.
	enteredAt, readyAt, doneAt, boxesAt = 0, 128, 192, 4096
)

// NewLayout fits as many slots as it can into a budget of address space, from start on. Hosts tells each PE's host.
func NewLayout(start, budget uint64, hosts []int) Layout {
	l := Layout{start: start}
	pairs, count := uint64(firstRoundBox+bits.Len(uint(len(hosts)))), len(slices.Compact(slices.Sorted(slices.Values(hosts))))
	l.tableAt = boxesAt + 2*boxSize*pairs
	l.wideAt = memory.AlignUp(l.tableAt+uint64(len(hosts))*offerSize, 4096)
	if l.scratchAt = l.wideAt; count > 1 {
		l.scratchAt += 2 * wideCapacity * (pairs - foldBox)
	}
	l.slotSize = l.scratchAt
	if count > 1 && count < len(hosts) {
		l.slotSize += banks * bankSize
	}
	l.slots = min(max(budget/l.slotSize, fewestSlots), mostSlots)
	return l
}

// End is the offset just past the last slot.
func (l Layout) End() uint64 { return l.slotAt(l.slots) }

func (l Layout) slotAt(slot uint64) uint64 { return l.start + 8*directoryEntries + slot*l.slotSize }

// Fabric is what the groups of one PE share.
type Fabric struct {
	router   *route.Router
	layout   Layout
	hosts    []int
	settings config.Core
	// sharedGlobals is true if every PE's globals are mapped on its host.
	sharedGlobals bool

	mu     sync.Mutex
	used   uint64 // slots ever taken
	spare  []Seat
	groups map[uint64]*Group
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
	if last := len(f.spare) - 1; last >= 0 {
		seat := f.spare[last]
		f.spare = f.spare[:last]
		return seat, true
	}
	return f.freshSeat()
}

func (f *Fabric) freshSeat() (Seat, bool) {
	if f.used == f.layout.slots {
		return Seat{}, false
	}
	f.used++
	f.router.Grow(memory.Control, f.layout.slotAt(f.used))
	return Seat{Slot: f.used - 1}, true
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
// takes an unused slot and lists it in its directory, where the others look it up.
func (f *Fabric) ActiveSet(key uint64, describe func() (name string, members []int)) (*Group, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if g := f.groups[key]; g != nil {
		return g, nil
	}
	seat, ok := f.freshSeat()
	if !ok {
		return nil, fmt.Errorf("this PE has been in %d teams and active sets, which is the limit. Use teams, and destroy those that are done", f.used)
	}
	name, members := describe()
	g := f.newGroup(name, key, members)
	g.slots[g.rank] = uint16(seat.Slot)
	g.settle(0)
	for probe := uint64(0); ; probe++ {
		if (*atomic.Uint64)(f.router.Local(f.entryAt(key, probe))).CompareAndSwap(0, listing(key)|seat.Slot) {
			return g, nil
		}
	}
}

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
