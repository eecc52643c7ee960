package collective

import (
	"fmt"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/symaddr"
)

// CheckExchange refuses a call whose arguments are wrong in themselves.
func (g *Group) CheckExchange(x *Exchange) error {
	if x.Pattern == TeamSync {
		return nil
	}
	size := len(g.members)
	if x.Root < 0 || x.Root >= size {
		return diag.Argument.Errorf("the root %d is outside 0..%d. It counts within %s", x.Root, size-1, g.name)
	}
	if x.Pattern.reduces() {
		if err := x.Check(); err != nil {
			return err
		}
	}
	if _, ok := memory.Multiply(x.Count, x.Element.Size(), uint64(size)); !ok {
		return symaddr.TooMany(x.Count, x.Element.Size())
	}
	if err := g.checkParts("dests", x, x.Dests); err != nil {
		return err
	}
	if err := g.checkParts("sources", x, x.Sources); err != nil {
		return err
	}
	dest, source := x.dest(g.rank, size), x.source(g.rank, size)
	if err := g.checkSpan("dest", dest); err != nil {
		return err
	}
	if err := g.checkSpan("source", source); err != nil {
		return err
	}
	return g.checkExchangeOverlap(x, dest, source)
}

// dest returns all that a member uses of Dest.
func (x *Exchange) dest(rank, size int) span {
	whole := x.block(x.Dest, 0)
	switch {
	case x.TakesDests(rank), (x.Pattern == TeamReduce || x.Pattern == TeamGatherV) && rank != x.Root:
		return span{}
	case x.Pattern == TeamReduceScatterV:
		return x.received(rank, rank, size)
	case x.Pattern == TeamAllGather, x.Pattern == TeamAllToAll:
		whole.n *= uint64(size)
	}
	return whole
}

// source returns all that a member uses of Source.
func (x *Exchange) source(rank, size int) span {
	whole := x.block(x.Source, 0)
	switch {
	case x.TakesSources(rank), x.Pattern == TeamScatterV:
		return span{}
	case x.Pattern == TeamReduceScatter, x.Pattern == TeamAllToAll:
		whole.n *= uint64(size)
	}
	return whole
}

func (g *Group) checkParts(list string, x *Exchange, parts []Part) error {
	for member, part := range parts {
		var err error
		if _, ok := memory.Multiply(part.Count, x.Element.Size(), uint64(len(parts))); ok {
			err = g.checkSpan("the buffer", x.spanOf(part))
		} else {
			err = symaddr.TooMany(part.Count, x.Element.Size())
		}
		if err != nil {
			return fmt.Errorf("%s, entry %d: %w", list, member, err)
		}
	}
	return nil
}

// checkSpan holds a buffer that starts in a symmetric heap to its bounds. Those of any other are unknown.
func (g *Group) checkSpan(argument string, s span) error {
	if s.n > 0 && s.pointer == nil {
		return diag.Argument.Errorf("%s is NULL, but is to hold %d bytes. Check that its allocation succeeded", argument, s.n)
	}
	if at := g.symmetricAddress(s); at.Segment == memory.Control {
		return nil
	}
	_, err := g.addresses.Resolve(argument, s.pointer, s.n)
	return err
}

// symmetricAddress returns one in the control segment for a buffer that other members cannot name.
func (g *Group) symmetricAddress(s span) memory.Address {
	at, room := g.router.Locate(s.pointer)
	if room == 0 || s.n == 0 || at.Segment == memory.Globals && (g.addresses.OtherPrograms != nil || room < s.n) {
		return memory.Address{}
	}
	return at
}

func (s span) start() uintptr { return uintptr(s.pointer) }

func (s span) overlaps(other span) bool {
	shift := uint64(s.start() - other.start())
	return s.n > 0 && other.n > 0 && (shift < other.n || -shift < s.n)
}

// hull returns the least span that holds a buffer and some parts.
func (x *Exchange) hull(whole span, parts []Part) span {
	for _, part := range parts {
		s := x.spanOf(part)
		switch {
		case s.n == 0:
		case whole.n == 0:
			whole = s
		default:
			end := max(whole.start()+uintptr(whole.n), s.start()+uintptr(s.n))
			if s.start() < whole.start() {
				whole.pointer = s.pointer
			}
			whole.n = uint64(end - whole.start())
		}
	}
	return whole
}

// checkExchangeOverlap lets a part be received over one that is sent only if both start at the same place. Each piece
// has then been staged before it is overwritten. A gather first moves its source to its own part, so any overlap will do.
func (g *Group) checkExchangeOverlap(x *Exchange, dest, source span) error {
	inPlace := x.Pattern < TeamAllGatherV && x.Dest == x.Source
	if inPlace || !x.Pattern.reduces() && !x.Pattern.pairwise() || !x.hull(dest, x.Dests).overlaps(x.hull(source, x.Sources)) {
		return nil
	}
	if x.Pattern == TeamAllReduce || x.Pattern == TeamReduce {
		return overlapError("dest and source", dest.pointer, source.pointer)
	}
	size := len(g.members)
	for from := range size {
		received := x.received(g.rank, from, size)
		for to := 0; to < size && received.n > 0; to++ {
			if sent := x.sent(g.rank, to, size); received.overlaps(sent) && received.pointer != sent.pointer {
				return overlapError(fmt.Sprintf("the part received from member %d and that for member %d", from, to), received.pointer, sent.pointer)
			}
		}
	}
	return nil
}

func overlapError(which string, dest, source unsafe.Pointer) error {
	return diag.Argument.Errorf("%s overlap, %d bytes apart. They must start at the same address, or be separate", which,
		int64(uintptr(dest)-uintptr(source)))
}
