package impl

import (
	"context"

	"goshmem/impl/collective"
	"goshmem/impl/device"
	"goshmem/impl/wait"
)

func (core) Exchange(group *collective.Group, x collective.Exchange) error { return group.Exchange(&x) }

// Exchange performs a collective operation on any buffers, after the team's nonblocking ones.
func (t *Team) Exchange(x *collective.Exchange) error {
	if err := t.group.CheckExchange(x); err != nil {
		return err
	}
	return t.pe.Exchange(t.group, *x)
}

// StartExchange is the nonblocking Exchange. The operation starts when a stream, which may be NoStream, has finished its
// earlier tasks.
func (t *Team) StartExchange(x collective.Exchange, after device.Stream) (Request, error) {
	if err := t.group.CheckExchange(&x); err != nil {
		return nil, err
	}
	reached := func() (bool, error) { return true, nil }
	if after != NoStream {
		var err error
		if reached, err = t.pe.Accelerator.Reached(after); err != nil {
			return nil, err
		}
	}
	x.Queued = true
	return t.enqueue(x.Call, func(ctx context.Context) error {
		err := wait.Poll(ctx, reached)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return t.group.RevokeQueued(x.Call, err)
		}
		return t.pe.Exchange(t.group, x)
	}), nil
}
