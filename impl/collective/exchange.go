package collective

import (
	"fmt"
	"unsafe"

	"goshmem/impl/collective/kernel"
	"goshmem/impl/diag"
)

// Pattern is a collective operation on buffers that need not be symmetric.
type Pattern uint8

// The patterns. Those from TeamAllGatherV on take a list of buffers.
const (
	TeamSync Pattern = iota + 1
	TeamAllReduce
	TeamReduce
	TeamReduceScatter
	TeamBroadcast
	TeamAllGather
	TeamAllToAll
	TeamAllGatherV
	TeamGatherV
	TeamScatterV
	TeamReduceScatterV
	TeamAllToAllV
)

// kind is the standard operation that can serve the pattern when it is small or symmetric, or Sync for none.
func (p Pattern) kind() Kind {
	switch p {
	case TeamAllReduce, TeamReduce:
		return Reduce
	case TeamReduceScatter:
		return ReduceScatter
	case TeamBroadcast:
		return Broadcast
	case TeamAllGather:
		return FCollect
	case TeamAllToAll:
		return AllToAll
	default:
		return Sync
	}
}

func (p Pattern) reduces() bool {
	return p == TeamAllReduce || p == TeamReduce || p == TeamReduceScatter || p == TeamReduceScatterV
}

// pairwise reports whether a member sends each other one a part of its own, which that one only copies.
func (p Pattern) pairwise() bool { return p == TeamAllToAll || p == TeamScatterV || p == TeamAllToAllV }

func (p Pattern) rooted() bool {
	return p == TeamReduce || p == TeamBroadcast || p == TeamGatherV || p == TeamScatterV
}

// Part is a run of elements in host or device memory.
type Part struct {
	Pointer unsafe.Pointer
	Count   uint64
}

// Exchange is one member's arguments to a Pattern.
type Exchange struct {
	diag.Call
	Pattern Pattern
	kernel.Arithmetic
	Root           int
	Dest, Source   unsafe.Pointer
	Count          uint64 // elements of those, per member where there is a block for each
	Dests, Sources []Part // by member
	// Queued says that the call is made by work that Group.Enqueue runs.
	Queued bool
}

// TakesDests reports whether a member's call has a list in place of Dest.
func (x *Exchange) TakesDests(rank int) bool {
	return x.Pattern == TeamAllGatherV || x.Pattern == TeamAllToAllV || x.Pattern == TeamGatherV && rank == x.Root
}

// TakesSources reports whether a member's call has a list in place of Source.
func (x *Exchange) TakesSources(rank int) bool {
	return x.Pattern == TeamReduceScatterV || x.Pattern == TeamAllToAllV || x.Pattern == TeamScatterV && rank == x.Root
}

// span is a Part in bytes.
type span struct {
	pointer unsafe.Pointer
	n       uint64
}

func (x *Exchange) spanOf(part Part) span { return span{part.Pointer, part.Count * x.Element.Size()} }

func (x *Exchange) block(buffer unsafe.Pointer, member int) span {
	n := x.Count * x.Element.Size()
	return span{buffer, n * uint64(member+1)}.piece(member, n)
}

// piece returns the index-th run of some size, which is empty past the end.
func (s span) piece(index int, size uint64) span {
	skip := uint64(index) * size
	if skip >= s.n {
		return span{}
	}
	return span{unsafe.Add(s.pointer, skip), min(s.n-skip, size)}
}

// share divides a buffer among the members in whole cache lines.
func (x *Exchange) share(buffer unsafe.Pointer, member, size int) span {
	whole := x.block(buffer, 0)
	lines := (whole.n + cacheLine - 1) / cacheLine
	return whole.piece(member, (lines+uint64(size)-1)/uint64(size)*cacheLine)
}

// sent returns what one member of a group has for another.
func (x *Exchange) sent(from, to, size int) span {
	switch {
	case x.TakesSources(from):
		return x.spanOf(x.Sources[to])
	case x.Pattern == TeamAllReduce, x.Pattern == TeamReduce:
		return x.share(x.Source, to, size)
	case x.Pattern == TeamReduceScatter, x.Pattern == TeamAllToAll:
		return x.block(x.Source, to)
	case x.Pattern == TeamScatterV, x.Pattern == TeamBroadcast && from != x.Root, x.Pattern == TeamGatherV && to != x.Root:
		return span{}
	}
	return x.block(x.Source, 0)
}

// received returns where one member puts what another has sent it or, in a reduction, has folded.
func (x *Exchange) received(to, from, size int) span {
	switch {
	case x.TakesDests(to):
		return x.spanOf(x.Dests[from])
	case x.Pattern == TeamAllReduce, x.Pattern == TeamReduce && to == x.Root:
		return x.share(x.Dest, from, size)
	case x.Pattern == TeamAllGather, x.Pattern == TeamAllToAll:
		return x.block(x.Dest, from)
	case x.Pattern == TeamReduceScatter && from == to:
		return x.block(x.Dest, 0)
	case x.Pattern == TeamReduceScatterV && from == to:
		return x.spanOf(Part{x.Dest, x.Sources[to].Count})
	case (x.Pattern == TeamBroadcast || x.Pattern == TeamScatterV) && from == x.Root:
		return x.block(x.Dest, 0)
	}
	return span{}
}

// Input returns the bytes that a member brings to the call.
func (x *Exchange) Input(rank, size int) (n uint64) {
	for member := range size {
		if sent := x.sent(rank, member, size).n; x.Pattern.reduces() || x.Pattern.pairwise() {
			n += sent
		} else {
			n = max(n, sent)
		}
	}
	return n
}

// Owed returns the bytes of one member's input that another's result depends on.
func (x *Exchange) Owed(from, to, size int) uint64 {
	switch {
	case x.Pattern == TeamAllReduce, x.Pattern == TeamReduce && to == x.Root:
		return x.block(x.Source, 0).n
	case x.Pattern == TeamReduce:
		return 0
	}
	return x.sent(from, to, size).n
}

// asCall returns the standard call, whose buffers have no symmetric addresses yet.
func (x *Exchange) asCall() Call {
	c := Call{Call: x.Call, queued: x.Queued}
	if x.Pattern == TeamSync {
		return c
	}
	c.pattern, c.Kind, c.Arithmetic, c.Root = x.Pattern, x.Pattern.kind(), x.Arithmetic, x.Root
	c.Dest.Pointer, c.Source.Pointer = x.Dest, x.Source
	c.Width, c.DestStride, c.SourceStride = x.Element.Size(), 1, 1
	if x.Pattern < TeamAllGatherV {
		c.Count = x.Count
	}
	if x.Pattern == TeamReduceScatterV {
		for _, part := range x.Sources {
			c.Count += part.Count
			c.Arguments[0] = int64(mix(mix(uint64(c.Arguments[0]), part.Count), 1<<63))
		}
	}
	return c
}

// exchangeSignature condenses what exchangeTerms spells out. Where the buffers lie is no part of it.
func (c *Call) exchangeSignature() uint64 {
	sum := mix(1<<63, uint64(c.pattern)|uint64(c.Element)<<8|uint64(c.Reduction)<<16|uint64(c.Root)<<32)
	return mix(mix(sum, c.Count), uint64(c.Arguments[0]))
}

func (c *Call) exchangeTerms() (terms []diag.Term) {
	passed := func(noun string, value any) {
		terms = append(terms, diag.Term{Noun: noun, Verb: "passed", Value: fmt.Sprint(value)})
	}
	if c.pattern.rooted() {
		passed("root", c.Root)
	}
	if c.pattern.reduces() {
		passed("operation", c.Reduction)
	}
	passed("type", c.Element)
	switch {
	case c.pattern < TeamAllGatherV:
		passed("count", c.Count)
	case c.pattern == TeamReduceScatterV:
		passed("count list", fmt.Sprintf("one with the sum %d and the checksum %04x", c.Count, uint16(c.Arguments[0])))
	}
	return terms
}
