package collective

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Group is one PE's view of a team or active set. Members count from 0, and one thread at a time makes its calls.
type Group struct {
	*Fabric
	name    string
	key     uint64
	members []int // their numbers in the job
	rank    int
	lane    route.Lane
	slots   []uint16
	scratch []uint16 // by member; nil until a call asks for it, and empty if the group has none
	entered *uint64
	busy    *atomic.Uint64 // 1 while a thread is in a call

	onHost  [][]int // the members on each host, in the order of their first
	hostOf  []int
	cell    []int // the members whose boxes this PE's leader reads, the leader first
	leaders []int
	own     []box
	boxes   []unsafe.Pointer // the first of each member of the cell, by its order, once found

	leaving   bool
	call      Call
	signature uint64
	inputs    []unsafe.Pointer
	mine      *payload
	partial   *box   // what a leader has combined so far
	wide      []byte // the same, beyond Capacity
	gathered  []byte
}

const unknownSlot = 1<<16 - 1

// Capacity is the payload that a member can bring to one meeting.
const Capacity = boxSize - 16

const boxSize = 4096

// wideCapacity is the payload that leaders can exchange across hosts, through their scratch.
const wideCapacity = 64 << 10

// box announces an arrival. The first payload bytes share the flag's cache line. Meetings use two boxes in turn,
// which is enough: nobody enters the meeting after next before all have left this one.
type box struct {
	sequence  atomic.Uint64
	signature uint64
	payload   payload
}

type payload [Capacity]byte

// The pairs of boxes in a slot. The first two are written by their owner, the others by another cell's leader.
const (
	arrivalBox = iota
	releaseBox
	foldBox
	firstRoundBox
)

func (f *Fabric) newGroup(name string, key uint64, members []int) *Group {
	g := &Group{
		Fabric: f, name: name, key: key, members: members, rank: slices.Index(members, f.router.Rank),
		lane: f.router.NewLane(), slots: slices.Repeat([]uint16{unknownSlot}, len(members)), hostOf: make([]int, len(members)),
	}
	order := map[int]int{}
	for member, pe := range members {
		host, seen := order[f.hosts[pe]]
		if !seen {
			host, order[f.hosts[pe]], g.onHost = len(g.onHost), len(g.onHost), append(g.onHost, nil)
		}
		g.hostOf[member], g.onHost[host] = host, append(g.onHost[host], member)
	}
	for _, neighbours := range g.onHost {
		for cell := range slices.Chunk(neighbours, f.settings.CellSize) {
			if g.leaders = append(g.leaders, cell[0]); slices.Contains(cell, g.rank) {
				g.cell, g.boxes = cell, make([]unsafe.Pointer, len(cell))
			}
		}
	}
	f.groups[key] = g
	return g
}

func (g *Group) settle(sequence uint64) {
	g.entered = (*uint64)(g.router.Local(g.slotOf(g.rank).Add(enteredAt)))
	*g.entered = sequence
	g.busy = (*atomic.Uint64)(g.router.Local(g.slotOf(g.rank).Add(busyAt)))
	g.own = unsafe.Slice((*box)(g.router.Local(g.boxesOf(g.rank, arrivalBox))), (g.layout.tableAt-boxesAt)/boxSize)
}

// Members lists the group's PEs by their number in the job. The caller must not change it.
func (g *Group) Members() []int { return g.members }

// Rank is this PE's number in the group.
func (g *Group) Rank() int { return g.rank }

// Name is how messages refer to the group.
func (g *Group) Name() string { return g.name }

// ChildKey names a group that the last call made. Its members all get the same key.
func (g *Group) ChildKey(child int) uint64 { return Key(g.key, *g.entered, uint64(child)) }

// Close leaves the group on all members together, after a call of kind Destroy. It meets once more with no check of
// signatures, since a slow member may read that meeting's box when the slot already serves another group.
func (g *Group) Close() {
	g.leaving = true
	g.sync()
	g.lane.Release()
	g.returnScratch()
	g.ReturnSeat(Seat{uint64(g.slots[g.rank]), *g.entered})
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.groups, g.key)
}

// flat reports whether every member reads every other's box.
func (g *Group) flat() bool { return len(g.leaders) == 1 }

// Flags returns what a caller needs to enter a Sync by itself: the counter of meetings, which the mark of a call in
// progress follows, and for each member the pair of boxes. It returns no boxes unless all members read each other's.
func (g *Group) Flags() (state unsafe.Pointer, boxes []unsafe.Pointer) {
	for member := 0; g.flat() && member < len(g.members); member++ {
		boxes = append(boxes, g.router.Mapped(g.members[member], g.boxesOf(member, arrivalBox)))
	}
	return unsafe.Pointer(g.entered), boxes
}

func (g *Group) slotOf(member int) memory.Address {
	if g.slots[member] == unknownSlot {
		g.lookUp(member)
	}
	return memory.Address{Offset: g.layout.slotAt(uint64(g.slots[member]))}
}

func (g *Group) lookUp(member int) {
	var probe uint64
	g.until(member, func() bool {
		for ; ; probe++ {
			switch entry := g.lane.Fetch(g.members[member], g.entryAt(g.key, probe), memory.Atomic{Width: 8}); {
			case entry == 0:
				return false
			case entry&^unknownSlot == listing(g.key):
				g.slots[member] = uint16(entry)
				return true
			}
		}
	})
}

func (g *Group) boxesOf(member, pair int) memory.Address {
	return g.slotOf(member).Add(boxesAt + 2*boxSize*uint64(pair))
}

// wideOf is the room for a payload that is too large for a member's box of a pair for the present meeting.
func (g *Group) wideOf(member, pair int) memory.Address {
	return g.scratchOf(member).Add((2*uint64(pair-foldBox) + *g.entered%2) * wideCapacity)
}

// ownBox returns this PE's box of a pair for the present meeting.
func (g *Group) ownBox(pair int) *box { return &g.own[2*pair+int(*g.entered%2)] }

// neighbourBox is ownBox for the cell's i-th member, and the pairs that it writes itself.
func (g *Group) neighbourBox(i, pair int) *box {
	if g.boxes[i] == nil {
		g.boxes[i] = g.router.Mapped(g.members[g.cell[i]], g.boxesOf(g.cell[i], arrivalBox))
	}
	// Indexing an array would test it for nil by reading the first box, and take that cache line from its writer.
	return (*box)(unsafe.Add(g.boxes[i], boxSize*(2*pair+int(*g.entered%2))))
}

// until waits for something that a member, or diag.NoPE, has to do in the present call.
func (g *Group) until(member int, done func() bool) {
	g.router.Waiter.Until(done, func() diag.Wait { return g.describe(member) })
}

func (g *Group) describe(member int) diag.Wait {
	if g.leaving { // a member that has left keeps no record of the group, and would pass for one that has not come
		return diag.Wait{Call: g.call.Call, Blocker: diag.NoPE, Text: "leaving " + g.name}
	}
	wait := diag.Wait{Call: g.call.Call, Blocker: diag.NoPE, Meeting: &diag.Meeting{
		Group: g.key, Sequence: *g.entered, Name: g.name, Members: g.members, Class: g.call.class(), Terms: g.call.terms(),
		Set: g.call.Set, Last: g.call.Kind == Detach || g.call.Kind == Finalize,
	}}
	if member != diag.NoPE {
		wait.Blocker = g.members[member]
	}
	return wait
}
