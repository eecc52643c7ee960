package collective

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"goshmem/impl/collective/kernel"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

func (g *Group) begin(call *Call) error {
	if g.busy.Swap(1) != 0 {
		return fmt.Errorf("another thread is in a collective call on %s. Let one thread call at a time, or give each a team of its own", g.name)
	}
	g.call = *call
	return nil
}

func (g *Group) choose(direct bool) {
	g.call.direct = direct
	g.signature = g.call.sign()
}

// Run performs a call that moves data, or none.
func (g *Group) Run(call *Call) error {
	if err := g.begin(call); err != nil {
		return err
	}
	defer storeRelease(g.busy, 0)
	c := &g.call
	if c.Kind == Collect {
		return g.collect()
	}
	g.choose(g.goesDirect(c.bytes()))
	switch {
	case c.Kind == AllToAllV:
		return g.allToAllV()
	case c.bytes() == 0:
		g.sync()
	case c.Kind == AllToAll && c.direct:
		g.allToAllDirect()
	case c.Kind == AllToAll:
		g.allToAllInline()
	case c.Kind == FCollect:
		g.concatenate(c.bytes(), func(member int) (offset, n uint64) { return uint64(member) * c.bytes(), c.bytes() })
	case c.Kind == Broadcast && c.direct:
		g.broadcastDirect()
	case c.Kind == Broadcast:
		g.broadcastInline()
	case g.goesWide():
		g.reduceWide()
	case c.direct:
		g.reduceDirect()
	default:
		g.reduceInline()
	}
	return nil
}

// goesDirect picks the algorithm for blocks of n bytes, from facts that are the same on all members. Inline saves
// a meeting and costs a copy, so it wins while one meeting is enough.
func (g *Group) goesDirect(n uint64) bool {
	c, size := &g.call, uint64(len(g.members))
	if n == 0 {
		return false
	}
	if c.Kind == AllToAll && (c.DestStride != 1 || c.SourceStride != 1 || size*c.Width > Capacity) {
		return true
	}
	if g.settings.Algorithm == "inline" || (c.reduces() && c.Source.At.Segment == memory.Control) {
		return false
	}
	if c.Kind == AllToAll || c.Kind == ReduceScatter {
		n *= size
	}
	if !g.flat() && c.Kind != Broadcast && !g.foldsOnTheWay() {
		n *= size
	}
	return n > Capacity || g.settings.Algorithm == "direct"
}

// ResumeSync waits in a Sync that the caller has entered by itself, through Flags.
func (g *Group) ResumeSync(call diag.Call) {
	g.call, g.signature = Call{Call: call}, SyncSignature
	g.awaitCell()
}

// Least is one of the library's own meetings. It returns the least of the members' values.
func (g *Group) Least(call *Call, value int64) (int64, error) {
	if err := g.begin(call); err != nil {
		return 0, err
	}
	defer storeRelease(g.busy, 0)
	g.choose(false)
	*(*int64)(unsafe.Pointer(g.next())) = value
	return *(*int64)(g.meet(kernel.Arithmetic{Element: memory.Int64, Reduction: memory.Min}, 8)), nil
}

// Exchange is one of the library's own meetings. It returns each member's values, of which all bring equally many.
// They hold no pointers.
func Exchange[T any](g *Group, call *Call, mine []T) ([][]T, error) {
	if err := g.begin(call); err != nil {
		return nil, err
	}
	defer storeRelease(g.busy, 0)
	g.choose(false)
	all := make([][]T, len(g.members))
	n := uint64(len(mine)) * uint64(unsafe.Sizeof(mine[0]))
	copy(g.contribution(n), memory.Bytes(unsafe.Pointer(&mine[0]), n))
	for member, p := range g.gather(n) {
		all[member] = append(all[member], unsafe.Slice((*T)(p), len(mine))...)
	}
	return all, nil
}

func (g *Group) collect() error {
	c := &g.call
	g.choose(false)
	ends := make([]uint64, len(g.members)+1)
	var longest uint64
	binary.LittleEndian.PutUint64(g.contribution(8), c.bytes())
	for member, p := range g.gather(8) {
		ends[member+1], longest = ends[member]+*(*uint64)(p), max(longest, *(*uint64)(p))
	}
	if longest == 0 {
		return nil
	}
	var err error
	if c.Dest.At, err = g.router.Resolve("dest", c.Dest.Pointer, ends[len(g.members)]); err != nil {
		return err
	}
	g.choose(g.goesDirect(longest))
	g.concatenate(longest, func(member int) (offset, n uint64) { return ends[member], ends[member+1] - ends[member] })
	return nil
}

// concatenate puts each member's source into its place in every dest.
func (g *Group) concatenate(longest uint64, place func(member int) (offset, n uint64)) {
	c := &g.call
	// A source within dest moves to its own place first, where no other member's data lands on it.
	last, n := place(len(g.members) - 1)
	if shift := uint64(uintptr(c.Source.Pointer) - uintptr(c.Dest.Pointer)); shift < last+n || -shift < c.bytes() {
		own, _ := place(g.rank)
		g.store(own, c.Source.Pointer, c.bytes())
		c.Source = c.Dest.add(own)
	}
	if c.direct {
		g.spread(longest, func(member int) portion {
			offset, n := place(member)
			return portion{dest: offset, n: n}
		})
	} else {
		g.concatenateInline(longest, place)
	}
}
