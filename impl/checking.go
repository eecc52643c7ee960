package impl

import (
	"unsafe"

	"goshmem/impl/check"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/message"
	"goshmem/impl/route"
	"goshmem/impl/symaddr"
	"goshmem/impl/symheap"
)

// checked is the checking mode: it holds every argument to its object, and has a scheduler delay the transfers.
type checked struct {
	Operations
	pe        *PE
	scheduler *check.Scheduler
}

// addChecking comes before the PE has a context or a heap.
func addChecking(pe *PE) {
	failed := func(err error) { pe.options.Process.Failed(pe.threads.Calling(), err) }
	c := &checked{Operations: pe.Operations, pe: pe, scheduler: check.NewScheduler(pe.router, pe.options.Settings.CheckSeed, failed)}
	pe.Operations = c
	pe.Addresses.Bounds = c.verify
	pe.strategy.newContext = func() route.Context { return c.scheduler.NewContext(pe.router.NewContext()) }
	pe.strategy.newAllocator = func(start, limit, spare uint64) symheap.Allocator { return check.NewHeap(start, limit, spare) }
}

// verify explains why an argument that covers n bytes does not lie within one symmetric object.
func (c *checked) verify(argument string, at memory.Address, n uint64) error {
	if at.Segment == memory.Globals {
		return check.VerifyGlobal(symaddr.Variables(), argument, uint64(uintptr(c.pe.router.Local(at))), n)
	}
	return c.pe.Heap.Inspect(at.Segment, func(allocator symheap.Allocator) error { return allocator.(*check.Heap).Verify(argument, at, n) })
}

// verifyLocal is verify for the local buffer of a transfer, which need not be symmetric.
func (c *checked) verifyLocal(context *Context, t *Transfer) error {
	var p plan
	if err := p.check(context, t); err != nil {
		return err
	}
	at, symmetric := c.pe.Addresses.Locate(p.local)
	if !symmetric {
		return nil
	}
	_, local := t.buffers()
	span, _ := p.shape.Span(p.shape.LocalPitch)
	return c.verify(local.name, at, span)
}

// calledFrom returns a context that tells the scheduler where in the program its operations come from.
func calledFrom(call diag.Call, context *Context) *Context {
	marked := *context
	marked.route = context.route.(check.Context).From(call.Caller)
	return &marked
}

func (c *checked) Transfer(call diag.Call, context *Context, t Transfer) error {
	if err := c.verifyLocal(context, &t); err != nil {
		return err
	}
	return c.Operations.Transfer(call, calledFrom(call, context), t)
}

func (c *checked) TransferOnStream(call diag.Call, stream device.Stream, t Transfer) (bool, error) {
	if err := c.verifyLocal(c.pe.defaultContext, &t); err != nil {
		return false, err
	}
	return c.Operations.TransferOnStream(call, stream, t)
}

// verifyMessage is verify for the buffer of a message, which need not be symmetric.
func (c *checked) verifyMessage(team *Team, o *message.Operation) error {
	size, err := team.messages.Check(o)
	if at, symmetric := c.pe.Addresses.Locate(o.Buffer); err == nil && symmetric && size > 0 {
		return c.verify(o.BufferName(), at, size)
	}
	return err
}

func (c *checked) Message(call diag.Call, team *Team, o message.Operation) (Status, error) {
	if err := c.verifyMessage(team, &o); err != nil {
		return Status{}, err
	}
	return c.Operations.Message(call, team, o)
}

func (c *checked) StartMessage(call diag.Call, team *Team, o message.Operation, after device.Stream) (Request, error) {
	if err := c.verifyMessage(team, &o); err != nil {
		return nil, err
	}
	return c.Operations.StartMessage(call, team, o, after)
}

func (c *checked) Atomic(call diag.Call, context *Context, a Atomic) error {
	return c.Operations.Atomic(call, calledFrom(call, context), a)
}

func (c *checked) Pointer(team *Team, p unsafe.Pointer, member int) unsafe.Pointer {
	mapped := c.Operations.Pointer(team, p, member)
	if _, symmetric := c.pe.Addresses.Locate(p); symmetric && mapped != nil {
		c.scheduler.Expose(team.Members()[member])
	}
	return mapped
}
