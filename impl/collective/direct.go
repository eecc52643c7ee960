package collective

import (
	"cmp"
	"slices"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/transport"
)

// A large broadcast, collect, reduction or scan gives each member a portion of the result to produce and deliver.
// It does so in waves of one piece per member, so that a piece is still in the cache when it is passed on.
const (
	mappedPiece = 64 << 10
	remotePiece = 1 << 20  // over the network or in device memory, where each transfer has a fixed cost
	stageLimit  = 16 << 20 // for the inputs of one piece that have to be fetched
	cacheLine   = 64
)

// portion is n bytes at an offset in the sources and at one in dest.
type portion struct{ source, dest, n uint64 }

func (p portion) piece(wave int, size uint64) portion {
	skip := min(uint64(wave)*size, p.n)
	return portion{p.source + skip, p.dest + skip, min(p.n-skip, size)}
}

// spreadEvenly spreads the call's bytes in whole cache lines, so that no two members write the same one. Producers
// lists the members that get a portion, in order; nil stands for all.
func (g *Group) spreadEvenly(producers []int) {
	total, size := g.call.bytes(), uint64(cmp.Or(len(producers), len(g.members)))
	lines := (total + cacheLine - 1) / cacheLine
	g.spread((lines+size-1)/size*cacheLine, func(member int) portion {
		place, produces := slices.BinarySearch(producers, member)
		if producers == nil {
			place = member
		} else if !produces {
			return portion{}
		}
		start, end := min(lines*uint64(place)/size*cacheLine, total), min(lines*uint64(place+1)/size*cacheLine, total)
		return portion{start, start, end - start}
	})
}

func (g *Group) broadcastDirect() {
	c := &g.call
	*(*memory.Address)(unsafe.Pointer(g.next())) = c.Source.At
	c.Source.At = *(*memory.Address)(g.announce(c.Root, uint64(unsafe.Sizeof(c.Source.At))))
	if c.Source.At.Segment == memory.Control {
		g.broadcastInline()
		return
	}
	c.SpareRoot = c.SpareRoot || c.Source.At == c.Dest.At
	// With one other host there is nobody to pass pieces on to, and sending them saves the round trips of fetching.
	// Each sender has a relay there, so the senders must be enough to give every receiver work.
	var producers []int
	if near := g.onHost[g.hostOf[c.Root]]; len(g.onHost) == 2 && 2*len(near) >= len(g.members) && g.mappedOnHost(c.Source) {
		producers = near
	}
	g.spreadEvenly(producers)
}

func (g *Group) reduceDirect() {
	c := &g.call
	if c.Kind != ReduceScatter {
		g.spreadEvenly(nil)
		return
	}
	// Others read the start of the source, so a result that belongs there waits in this PE's own block.
	dest, block := c.Dest.Pointer, c.bytes()
	if c.Dest.At == c.Source.At {
		c.Dest = c.Source.add(uint64(g.rank) * block)
	}
	g.spread(block, func(member int) portion { return portion{source: uint64(member) * block, n: block} })
	g.router.Copy(dest, c.Dest.Pointer, block)
}

// flow is the state of one such call.
type flow struct {
	*Group
	pieceSize uint64
	twoLevel  bool // relays serve each host; see relay.go
	reducer   device.Reducer
	stage     []byte // nil until an input has to be fetched, or a result has nowhere else to go
	stageSize uint64
	staged    uint64
}

// spread runs the waves. Longest is the size of the longest portion.
func (g *Group) spread(longest uint64, portionOf func(member int) portion) {
	c := &g.call
	if c.Kind != Broadcast { // which has met already
		g.sync()
	}
	f := flow{Group: g, pieceSize: mappedPiece}
	onHost := (!c.sharesDest() || g.mappedOnHost(c.Dest)) && (!c.reduces() && c.Kind != Broadcast || g.mappedOnHost(c.Source))
	switch {
	case onHost && len(g.onHost) == 1:
	case onHost && (!c.reduces() || g.foldsOnTheWay()) && f.planRelays():
	case !c.reduces():
		f.pieceSize = longest
	default:
		f.pieceSize = min(remotePiece, memory.AlignUp(stageLimit/uint64(len(g.members)), cacheLine))
		f.reducer = g.deviceReducer()
	}
	f.stageSize = min(f.pieceSize, memory.AlignUp(longest, cacheLine)) * uint64(len(g.members)+2)
	waves := int((longest + f.pieceSize - 1) / f.pieceSize)
	for wave := -1; wave <= waves; wave++ {
		if f.twoLevel && wave+1 < waves {
			f.contribute(wave+1, portionOf)
		}
		if wave >= 0 && wave < waves {
			f.produce(wave, portionOf(g.rank).piece(wave, f.pieceSize))
		}
		if f.twoLevel && wave > 0 {
			f.handOut(wave-1, portionOf)
		}
	}
	g.finish()
	if f.stage != nil {
		transport.Free(f.stage)
	}
}

func (g *Group) mappedOnHost(b Buffer) bool {
	return b.At.Segment == memory.Heap || b.At.Segment == memory.Globals && g.sharedGlobals
}

// deviceReducer returns the accelerator's arithmetic if it can do this PE's part of the call.
func (g *Group) deviceReducer() device.Reducer {
	c := &g.call
	heap := g.router.DeviceHeap(c.Source.At.Segment)
	if heap == nil || c.Dest.At.Segment != c.Source.At.Segment || !g.foldsOnTheWay() ||
		slices.ContainsFunc(g.members, func(pe int) bool { return heap.PeerBase(pe) == 0 }) {
		return nil
	}
	if reducer := route.Reducer(g.lane, c.Source.At.Segment); reducer != nil && reducer.CanReduce(c.Reduction, c.Element) {
		return reducer
	}
	return nil
}

// produce makes this PE's piece of a wave and delivers it.
func (f *flow) produce(wave int, piece portion) {
	c := &f.call
	if f.twoLevel {
		f.awaitRelays(wave)
	}
	dest := c.Dest.add(piece.dest)
	result := dest.Pointer
	f.staged = 0
	switch {
	case piece.n == 0:
	case c.Kind == InclusiveScan || c.Kind == ExclusiveScan:
		f.scan(piece)
		return
	case c.Kind == Broadcast:
		root, source := f.members[c.Root], c.Source.At.Add(piece.source)
		if result = f.router.Mapped(root, source); f.rank == c.Root {
			result = f.router.Local(source)
		} else if result == nil {
			result = dest.Pointer
			f.lane.Get(root, source, result, memory.Contiguous(piece.n), route.Blocking)
		}
	case !c.reduces():
		result = unsafe.Add(c.Source.Pointer, piece.source)
	case f.reducer != nil:
		f.router.Check(f.reducer.Reduce(dest.At.Offset, c.Source.At.Offset+piece.source, piece.n, f.members, c.Reduction, c.Element))
	default:
		inputs := f.fetchInputs(wave, piece)
		if f.router.DeviceHeap(dest.At.Segment) == nil {
			c.Fold(result, inputs, piece.n)
		} else {
			sum := f.takeStage(piece.n)
			c.Fold(sum, inputs, piece.n)
			f.router.Copy(result, sum, piece.n)
		}
	}
	if f.twoLevel {
		f.deliverToHosts(wave, dest.At, result, piece.n)
	}
	for member := range f.peers {
		if !f.twoLevel || f.hostOf[member] == f.hostOf[f.rank] {
			f.deliver(member, dest, result, piece.n)
		}
	}
}

// deliver puts a piece of the result into a member's dest, if that member is to have it.
func (f *flow) deliver(member int, dest Buffer, result unsafe.Pointer, n uint64) {
	switch c := &f.call; {
	case n == 0 || c.Kind == ReduceScatter || c.SpareRoot && member == c.Root:
	case member != f.rank || result != dest.Pointer:
		f.lane.Put(f.members[member], dest.At, result, memory.Contiguous(n), route.Nonblocking)
	}
}

func (f *flow) takeStage(n uint64) unsafe.Pointer {
	if f.stage == nil {
		f.stage = transport.Allocate(f.stageSize)
	}
	p := memory.Pointer(f.stage[f.staged : f.staged+n])
	f.staged += memory.AlignUp(n, cacheLine)
	return p
}

// fetchInputs makes the inputs of a piece readable, in the members' order: in place where they are mapped, else by
// transfers that run in parallel.
func (f *flow) fetchInputs(wave int, piece portion) []unsafe.Pointer {
	f.inputs = f.inputs[:0]
	for member, pe := range f.members {
		at := f.call.Source.At.Add(piece.source)
		if host := f.hostOf[member]; f.twoLevel && f.relayed(host) {
			if member != f.relay(host, f.rank) {
				continue
			}
			at = f.partialOf(member, f.rank, wave)
		}
		input := f.router.Mapped(pe, at)
		if input == nil {
			input = f.takeStage(piece.n)
			f.lane.Get(pe, at, input, memory.Contiguous(piece.n), route.Nonblocking)
		}
		f.inputs = append(f.inputs, input)
	}
	if f.staged > 0 {
		f.lane.Quiet(nil)
	}
	return f.inputs
}

// scan delivers to each member its own prefix of a piece. An input is used before its place is overwritten.
func (f *flow) scan(piece portion) {
	c := &f.call
	inputs := f.fetchInputs(0, piece)
	before, after := f.takeStage(piece.n), f.takeStage(piece.n)
	clear(memory.Bytes(before, piece.n))
	pair := make([]unsafe.Pointer, 2)
	for member, pe := range f.members {
		if pair[0], pair[1] = before, inputs[member]; member == 0 {
			c.Fold(after, pair[1:], piece.n)
		} else {
			c.Fold(after, pair, piece.n)
		}
		prefix := after
		if c.Kind == ExclusiveScan {
			prefix = before
		}
		f.lane.Put(pe, c.Dest.At.Add(piece.dest), prefix, memory.Contiguous(piece.n), route.Blocking)
		before, after = after, before
	}
}
