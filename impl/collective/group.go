package collective

import (
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Group is one PE's view of a team or active set. Members count from 0, and one thread at a time makes its calls.
type Group struct {
	*Workspace
	name      string
	key       uint64
	members   []int // their numbers in the job
	rank      int
	context   route.Context
	slots     []uint16
	scratch   []uint16 // by member; nil until a call asks for it, and empty if the group has none
	entered   *uint64
	busy      *atomic.Uint64 // 1 while a thread is in a call, and for good once the group is revoked
	revoked   atomic.Pointer[error]
	timeout   atomic.Int64 // a time.Duration
	queue     queue
	destroyed bool // its slot may serve another group
	// AfterMismatch, if set, runs on every member before its call returns a mismatch.
	AfterMismatch func()
	// Explain tells the user of a mismatch among lenient calls. A group that takes such calls needs it.
	Explain func(diag.Call, error)
	// Offload, if set, may do this member's whole share of a long reduction, between the call's two rounds. It reports
	// whether it has, and for a Reduce all members must give the same answer.
	Offload func(*Call) (bool, error)

	onHost   [][]int // the members on each host, in the order of their first
	hostOf   []int
	subgroup []int // the members of this host whose messages this PE's leader reads, the leader first
	leaders  []int
	own      []Message
	wakes    bool             // members sleep until a message comes; never in a flat group, whose messages C posts too
	mapped   []unsafe.Pointer // the first message of each member of the subgroup, by its order, once found

	// The call in progress.
	call      Call
	signature uint64
	mismatch  error      // found in the present round, which goes on to its end
	entry     diag.Entry // shows the call to the other members while there is a mismatch
	leaving   bool
	park      func(done func() bool, wait diag.Wait) error
	inputs    []unsafe.Pointer
	mine      *payload
	partial   *Message // what a leader has combined so far
	wide      []byte   // the same, beyond Capacity
	gathered  []byte
	unwanted  []byte // a result that only the root keeps
	staging   *staging
}

const unknownSlot = 1<<16 - 1

// Capacity is the payload that a member can bring to one round.
const Capacity = messageSize - 16

const messageSize = 4096

// wideCapacity is the payload that leaders can exchange across hosts, through their scratch.
const wideCapacity = 64 << 10

// Message announces a member's arrival in a round. The first payload bytes share the sequence's cache line. Rounds use
// a pair of messages in turn, which is enough: nobody enters the round after next before all have left this one.
type Message struct {
	sequence  atomic.Uint64
	signature uint64
	payload   payload
}

type payload [Capacity]byte

// The pairs of messages in a slot. The first two are written by their owner, the others by another subgroup's leader.
const (
	arrivalPair = iota
	releasePair
	foldPair
	firstDoublingPair
)

func (w *Workspace) newGroup(name string, key uint64, members []int) *Group {
	g := &Group{
		Workspace: w, name: name, key: key, members: members, rank: slices.Index(members, w.router.Rank),
		context: w.router.NewContext(), slots: slices.Repeat([]uint16{unknownSlot}, len(members)), hostOf: make([]int, len(members)),
	}
	order := map[int]int{}
	for member, pe := range members {
		host, seen := order[w.hosts[pe]]
		if !seen {
			host = len(g.onHost)
			order[w.hosts[pe]] = host
			g.onHost = append(g.onHost, nil)
		}
		g.hostOf[member] = host
		g.onHost[host] = append(g.onHost[host], member)
	}
	for _, neighbours := range g.onHost {
		for subgroup := range slices.Chunk(neighbours, w.settings.SubgroupSize) {
			g.leaders = append(g.leaders, subgroup[0])
			if slices.Contains(subgroup, g.rank) {
				g.subgroup = subgroup
			}
		}
	}
	g.wakes = w.router.Waiter.Crowded() && !g.Flat()
	g.mapped = make([]unsafe.Pointer, len(g.subgroup))
	w.groups[key] = g
	return g
}

func (g *Group) startAfter(sequence uint64) {
	slot := g.slotOf(g.rank)
	g.entered = (*uint64)(g.router.Local(slot.Add(enteredAt)))
	*g.entered = sequence
	g.busy = (*atomic.Uint64)(g.router.Local(slot.Add(busyAt)))
	g.own = unsafe.Slice((*Message)(g.router.Local(slot.Add(messagesAt))), (g.layout.tableAt-messagesAt)/messageSize)
}

// Members lists the group's PEs by their number in the job. The caller must not change it.
func (g *Group) Members() []int { return g.members }

// Rank is this PE's number in the group.
func (g *Group) Rank() int { return g.rank }

// Name is how messages refer to the group.
func (g *Group) Name() string { return g.name }

// Key names the group. It is the same on all members.
func (g *Group) Key() uint64 { return g.key }

// SetTimeout limits this PE's waits on the group, in place of SHMEM_TIMEOUT. 0 takes that back.
func (g *Group) SetTimeout(limit time.Duration) { g.timeout.Store(int64(limit)) }

// Timeout returns what SetTimeout has set.
func (g *Group) Timeout() time.Duration { return time.Duration(g.timeout.Load()) }

// ChildKey names a group that the last call made. Its members all get the same key.
func (g *Group) ChildKey(child int) uint64 { return Key(g.key, *g.entered, uint64(child)) }

// Destroy leaves the group, on all members together. A revoked group keeps its slot, which others may still write to.
func (g *Group) Destroy(call diag.Call) error { return g.destroy(&Call{Call: call, Kind: Destroy}) }

// DestroyQueued is Destroy for the last work that Enqueue runs. This PE makes no further call, so a mismatch revokes the group.
// Park takes the waits for other members.
func (g *Group) DestroyQueued(call diag.Call, park func(done func() bool, wait diag.Wait) error) error {
	g.park = park
	if err := g.destroy(&Call{Call: call, Kind: Destroy, queued: true}); err != nil {
		return g.RevokeQueued(call, err)
	}
	return nil
}

func (g *Group) destroy(call *Call) error {
	if err := g.begin(call); err != nil {
		return err
	}
	g.sign(inline)
	err := g.sync()
	if err == nil {
		// Nobody checks the last round's signatures, since a slow member may read them when the slot serves another group.
		g.leaving = true
		err = g.sync()
	}
	if err == nil {
		err = g.context.Release()
	}
	if err := g.end(err); err != nil {
		return err
	}
	if call.queued {
		g.destroyed = true
		storeRelease(g.busy, 0)
	}
	g.returnScratch()
	g.ReturnSlot(Slot{g.slots[g.rank], *g.entered})
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.groups, g.key)
	return nil
}

// Flat reports whether every member reads every other's messages.
func (g *Group) Flat() bool { return len(g.leaders) == 1 }

// findSlot makes a member's slot known, which in an active set takes a look at that member's directory.
func (g *Group) findSlot(member int) error {
	if g.slots[member] != unknownSlot {
		return nil
	}
	var (
		probe   uint64
		failure error
	)
	listed := func() bool {
		for ; ; probe++ {
			var entry uint64
			entry, failure = g.context.Fetch(g.members[member], g.entryAt(g.key, probe), memory.Atomic{Width: 8})
			switch {
			case failure != nil:
				return true
			case entry == 0:
				return false
			case entry&^unknownSlot == entryTag(g.key):
				g.slots[member] = uint16(entry)
				return true
			}
		}
	}
	if err := g.until(member, listed); err != nil {
		return err
	}
	return failure
}

// slotOf returns where a member's slot starts, once it is known.
func (g *Group) slotOf(member int) memory.Address {
	return memory.Address{Offset: g.layout.unitAt(uint64(g.slots[member]))}
}

func (g *Group) pairOf(member, pair int) memory.Address {
	return g.slotOf(member).Add(messagesAt + 2*messageSize*uint64(pair))
}

// wideOf is the room for a payload that is too large for a member's message of a pair for the present round.
func (g *Group) wideOf(member, pair int) memory.Address {
	return g.scratchOf(member).Add((2*uint64(pair-foldPair) + *g.entered%2) * wideCapacity)
}

// ownMessage returns this PE's message of a pair for the present round.
func (g *Group) ownMessage(pair int) *Message { return &g.own[2*pair+int(*g.entered%2)] }

// mapNeighbour finds the messages of the subgroup's i-th member.
func (g *Group) mapNeighbour(i int) error {
	member := g.subgroup[i]
	if err := g.findSlot(member); err != nil {
		return err
	}
	g.mapped[i] = g.router.Mapped(g.members[member], g.pairOf(member, arrivalPair))
	return nil
}

// neighbourMessage is ownMessage for a mapped member of the subgroup, and the pairs that it writes itself.
func (g *Group) neighbourMessage(i, pair int) *Message {
	// Indexing an array would test it for nil by reading the first message, and take that cache line from its writer.
	return (*Message)(unsafe.Add(g.mapped[i], messageSize*(2*pair+int(*g.entered%2))))
}

// until waits for something that a member, or diag.NoPE, has to do in the present call.
func (g *Group) until(member int, done func() bool) error {
	if g.park != nil {
		return g.park(done, g.describe(member))
	}
	return g.router.Waiter.Until(done, func() diag.Wait { return g.describe(member) })
}

func (g *Group) describe(member int) diag.Wait {
	round := &diag.Round{
		Group: g.key, Sequence: *g.entered, Name: g.name, Members: g.members, Class: g.call.class(), Terms: g.call.terms(),
		Set: g.call.Set, Last: g.call.Kind == Detach || g.call.Kind == Finalize || g.call.Kind == Regroup,
	}
	wait := diag.Wait{Call: g.call.Call, Blocker: diag.NoPE, Revocable: round}
	g.bound(&wait)
	if g.leaving { // a member that has left keeps no record of the group, and would pass for one that has not come
		wait.Text = "leaving " + g.name
		return wait
	}
	wait.Round = round
	if member != diag.NoPE {
		wait.Blocker = g.members[member]
	}
	return wait
}

// bound gives a wait of the present call the group's time-out, and ends it if the calls were cancelled.
func (g *Group) bound(wait *diag.Wait) {
	wait.Limit = g.Timeout()
	if g.call.queued {
		wait.Limit = time.Duration(g.queue.timeout.Load())
	}
	if g.queue.cancelled.Load() {
		wait.Ended = diag.Cancelled.Errorf("another thread has cancelled the calls on %s", g.name)
	}
}
