package collective

import (
	"slices"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// An Exchange that is small takes the inline algorithms, which read and write only local buffers. Any other starts with a
// round in which the members make their offers. If those name the same symmetric buffers, a direct algorithm follows.
//
// Otherwise the data passes through each member's window, in steps of one round. A member writes a step's pieces into
// the cells of one bank while the others read the step before from another, so copying in, folding and copying out
// overlap, and a piece is still in the cache when it is read.

// The banks of a window. Other members use the first two in turn, and the third takes what this PE fetches.
const (
	inputBank   = 2
	windowBanks = 3
)

// The sizes of a bank.
const (
	mappedBank = 256 << 10
	remoteBank = 2 << 20 // where a round takes a crossing of the network, or a switch between processes
)

// largestElement is the size of which every element's is a divisor.
const largestElement = 16

// offer is what a member tells the others in an exchange's first round.
type offer struct {
	dest, source memory.Address // in the control segment unless symmetric
	longest      uint64         // of the parts that it sends
	window       uint16         // its first unit, or unknownSlot
}

func (o *offer) staged() bool { return o.source.Segment == memory.Control && o.longest > 0 }

// staging is the state of one such exchange.
type staging struct {
	*Group
	pattern         Pattern
	sends, receives []span // by member
	mine            offer
	offers          []offer
	descriptors     []descriptor // of the parts that the members have for this PE
	inSlots         bool         // some member has no window, so all use the spare room of their slots
	bankSize        uint64
	cellSize        uint64
	stepping        bool // the offers are known
	onDevice        bool // some local buffer is
	transferring    bool // nonblocking transfers are under way
	arrivals        []arrival
}

// Exchange performs a call that CheckExchange has accepted.
func (g *Group) Exchange(x *Exchange) error {
	call := x.asCall()
	if err := g.begin(&call); err != nil {
		return err
	}
	call.begun = true
	if g.isSmall() {
		if x.Pattern == TeamReduce && g.rank != x.Root {
			g.unwanted = slices.Grow(g.unwanted[:0], int(call.bytes()))[:call.bytes()]
			call.Dest.Pointer = memory.Pointer(g.unwanted)
		}
		return g.Run(&call)
	}
	if g.router.Network() == nil {
		return g.exchangeLarge(x, &call)
	}
	// A member that is stopped midway leaves this one waiting for a transfer, and not for a round.
	return g.router.Waiter.Bounded(g.bound, func() error { return g.exchangeLarge(x, &call) })
}

func (g *Group) exchangeLarge(x *Exchange, call *Call) error {
	g.sign(inline)
	s := g.newStaging(x)
	symmetric, err := s.run(x)
	// After a failure among the steps, the network may still write the window, and a member may complete its call from it.
	if err == nil || err == g.mismatch || !s.stepping { //nolint:errorlint // a round returns that very value
		g.giveBack(&g.windows, s.mine.window)
	}
	if !symmetric {
		return g.end(err)
	}
	call.algorithm, call.Dest.At, call.Source.At = direct, s.mine.dest, s.mine.source
	if x.Pattern == TeamAllGather {
		call.Source.Pointer = s.sends[g.rank].pointer
	}
	return g.Run(call)
}

func (g *Group) isSmall() bool {
	c := &g.call
	if c.pattern >= TeamAllGatherV {
		return false
	}
	return c.bytes() == 0 || g.suitsWide() || g.fitsOneRound(c.bytes()) && g.settings.Algorithm != "direct"
}

func (g *Group) newStaging(x *Exchange) *staging {
	size := len(g.members)
	if g.staging == nil {
		g.staging = &staging{Group: g, sends: make([]span, size), receives: make([]span, size), offers: make([]offer, size)}
	}
	s := g.staging
	s.pattern, s.mine, s.stepping = x.Pattern, offer{window: g.take(&g.windows)}, false
	for member := range size {
		s.sends[member], s.receives[member] = x.sent(g.rank, member, size), x.received(g.rank, member, size)
		s.mine.longest = max(s.mine.longest, s.sends[member].n)
	}
	onDevice := func(part span) bool { return part.n > 0 && g.router.OnDevice(part.pointer) }
	s.onDevice = g.router.HasAccelerator() && (slices.ContainsFunc(s.sends, onDevice) || slices.ContainsFunc(s.receives, onDevice))
	s.sizeCells(s.mine.window == unknownSlot)
	return s
}

// run moves the data, unless it reports that the buffers suit a direct algorithm.
func (s *staging) run(x *Exchange) (symmetric bool, err error) {
	if s.pattern.reduces() {
		s.prepareReduction(x)
	} else if err := s.prepareCopies(x); err != nil {
		return false, err
	}
	// The first step is staged in the hope that the offers will confirm it, which saves a round. Where members write
	// results into it, they wait for that round: a member that gives up during the offers takes its window back.
	aggregates := s.suitsAggregators()
	if !aggregates && !s.sharesResults() {
		if err := s.stage(0); err != nil {
			return false, err
		}
	}
	if err := s.exchangeOffers(); err != nil {
		return false, err
	}
	if s.allSymmetric() {
		return true, nil
	}
	s.stepping = true
	s.sizeCells(slices.ContainsFunc(s.offers, func(o offer) bool { return o.window == unknownSlot }))
	if aggregates && !s.inSlots {
		return false, s.throughAggregators(x)
	}
	someUnstaged := slices.ContainsFunc(s.offers, func(o offer) bool { return o.source.Segment != memory.Control })
	if s.pattern.reduces() {
		s.mine.source = memory.Address{}
	}
	if s.inSlots || s.sharesResults() || s.pattern.reduces() && someUnstaged {
		if err := s.endStep(-1); err != nil {
			return false, err
		}
	}
	if s.pattern.reduces() {
		return false, s.reductionSteps()
	}
	return false, s.copySteps()
}

// sizeCells divides the banks. A member that sends all the same part needs one cell, unless it must fetch everybody's.
func (s *staging) sizeCells(inSlots bool) {
	s.inSlots, s.bankSize = inSlots, s.layout.windowSize()/windowBanks
	switch {
	case inSlots:
		s.bankSize = (s.layout.slotSize - s.layout.spareAt) / windowBanks
	case len(s.onHost) == 1 && !s.router.Waiter.Oversubscribed:
		s.bankSize = min(s.bankSize, max(mappedBank, cacheLine*uint64(len(s.members))))
	}
	s.bankSize = wholeLinesOrElements(s.bankSize, cacheLine*uint64(len(s.members)))
	s.cellSize = wholeLinesOrElements(s.bankSize/uint64(len(s.members)), cacheLine)
	if s.pattern == TeamBroadcast {
		s.cellSize = s.bankSize
	}
}

// wholeLinesOrElements rounds a size down: to cache lines if it is ample.
func wholeLinesOrElements(size, ample uint64) uint64 {
	if size >= ample {
		return size &^ (cacheLine - 1)
	}
	return size &^ (largestElement - 1)
}

func (s *staging) exchangeOffers() error {
	const size = uint64(unsafe.Sizeof(offer{}))
	copy(s.contribution(size), memory.Bytes(unsafe.Pointer(&s.mine), size))
	all, err := s.gather(size)
	if err != nil {
		return err
	}
	for member, made := range all {
		copy(memory.Bytes(unsafe.Pointer(&s.offers[member]), size), memory.Bytes(made, size))
	}
	return nil
}

// allSymmetric reports whether the members have passed what the standard routine would take.
func (s *staging) allSymmetric() bool {
	first := s.offers[0]
	return !slices.ContainsFunc(s.offers, func(o offer) bool {
		sameDest := o.dest == first.dest || s.pattern == TeamReduceScatter
		return o.dest.Segment == memory.Control || !sameDest || s.pattern.reduces() && o.source != first.source
	})
}

func (s *staging) steps() int {
	var longest uint64
	for _, o := range s.offers {
		longest = max(longest, o.longest)
	}
	return int((longest + s.cellSize - 1) / s.cellSize)
}

// windowOf returns where a member's window starts.
func (s *staging) windowOf(member int) memory.Address {
	switch {
	case s.inSlots:
		return s.slotOf(member).Add(s.layout.spareAt)
	case member == s.rank:
		return memory.Address{Offset: s.layout.unitAt(uint64(s.mine.window))}
	}
	return memory.Address{Offset: s.layout.unitAt(uint64(s.offers[member].window))}
}

func (s *staging) cellOf(member, bank, cell int) memory.Address {
	return s.windowOf(member).Add(uint64(bank)*s.bankSize + uint64(cell)*s.cellSize)
}

func (s *staging) ownCell(bank, cell int) unsafe.Pointer {
	return s.router.Local(s.cellOf(s.rank, bank, cell))
}

// stage writes the pieces that the others read in a step.
func (s *staging) stage(step int) error {
	if !s.mine.staged() || len(s.members) == 1 {
		return nil
	}
	if !s.pattern.reduces() && !s.pattern.pairwise() {
		return s.stagePiece(step, 0, s.sends[s.call.Root])
	}
	for member, part := range s.sends {
		if member == s.rank {
			continue
		}
		if err := s.stagePiece(step, member, part); err != nil {
			return err
		}
	}
	return nil
}

func (s *staging) stagePiece(step, cell int, part span) error {
	piece := part.piece(step, s.cellSize)
	return s.copy(s.ownCell(step%2, cell), piece.pointer, piece.n)
}

// endStep stages the next step, and waits for the others to have done so and to have read this one.
func (s *staging) endStep(step int) error {
	if err := s.stage(step + 1); err != nil {
		return err
	}
	return s.sync()
}

// copy spares host buffers the questions that the router would ask an accelerator for each piece.
func (s *staging) copy(to, from unsafe.Pointer, n uint64) error {
	if s.onDevice {
		return s.router.Copy(to, from, n)
	}
	if to != from {
		copy(memory.Bytes(to, n), memory.Bytes(from, n))
	}
	return nil
}

// fetch returns where n bytes of a member's memory can be read after awaitTransfers. If they are not mapped, that is a
// cell of this PE's window. The network never writes the program's buffers, which it may free after a failure.
func (s *staging) fetch(member int, at memory.Address, n uint64, cell int) (unsafe.Pointer, error) {
	if mapped := s.router.Mapped(s.members[member], at); mapped != nil {
		return mapped, nil
	}
	into := s.ownCell(inputBank, cell)
	s.transferring = true
	return into, s.context.Get(s.members[member], at, into, memory.Contiguous(n), route.Nonblocking)
}

func (s *staging) awaitTransfers() error {
	if !s.transferring {
		return nil
	}
	s.transferring = false
	return s.context.Quiet(nil)
}
