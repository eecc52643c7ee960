package collective

import (
	"math/bits"
	"slices"
	"unsafe"

	"goshmem/impl/collective/kernel"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/wait"
)

// merging combines payloads in which each byte is set by one member at most.
var merging = kernel.Arithmetic{Element: memory.Uint8, Reduction: memory.BitOr}

// enter starts a round and returns private room for this PE's payload. The caller fills that, and completes the round
// with reduce, gather or broadcast.
func (g *Group) enter() *payload {
	*g.entered++
	if g.mine == nil {
		g.mine = new(payload)
	}
	return g.mine
}

// post shows a payload in one of this PE's messages. Readers poll the first cache line, and take it away from the
// writer each time, so that line is written last and in one burst.
func (g *Group) post(pair int, from *payload, n uint64) {
	m := g.ownMessage(pair)
	const first = cacheLine - (messageSize - Capacity)
	if n > first {
		copy(m.payload[first:n], from[first:n])
	}
	*(*[first]byte)(m.payload[:]) = [first]byte(from[:])
	m.signature = g.signature
	storeRelease(&m.sequence, *g.entered)
	if g.wakes {
		wait.Wake(&m.sequence)
	}
}

// receive waits for a member's message. A mismatch is no error yet.
func (g *Group) receive(member int, m *Message) error {
	sequence := *g.entered
	if m.sequence.Load() < sequence {
		if err := g.awaitMessage(member, m, sequence); err != nil {
			return err
		}
	}
	if m.signature != g.signature && !g.leaving {
		g.disagree()
	}
	return nil
}

func (g *Group) awaitMessage(member int, m *Message, sequence uint64) error {
	arrived := func() bool { return m.sequence.Load() >= sequence }
	if !g.wakes || g.park != nil {
		return g.until(member, arrived)
	}
	describe := func() diag.Wait { return g.describe(member) }
	if g.router.IsNeighbour(g.members[member]) {
		return g.router.Waiter.UntilWoken(&m.sequence, sequence, describe)
	}
	return g.router.Waiter.UntilArrival(arrived, describe)
}

// awaitSubgroup waits for the rest of the subgroup, and leaves all its payloads in g.inputs, in its order.
func (g *Group) awaitSubgroup() error {
	g.inputs = g.inputs[:0]
	for i, member := range g.subgroup {
		if member == g.rank {
			g.inputs = append(g.inputs, unsafe.Pointer(g.mine))
			continue
		}
		if g.mapped[i] == nil {
			if err := g.mapNeighbour(i); err != nil {
				return err
			}
		}
		m := g.neighbourMessage(i, arrivalPair)
		if !g.router.Waiter.Reaches(&m.sequence, *g.entered) || m.signature != g.signature {
			if err := g.receive(member, m); err != nil {
				return err
			}
		}
		g.inputs = append(g.inputs, unsafe.Pointer(&m.payload))
	}
	// All have left the round before, so fetching the next one's cache line for writing can start now.
	prefetchForWriting(&g.own[(*g.entered+1)%2])
	return nil
}

// reduce completes a round, and returns the fold of all members' first n bytes, which is the same bits for all.
// It stays valid until the next round.
func (g *Group) reduce(arithmetic kernel.Arithmetic, n uint64) (unsafe.Pointer, error) {
	g.post(arrivalPair, g.mine, n)
	if !g.Flat() && g.subgroup[0] != g.rank {
		return g.awaitLeader()
	}
	if err := g.awaitSubgroup(); err != nil {
		return nil, err
	}
	if g.Flat() && n == 0 {
		return nil, g.mismatch
	}
	result := g.result()
	arithmetic.Fold(result, g.inputs, n)
	if g.Flat() {
		return result, g.mismatch
	}
	if err := g.reduceAmongLeaders(arithmetic, g.partial.payload[:n]); err != nil {
		return nil, err
	}
	if len(g.subgroup) > 1 {
		g.post(releasePair, &g.partial.payload, n)
	}
	return result, g.mismatch
}

func (g *Group) awaitLeader() (unsafe.Pointer, error) {
	if g.mapped[0] == nil {
		if err := g.mapNeighbour(0); err != nil {
			return nil, err
		}
	}
	m := g.neighbourMessage(0, releasePair)
	if err := g.receive(g.subgroup[0], m); err != nil {
		return nil, err
	}
	return unsafe.Pointer(&m.payload), g.mismatch
}

// result is private room for one payload.
func (g *Group) result() unsafe.Pointer {
	if g.partial == nil {
		g.partial = new(Message)
	}
	return unsafe.Pointer(&g.partial.payload)
}

// reduceAmongLeaders folds the subgroups' partial results by recursive doubling. Leaders beyond a power of two take
// part through a neighbour.
func (g *Group) reduceAmongLeaders(arithmetic kernel.Arithmetic, data []byte) error {
	me := slices.Index(g.leaders, g.rank)
	doubling := 1 << (bits.Len(uint(len(g.leaders))) - 1)
	extra := len(g.leaders) - doubling
	partial, n := memory.Pointer(data), uint64(len(data))
	absorb := func(other, pair int) error {
		theirs, err := g.receiveFromLeader(other, pair, n)
		if err != nil {
			return err
		}
		g.inputs = append(g.inputs[:0], partial, theirs)
		if other < me {
			slices.Reverse(g.inputs)
		}
		arithmetic.Fold(partial, g.inputs, n)
		return nil
	}
	paired := me < 2*extra
	if paired && me%2 == 1 {
		return g.reduceThrough(me-1, foldPair, data)
	}
	position := me - extra // among those that double
	if paired {
		position = me / 2
		if err := absorb(me+1, foldPair); err != nil {
			return err
		}
	}
	partner := func(step int) (leader, pair int) {
		other := position ^ 1<<step
		return other + min(other, extra), firstDoublingPair + step
	}
	combine := g.double
	if g.router.Waiter.Crowded() {
		combine = g.foldAlongTree
	}
	if err := combine(doublingSteps{position, bits.Len(uint(doubling)) - 1, partner, absorb}, data); err != nil {
		return err
	}
	if paired {
		return g.sendToLeader(me+1, foldPair, data)
	}
	return nil
}

// doublingSteps is a leader's part among a power of two of them.
type doublingSteps struct {
	position, count int
	partner         func(step int) (leader, pair int)
	absorb          func(leader, pair int) error // folds that leader's message into the partial result
}

func (g *Group) double(steps doublingSteps, data []byte) error {
	for step := range steps.count {
		leader, pair := steps.partner(step)
		if err := g.sendToLeader(leader, pair, data); err != nil {
			return err
		}
		if err := steps.absorb(leader, pair); err != nil {
			return err
		}
	}
	return nil
}

// foldAlongTree gives the same bits as double. It takes twice the steps but only two messages for each leader, which is
// quicker where they take turns on a CPU.
func (g *Group) foldAlongTree(steps doublingSteps, data []byte) error {
	children := min(bits.TrailingZeros(uint(steps.position)), steps.count)
	for step := range children {
		if err := steps.absorb(steps.partner(step)); err != nil {
			return err
		}
	}
	if children < steps.count {
		parent, pair := steps.partner(children)
		if err := g.reduceThrough(parent, pair, data); err != nil {
			return err
		}
	}
	for step := children - 1; step >= 0; step-- {
		child, pair := steps.partner(step)
		if err := g.sendToLeader(child, pair, data); err != nil {
			return err
		}
	}
	return nil
}

// reduceThrough has another leader do the rest for this one.
func (g *Group) reduceThrough(leader, pair int, data []byte) error {
	if err := g.sendToLeader(leader, pair, data); err != nil {
		return err
	}
	n := uint64(len(data))
	result, err := g.receiveFromLeader(leader, pair, n)
	if err == nil {
		copy(data, memory.Bytes(result, n))
	}
	return err
}

func (g *Group) receiveFromLeader(leader, pair int, n uint64) (unsafe.Pointer, error) {
	m := g.ownMessage(pair)
	err := g.receive(g.leaders[leader], m)
	if n > Capacity {
		return g.router.Local(g.wideOf(g.rank, pair)), err
	}
	return unsafe.Pointer(&m.payload), err
}

// sendToLeader puts the partial result into a message in another leader's slot.
func (g *Group) sendToLeader(leader, pair int, data []byte) error {
	member := g.leaders[leader]
	if err := g.findSlot(member); err != nil {
		return err
	}
	pe, message := g.members[member], g.pairOf(member, pair).Add(*g.entered%2*messageSize)
	arrival := route.Signal{At: message, Op: memory.Atomic{Op: memory.Set, Width: 8, Operand: *g.entered}}
	g.partial.signature = g.signature
	to, from, n := message.Add(8), unsafe.Pointer(&g.partial.signature), 8+uint64(len(data))
	if len(data) > Capacity {
		if err := g.context.Put(pe, to, from, memory.Contiguous(8), route.Blocking); err != nil {
			return err
		}
		if err := g.context.Fence(); err != nil {
			return err
		}
		to, from, n = g.wideOf(member, pair), memory.Pointer(data), uint64(len(data))
	}
	err := g.context.PutSignal(pe, to, from, n, arrival, route.Blocking)
	g.router.Waiter.Progress() // sends it now
	if g.wakes && g.router.IsNeighbour(pe) {
		wait.Wake(&(*Message)(g.router.Mapped(pe, message)).sequence)
	}
	return err
}

// sync is a whole round with no payload.
func (g *Group) sync() error {
	g.enter()
	_, err := g.reduce(merging, 0)
	return err
}

// contribution starts a gather, and returns room for this PE's n bytes.
func (g *Group) contribution(n uint64) []byte {
	if g.Flat() {
		return g.enter()[:n]
	}
	total := n * uint64(len(g.members))
	g.gathered = slices.Grow(g.gathered[:0], int(total+1))[:total+1]
	clear(g.gathered)
	return g.gathered[n*uint64(g.rank):][:n]
}

// gather returns every member's contribution of n bytes. They stay valid until the next round.
func (g *Group) gather(n uint64) ([]unsafe.Pointer, error) {
	if g.Flat() {
		g.post(arrivalPair, g.mine, n)
		if err := g.awaitSubgroup(); err != nil {
			return nil, err
		}
		return g.inputs, g.mismatch
	}
	total := n * uint64(len(g.members))
	for offset := uint64(0); offset == 0 || offset < total; offset += Capacity {
		window := g.gathered[offset:min(offset+Capacity, total)]
		copy(g.enter()[:], window)
		merged, err := g.reduce(merging, uint64(len(window)))
		if err != nil {
			return nil, err
		}
		copy(window, memory.Bytes(merged, uint64(len(window))))
	}
	g.inputs = g.inputs[:0]
	for member := range uint64(len(g.members)) {
		g.inputs = append(g.inputs, unsafe.Pointer(&g.gathered[n*member]))
	}
	return g.inputs, nil
}

// broadcast completes a round, and returns the first n bytes of the root's payload.
func (g *Group) broadcast(root int, n uint64) (unsafe.Pointer, error) {
	if !g.Flat() {
		if g.rank != root {
			clear(g.mine[:n])
		}
		return g.reduce(merging, n)
	}
	if g.rank != root {
		n = 0
	}
	g.post(arrivalPair, g.mine, n)
	if err := g.awaitSubgroup(); err != nil {
		return nil, err
	}
	return g.inputs[root], g.mismatch
}
