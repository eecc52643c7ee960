package collective

import (
	"math/bits"
	"slices"
	"unsafe"

	"goshmem/impl/collective/kernel"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// merging combines payloads in which each byte is set by one member at most.
var merging = kernel.Arithmetic{Element: memory.Uint8, Reduction: memory.BitOr}

// next starts a meeting and returns private room for this PE's payload, which the caller fills before it meets.
func (g *Group) next() *payload {
	*g.entered++
	if g.mine == nil {
		g.mine = new(payload)
	}
	return g.mine
}

// post shows a payload in one of this PE's boxes. Readers poll the first cache line, and take it away from the writer
// each time, so that line is written last and in one burst.
func (g *Group) post(pair int, from *payload, n uint64) {
	b := g.ownBox(pair)
	const first = cacheLine - (boxSize - Capacity)
	if n > first {
		copy(b.payload[first:n], from[first:n])
	}
	*(*[first]byte)(b.payload[:]) = [first]byte(from[:])
	b.signature = g.signature
	storeRelease(&b.sequence, *g.entered)
}

// receive waits for a member's box and returns its payload.
func (g *Group) receive(member int, b *box) unsafe.Pointer {
	sequence := *g.entered
	if b.sequence.Load() < sequence {
		g.until(member, func() bool { return b.sequence.Load() >= sequence })
	}
	if b.signature != g.signature && !g.leaving {
		g.router.Waiter.Monitor.Disagree(g.describe(member))
	}
	return unsafe.Pointer(&b.payload)
}

// awaitCell waits for the rest of the cell, and returns the whole cell's payloads in its order.
func (g *Group) awaitCell() []unsafe.Pointer {
	g.inputs = g.inputs[:0]
	for i, member := range g.cell {
		input := unsafe.Pointer(g.mine)
		if member != g.rank {
			b := g.neighbourBox(i, arrivalBox)
			if input = unsafe.Pointer(&b.payload); !g.router.Waiter.Reaches(&b.sequence, *g.entered) || b.signature != g.signature {
				g.receive(member, b)
			}
		}
		g.inputs = append(g.inputs, input)
	}
	// All have left the meeting before, so fetching the next one's cache line for writing can start now.
	prefetchForWriting(&g.own[(*g.entered+1)%2])
	return g.inputs
}

// meet announces this PE's payload and returns the fold of all members' first n bytes, which is the same bits for all.
// It stays valid until the next meeting.
func (g *Group) meet(arithmetic kernel.Arithmetic, n uint64) unsafe.Pointer {
	g.post(arrivalBox, g.mine, n)
	leader := g.cell[0]
	if !g.flat() && leader != g.rank {
		return g.receive(leader, g.neighbourBox(0, releaseBox))
	}
	inputs := g.awaitCell()
	if g.flat() && n == 0 {
		return nil
	}
	result := g.result()
	arithmetic.Fold(result, inputs, n)
	if !g.flat() {
		g.meetLeaders(arithmetic, g.partial.payload[:n])
		if len(g.cell) > 1 {
			g.post(releaseBox, &g.partial.payload, n)
		}
	}
	return result
}

// result is private room for one payload.
func (g *Group) result() unsafe.Pointer {
	if g.partial == nil {
		g.partial = new(box)
	}
	return unsafe.Pointer(&g.partial.payload)
}

// meetLeaders folds the cells' partial results by recursive doubling. Leaders beyond a power of two take part
// through a neighbour.
func (g *Group) meetLeaders(arithmetic kernel.Arithmetic, data []byte) {
	me := slices.Index(g.leaders, g.rank)
	doubling := 1 << (bits.Len(uint(len(g.leaders))) - 1)
	extra := len(g.leaders) - doubling
	partial, n := memory.Pointer(data), uint64(len(data))
	receive := func(other, pair int) unsafe.Pointer {
		payload := g.receive(g.leaders[other], g.ownBox(pair))
		if n > Capacity {
			return g.router.Local(g.wideOf(g.rank, pair))
		}
		return payload
	}
	absorb := func(other, pair int) {
		g.inputs = append(g.inputs[:0], partial, receive(other, pair))
		if other < me {
			slices.Reverse(g.inputs)
		}
		arithmetic.Fold(partial, g.inputs, n)
	}
	place := me - extra // among those that double
	if me < 2*extra {
		if place = me / 2; me%2 == 1 {
			g.send(me-1, foldBox, data)
			copy(data, memory.Bytes(receive(me-1, foldBox), n))
			return
		}
		absorb(me+1, foldBox)
	}
	for round := 0; 1<<round < doubling; round++ {
		other := place ^ 1<<round
		other += min(other, extra)
		g.send(other, firstRoundBox+round, data)
		absorb(other, firstRoundBox+round)
	}
	if me < 2*extra {
		g.send(me+1, foldBox, data)
	}
}

// send puts the partial result into another leader's box.
func (g *Group) send(leader, pair int, data []byte) {
	member := g.leaders[leader]
	at := g.boxesOf(member, pair).Add(*g.entered % 2 * boxSize)
	g.partial.signature = g.signature
	to, from, n := at.Add(8), unsafe.Pointer(&g.partial.signature), 8+uint64(len(data))
	if len(data) > Capacity {
		g.lane.Put(g.members[member], to, from, memory.Contiguous(8), route.Blocking)
		g.lane.Fence()
		to, from, n = g.wideOf(member, pair), memory.Pointer(data), uint64(len(data))
	}
	g.lane.PutSignal(g.members[member], to, from, n, at, memory.Atomic{Op: memory.Set, Width: 8, Operand: *g.entered}, route.Blocking)
	g.router.Waiter.Progress() // sends it now
}

func (g *Group) sync() {
	g.next()
	g.meet(merging, 0)
}

// contribution starts a gather, and returns room for this PE's n bytes.
func (g *Group) contribution(n uint64) []byte {
	if g.flat() {
		return g.next()[:n]
	}
	total := n * uint64(len(g.members))
	g.gathered = slices.Grow(g.gathered[:0], int(total+1))[:total+1]
	clear(g.gathered)
	return g.gathered[n*uint64(g.rank):][:n]
}

// gather returns every member's contribution of n bytes. They stay valid until the next meeting.
func (g *Group) gather(n uint64) []unsafe.Pointer {
	if g.flat() {
		g.post(arrivalBox, g.mine, n)
		return g.awaitCell()
	}
	total := n * uint64(len(g.members))
	for offset := uint64(0); offset == 0 || offset < total; offset += Capacity {
		window := g.gathered[offset:min(offset+Capacity, total)]
		copy(g.next()[:], window)
		copy(window, memory.Bytes(g.meet(merging, uint64(len(window))), uint64(len(window))))
	}
	g.inputs = g.inputs[:0]
	for member := range uint64(len(g.members)) {
		g.inputs = append(g.inputs, unsafe.Pointer(&g.gathered[n*member]))
	}
	return g.inputs
}

// announce shows every member the first n bytes of the root's payload for the meeting that next has started.
func (g *Group) announce(root int, n uint64) unsafe.Pointer {
	switch {
	case g.rank == root:
	case g.flat():
		n = 0
	default:
		clear(g.mine[:n])
	}
	if g.flat() {
		g.post(arrivalBox, g.mine, n)
		return g.awaitCell()[root]
	}
	return g.meet(merging, n)
}
