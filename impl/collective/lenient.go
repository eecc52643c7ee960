package collective

import (
	"fmt"
	"time"
	"unsafe"

	"goshmem/impl/collective/kernel"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// A mismatch is only a diag.Refusal if all members have made lenient calls of one kind. Calls of different kinds mean that
// a member has left one out, so its later calls would meet the wrong ones too.

// withdrawalPatience is how long a mistake may go untold. The other members may be waiting for this one elsewhere.
const withdrawalPatience = 3 * time.Second

// Withdraw stands in for a lenient call in which this member has found a mistake. The others' calls fail with it.
func (g *Group) Withdraw(call *Call, mistake error) error {
	if err := g.begin(call); err != nil {
		return err
	}
	caller := call.Call // the closure would move every caller's Call to the heap
	overdue := time.AfterFunc(withdrawalPatience, func() {
		g.Explain(caller, fmt.Errorf("%w. The call waits for the other PEs, which have not made theirs", mistake))
	})
	defer overdue.Stop()
	return g.end(g.withdraw(mistake))
}

// allLenientInOneKind is a whole round, which every member of a mismatch enters.
func (g *Group) allLenientInOneKind() (bool, error) {
	type vote struct{ lenient, kind, negatedKind int64 }
	mine := vote{kind: int64(g.call.Kind), negatedKind: -int64(g.call.Kind)}
	if g.call.Lenient {
		mine.lenient = 1
	}
	*(*vote)(unsafe.Pointer(g.enter())) = mine
	result, err := g.reduce(kernel.Arithmetic{Element: memory.Int64, Reduction: memory.Min}, uint64(unsafe.Sizeof(mine)))
	if err != nil {
		return false, err
	}
	least := (*vote)(result)
	return least.lenient == 1 && least.kind == -least.negatedKind, nil
}

// refuse has the first member explain a mismatch, and returns the call's error.
func (g *Group) refuse(mismatch error) error {
	refusal := &diag.Refusal{Cause: mismatch, Reporter: g.members[0]}
	if g.rank == 0 {
		g.Explain(g.call.Call, refusal)
	}
	return refusal
}
