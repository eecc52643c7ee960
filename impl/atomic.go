package impl

import (
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Atomic describes an operation on a member's word.
type Atomic struct {
	memory.Atomic
	Word       unsafe.Pointer
	Fetched    unsafe.Pointer // where the old value goes, or nil
	PE         int
	Completion route.Completion
}

func (o core) Atomic(call diag.Call, c *Context, a Atomic) error {
	pe, err := c.target(a.PE)
	if err != nil {
		return err
	}
	if a.Completion == route.Nonblocking && a.Fetched == nil {
		return diag.Argument.Errorf("fetch is NULL. Pass the address of a variable")
	}
	addresses, monitor, width := o.pe.Addresses, o.pe.monitor, uint64(a.Width)
	if a.Op == memory.Fetch && addresses.IsConstant(a.Word, width) {
		if err := addresses.RequireSameProgram("the target", a.Word, pe); err != nil {
			return err
		}
		return o.pe.router.Copy(a.Fetched, a.Word, width)
	}
	at, err := addresses.ResolveWords("the target", a.Word, 1, width, pe)
	if err != nil {
		return err
	}
	// While the monitor samples, it has to see the old value, so a nonblocking fetch completes at once too.
	fetchesNow := a.Fetched != nil && (a.Completion == route.Blocking || monitor.Sampling() && !o.pe.router.OnDevice(a.Fetched))
	if !fetchesNow {
		return c.route.Post(pe, at, a.Atomic, a.Fetched)
	}
	old, err := c.route.Fetch(pe, at, a.Atomic)
	if err != nil {
		return err
	}
	a.StoreResult(a.Fetched, old)
	if monitor.Sampling() {
		monitor.Fetched(call, pe, at, old)
	}
	return nil
}
