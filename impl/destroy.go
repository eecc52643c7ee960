package impl

import (
	"cmp"
	"context"
	"sync"

	"goshmem/impl/diag"
	"goshmem/impl/wait"
)

// mostActiveDestroys bounds the threads that a PE's nonblocking destroys take.
const mostActiveDestroys = 2

// destroys serves a PE's nonblocking destroys. One has a thread only while it has something to do.
type destroys struct {
	parking wait.Parking
	once    sync.Once
	active  chan struct{} // an entry for each that has a thread
}

func (d *destroys) activate() {
	d.once.Do(func() { d.active = make(chan struct{}, mostActiveDestroys) })
	d.active <- struct{}{}
}

func (d *destroys) deactivate() { <-d.active }

// StartDestroy ends the team on this PE at once. The request ends when the other members have come too, however late.
func (t *Team) StartDestroy(call diag.Call) (Request, error) {
	if err := t.prepareDestroy(call); err != nil {
		return nil, err
	}
	t.group.SetTimeout(NoLimit)
	t.messages.Leave()
	forgotten := t.forget()
	return t.enqueueWithoutThread(call, func(ctx context.Context) error {
		if t.group.Revoked() != nil {
			return forgotten
		}
		// This comes before the thread is taken, which a goroutine keeps even while it waits for a mutex.
		t.pe.destroys.activate()
		defer t.pe.destroys.deactivate()
		err := t.pe.threads.workOnRequest(ctx, call, func(ctx context.Context) error { return t.awaitDestroy(ctx, call) })
		return cmp.Or(err, forgotten)
	}), nil
}

func (t *Team) awaitDestroy(ctx context.Context, call diag.Call) error {
	pe, d := t.pe, &t.pe.destroys
	err := t.group.DestroyQueued(call, func(done func() bool, described diag.Wait) (err error) {
		pe.threads.withoutThread(func() {
			d.deactivate()
			err = d.parking.Until(ctx, pe.router.Waiter, pe.members.Err, done, described)
			d.activate()
		})
		return err
	})
	if err == nil {
		t.messages.Forget()
	}
	return err
}
