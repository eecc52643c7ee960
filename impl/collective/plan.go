package collective

import (
	"cmp"
	"unsafe"

	"goshmem/impl/memory"
)

// RoundState is what a caller needs to take part in a round by itself.
type RoundState struct {
	Counters unsafe.Pointer   // the last round entered, followed by the word that marks a call in progress
	Messages []unsafe.Pointer // by member, a pair
}

// RoundState returns it, if all members read each other's messages. An active set has one after its first call.
func (g *Group) RoundState() (RoundState, bool) {
	state := RoundState{Counters: unsafe.Pointer(g.entered)}
	if !g.Flat() {
		return state, false
	}
	for member, pe := range g.members {
		state.Messages = append(state.Messages, g.router.Mapped(pe, g.pairOf(member, arrivalPair)))
	}
	return state, true
}

// Plan is one member's share of a call that takes a single round of a group with a RoundState. The member posts its source
// with the signature, waits for the others, and makes dest from one part of some members' payloads. Those are the very
// messages of Run, so each member may go either way.
//
// A plan holds for all calls that differ only in their buffers, if those are symmetric host memory and do not overlap.
type Plan struct {
	Signature              uint64
	SourceBytes, DestBytes uint64
	InPlace                bool // dest may also be the same array as source
	FirstInput, Inputs     int  // the members whose parts it takes
	PartOffset, PartBytes  uint64
	Folds                  bool // it combines the parts by the call's arithmetic, and else puts them one behind the other
}

// Plan returns the plan for a call, unless that needs Run. The caller has made the group busy.
func (g *Group) Plan(call *Call) (Plan, bool) {
	g.call = *call
	c, size, rank := &g.call, uint64(len(g.members)), uint64(g.rank)
	c.Source.At.Segment = memory.Heap // or the globals, but no constant
	n := c.bytes()
	if !g.Flat() || c.Count > Capacity || n == 0 || !g.fitsOneRound(n) || g.chooseAlgorithm(n) != inline {
		return Plan{}, false
	}
	g.sign(inline)
	plan := Plan{Signature: g.signature, SourceBytes: n, DestBytes: n, Inputs: len(g.members), PartBytes: n, Folds: c.reduces()}
	switch c.Kind {
	case Broadcast:
		plan.FirstInput, plan.Inputs, plan.InPlace = c.Root, 1, true
		if g.rank != c.Root {
			plan.SourceBytes = 0
		} else if c.SpareRoot {
			plan.Inputs = 0
		}
		return plan, c.Root >= 0 && c.Root < len(g.members)
	case FCollect:
		plan.DestBytes *= size
	case AllToAll:
		plan.SourceBytes, plan.DestBytes, plan.PartOffset = n*size, n*size, n*rank
	case ReduceScatter:
		plan.SourceBytes, plan.PartOffset = n*size, n*rank
	case Reduce:
		plan.InPlace = true
	case InclusiveScan:
		plan.Inputs, plan.InPlace = g.rank+1, true
	case ExclusiveScan:
		plan.Inputs, plan.InPlace = g.rank, true
		return plan, g.rank > 0 // the first member's result comes from no input
	default:
		return Plan{}, false
	}
	return plan, true
}

// ResumeRound waits for the other members on behalf of a caller that has posted its message for a Sync or by a Plan. After
// a success the group is still busy, and the caller reads the messages.
func (g *Group) ResumeRound(call *Call) error {
	g.call = *call
	g.sign(inline)
	err := g.awaitSubgroup()
	if err = cmp.Or(err, g.mismatch); err != nil {
		return g.fail(err)
	}
	return nil
}
