package impl

import (
	"errors"
	"fmt"

	"goshmem/impl/diag"
	"goshmem/impl/profile"
	"goshmem/impl/route"
)

// Context is a stream of operations that is ordered and completed on its own. Its PEs count within its team.
type Context struct {
	pe     *PE
	handle Handle
	team   *Team
	lane   route.Lane
}

// NewContext makes a context on this PE alone. It returns nil when the PE has about a million.
func (t *Team) NewContext() *Context {
	return t.pe.contexts.add(func(handle Handle) *Context {
		return &Context{pe: t.pe, handle: handle, team: t, lane: t.pe.newContextLane()}
	})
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
		return nil, errors.New("the context is SHMEM_CTX_INVALID. Check the result of the call that was to create it")
	}
	return nil, fmt.Errorf("%#x is not a context: it or its team was destroyed, or it was never created. Check the handle", uintptr(handle))
}

// Handle is the context's name in the C interface.
func (c *Context) Handle() Handle { return c.handle }

// Team is the team that the context was made on.
func (c *Context) Team() *Team { return c.team }

// Destroy completes the context's operations and ends it.
func (c *Context) Destroy() error {
	if c.handle == DefaultContext {
		return errors.New("SHMEM_CTX_DEFAULT is predefined. Destroy only contexts that the program created")
	}
	c.destroy()
	return nil
}

func (c *Context) destroy() {
	c.lane.Release()
	c.pe.contexts.remove(c.handle)
}

// target returns the number in the job of one of the team's members.
func (c *Context) target(member int) (int, error) {
	members := c.team.Members()
	if member >= 0 && member < len(members) {
		return members[member], nil
	}
	if c.team == c.pe.world {
		return 0, fmt.Errorf("target PE %d is outside 0..%d. Check how it is computed", member, len(members)-1)
	}
	return 0, fmt.Errorf("target PE %d is outside 0..%d. On this context, PEs count within %s", member, len(members)-1, c.team.group.Name())
}

// Fence orders the puts and atomics so far before later ones to the same PE.
func (c *Context) Fence(call diag.Call) {
	if c.pe.recorder != nil {
		defer c.pe.recorder.Begin(call).End(profile.Completion)
	}
	c.lane.Fence()
}

// Quiet completes the operations so far.
func (c *Context) Quiet(call diag.Call) { c.quiet(call, nil) }

func (c *Context) quiet(call diag.Call, pes []int) {
	if c.pe.recorder != nil {
		defer c.pe.recorder.Begin(call).EndQuiet()
	}
	c.lane.Quiet(pes)
}

// QuietPEs completes the operations so far with some members.
func (c *Context) QuietPEs(call diag.Call, members []int32) (err error) {
	pes := make([]int, len(members))
	for i, member := range members {
		if pes[i], err = c.target(int(member)); err != nil {
			return err
		}
	}
	c.quiet(call, pes)
	return nil
}
