// Package collective holds the collective algorithms, written once for all transports and kinds of memory.
//
// Every call starts with a round, in which each member posts a message with a signature of its arguments, and which
// nobody leaves before all have entered it (round.go). Small payloads travel in those messages (inline.go). Large ones
// move between the members' buffers, after that round and before another (direct.go). Buffers that are not symmetric
// pass through windows in the control area (staging.go).
package collective

import (
	"cmp"
	"sync"
	"sync/atomic"

	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/symaddr"
)

// Options is what the groups of one PE have in common.
type Options struct {
	Addresses     *symaddr.Resolver
	Layout        Layout
	Hosts         []int // by PE; those with the same number map each other
	SharedGlobals bool  // every PE's globals are mapped on its host
	Settings      config.Core
}

// Workspace hands out a PE's part of the control area to the groups that it is in.
type Workspace struct {
	router        *route.Router
	addresses     *symaddr.Resolver
	layout        Layout
	hosts         []int
	settings      config.Core
	sharedGlobals bool
	queues        sync.WaitGroup // their goroutines

	mu                 sync.Mutex
	used               uint64 // units ever taken, by slots, scratch and windows
	slots              uint64 // how many of them are slots
	spareSlots         []Slot
	scratches, windows pool
	groups             map[uint64]*Group
}

// Slot is where a member keeps its messages for one group, with the last round that has been posted there. A group
// starts counting after the latest round of its slots, so that nothing left in a slot can pass for an arrival.
type Slot struct {
	Index    uint16
	Sequence uint64
}

// NewWorkspace serves the groups of one PE.
func NewWorkspace(o Options) *Workspace {
	return &Workspace{
		router: o.Addresses.Router, addresses: o.Addresses, layout: o.Layout, hosts: o.Hosts, settings: o.Settings,
		sharedGlobals: o.SharedGlobals, groups: map[uint64]*Group{},
		scratches: pool{run: o.Layout.scratchRun, unused: o.Layout.scratches},
		windows:   pool{run: o.Layout.windowRun, unused: o.Layout.windows},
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

// TakeSlot reserves a slot. It reports false when there is none.
func (w *Workspace) TakeSlot() (Slot, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.takeSlot()
}

func (w *Workspace) takeSlot() (Slot, bool) {
	if last := len(w.spareSlots) - 1; last >= 0 {
		slot := w.spareSlots[last]
		w.spareSlots = w.spareSlots[:last]
		return slot, true
	}
	if w.slots == w.layout.slots {
		return Slot{}, false
	}
	w.slots++
	return Slot{Index: w.takeUnits(1)}, true
}

// takeUnits returns the first of some units that have never been used.
func (w *Workspace) takeUnits(count uint64) uint16 {
	w.used += count
	w.router.Grow(memory.Control, w.layout.unitAt(w.used))
	return uint16(w.used - count)
}

// Remedy tells what a PE that has run out of slots can do.
func (w *Workspace) Remedy() string {
	if w.layout.slots < mostSlots {
		return "Destroy the teams that are done, or raise ulimit -v and ulimit -f"
	}
	return "Destroy the teams that are done"
}

// ReturnSlot gives a slot back.
func (w *Workspace) ReturnSlot(slot Slot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spareSlots = append(w.spareSlots, slot)
}

// NewGroup joins a group whose members, listed by their number in the job, have told each other their slots.
func (w *Workspace) NewGroup(name string, key uint64, members []int, slots []Slot) *Group {
	w.mu.Lock()
	defer w.mu.Unlock()
	g := w.newGroup(name, key, members)
	var latest uint64
	for member, slot := range slots {
		g.slots[member] = slot.Index
		latest = max(latest, slot.Sequence)
	}
	g.startAfter(latest)
	return g
}

// ActiveSet returns the group with that key, and joins it on first use. No call sets such a group up, so each member
// takes a slot and lists it in its directory, where the others look it up.
func (w *Workspace) ActiveSet(key uint64, describe func() (name string, members []int)) (*Group, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if g := w.groups[key]; g != nil {
		return g, nil
	}
	slot, ok := w.takeSlot()
	if !ok {
		return nil, diag.System.Errorf("this PE is in %d teams and active sets, which is the limit, and an active set is never left. %s",
			w.slots, w.Remedy())
	}
	name, members := describe()
	g := w.newGroup(name, key, members)
	g.slots[g.rank] = slot.Index
	g.startAfter(firstSetRound)
	for probe := uint64(0); ; probe++ {
		entry := (*atomic.Uint64)(w.router.Local(w.entryAt(key, probe)))
		if entry.CompareAndSwap(0, entryTag(key)|uint64(slot.Index)) {
			return g, nil
		}
	}
}

// firstSetRound is where active sets start counting: beyond any round of the teams that their slots have served.
const firstSetRound = 1 << 62

// entryTag is the upper part of a directory entry, which is never 0. A slot's index lies below it.
func entryTag(key uint64) uint64 { return key&^unknownSlot | 1<<63 }

func (w *Workspace) entryAt(key, probe uint64) memory.Address {
	return memory.Address{Offset: w.layout.start + (key+probe)%directoryEntries*8}
}

// Entered returns, by group, the last round that this PE has entered.
func (w *Workspace) Entered() map[uint64]uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	entered := make(map[uint64]uint64, len(w.groups))
	for key, g := range w.groups {
		entered[key] = atomic.LoadUint64(g.entered)
	}
	return entered
}

// Release completes what the groups have sent, and gives up their channels and queues.
func (w *Workspace) Release() (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, g := range w.groups {
		err = cmp.Or(err, g.context.Release())
	}
	return err
}
