package impl

import (
	"sync/atomic"

	"goshmem/impl/diag"
	"goshmem/impl/route"
	"goshmem/impl/transport"
)

// Context is a stream of operations that is ordered and completed on its own. Its PEs count within its team.
type Context struct {
	handle Handle
	team   *Team
	route  route.Context
}

// NewContext makes a context on this PE alone. The error is a diag.Refusal.
func (t *Team) NewContext() (*Context, error) {
	context := t.pe.contexts.add(func(handle Handle) *Context {
		return &Context{handle: handle, team: t, route: t.pe.strategy.newContext()}
	})
	if context == nil {
		cause := diag.System.Errorf("this PE has about a million contexts, which is the limit. Destroy those that are done")
		return nil, &diag.Refusal{Cause: cause, Reporter: diag.NoPE}
	}
	t.pe.options.Listener.ContextAdded(context)
	return context, nil
}

// AllContexts yields the team's contexts on this PE.
func (t *Team) AllContexts(yield func(*Context) bool) {
	for context := range t.pe.contexts.all {
		if context.team == t && !yield(context) {
			return
		}
	}
}

// Context returns the context of a handle.
func (pe *PE) Context(handle Handle) (*Context, error) {
	if context := pe.contexts.find(handle); context != nil {
		return context, nil
	}
	if handle == 0 {
		return nil, diag.Argument.Errorf("the context is SHMEM_CTX_INVALID. Check the result of the call that was to create it")
	}
	if pe.contexts.predates(handle) {
		return nil, diag.Argument.Errorf("%#x is a context of the world before shmemx_regroup, which keeps only SHMEM_CTX_DEFAULT. Create it anew", uintptr(handle))
	}
	return nil, diag.Argument.Errorf("%#x is not a context: it or its team was destroyed, or it was never created. Check the handle", uintptr(handle))
}

// Handle is the context's name in the C interface.
func (c *Context) Handle() Handle { return c.handle }

// Team is the team that the context was made on.
func (c *Context) Team() *Team { return c.team }

// Outstanding is route.Outstanding for the context.
func (c *Context) Outstanding() *atomic.Uint64 { return route.Outstanding(c.route) }

// Batch is route.Batch for the context.
func (c *Context) Batch() *transport.Batch { return route.Batch(c.route) }

// Destroy completes the context's operations and ends it. If they cannot be completed, the context stays.
func (c *Context) Destroy() error {
	if c.handle == DefaultContext {
		return diag.Argument.Errorf("SHMEM_CTX_DEFAULT is predefined. Destroy only contexts that the program created")
	}
	if err := c.route.Quiet(nil); err != nil {
		return err
	}
	return c.remove()
}

func (c *Context) remove() error {
	pe := c.team.pe
	pe.options.Listener.ContextRemoved(c)
	pe.contexts.remove(c.handle)
	return c.route.Release()
}

// target returns the number in the job of one of the team's members, unless that has died.
func (c *Context) target(member int) (int, error) {
	members := c.team.Members()
	if member >= 0 && member < len(members) {
		return members[member], c.team.pe.members.Absent(members[member])
	}
	if c.team.handle == WorldTeam {
		return 0, diag.Argument.Errorf("target PE %d is outside 0..%d. Check how it is computed", member, len(members)-1)
	}
	return 0, diag.Argument.Errorf("target PE %d is outside 0..%d. On this context, PEs count within %s", member, len(members)-1, c.team.group.Name())
}

func (core) Fence(_ diag.Call, context *Context) error { return context.route.Fence() }

func (core) Quiet(_ diag.Call, context *Context, members []int32) (err error) {
	if members == nil {
		return context.route.Quiet(nil)
	}
	pes := make([]int, len(members))
	for i, member := range members {
		if pes[i], err = context.target(int(member)); err != nil {
			return err
		}
	}
	return context.route.Quiet(pes)
}
