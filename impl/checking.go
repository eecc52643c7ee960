package impl

import (
	"unsafe"

	"goshmem/impl/check"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// startChecking turns the checking mode on, if the settings ask for it.
func (pe *PE) startChecking() {
	if settings := &pe.options.Settings; settings.Check {
		pe.courier = check.NewCourier(pe.router, settings.CheckSeed)
		pe.router.Bounds = pe.verify
	}
}

func (pe *PE) newArena(start, limit, spare uint64) *arena {
	if pe.courier != nil {
		return &arena{allocator: check.NewHeap(start, limit, spare), touched: start}
	}
	return &arena{allocator: heap.NewAllocator(start, limit), touched: start}
}

// resynchronise follows an allocation that failed, and that some PEs may not have tried.
func (pe *PE) resynchronise(id memory.Segment) {
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	if checked, ok := pe.arenas[id].allocator.(*check.Heap); ok {
		checked.Reclaim()
	}
}

func (pe *PE) newContextLane() route.Lane {
	if pe.courier != nil {
		return pe.courier.NewLane(pe.router.NewLane())
	}
	return pe.router.NewLane()
}

// laneFor returns the lane for one call's operation.
func (c *Context) laneFor(call diag.Call) route.Lane {
	if c.pe.courier != nil {
		return c.lane.(check.Lane).From(call.Caller)
	}
	return c.lane
}

// verify explains why an argument that covers n bytes does not lie within one symmetric object.
func (pe *PE) verify(argument string, at memory.Address, n uint64) error {
	if at.Segment == memory.Globals {
		return check.VerifyGlobal(pe.variables(), argument, uint64(uintptr(pe.router.Local(at))), n)
	}
	pe.arenasMu.Lock()
	defer pe.arenasMu.Unlock()
	return pe.arenas[at.Segment].allocator.(*check.Heap).Verify(argument, at, n)
}

// verifyLocal is verify for the local buffer of a transfer, which need not be symmetric.
func (pe *PE) verifyLocal(argument string, p unsafe.Pointer, shape memory.Shape) error {
	at, symmetric := pe.Locate(p)
	if !symmetric {
		return nil
	}
	span, _ := shape.Span(shape.LocalPitch)
	return pe.verify(argument, at, span)
}
