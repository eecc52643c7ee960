package collective

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/wait"
)

// queue holds a group's nonblocking calls. One goroutine makes them in order, and keeps the group busy until none is
// left, so that a blocking call comes after them.
type queue struct {
	pending atomic.Int64
	timeout atomic.Int64 // the time.Duration of the call in progress: the group's, when that was made
	// cancelled is set while a cancelled call waits for another thread's blocking one, which then fails too.
	cancelled atomic.Bool

	mu      sync.Mutex
	work    []func()
	drained chan struct{} // nil unless that goroutine runs
}

// Enqueue returns at once, and runs work after the group's earlier calls. Work makes one queued call, or revokes the group.
// The end of ctx cancels a blocking call that the queue waits for.
func (g *Group) Enqueue(ctx context.Context, work func()) {
	q := &g.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.Add(1)
	timeout := g.Timeout()
	q.work = append(q.work, func() {
		q.timeout.Store(int64(timeout))
		work()
	})
	if q.drained == nil {
		q.drained = make(chan struct{})
		owned := g.busy.Swap(1) == 0
		g.queues.Go(func() { g.serveQueue(ctx, owned) })
	}
}

// AwaitQueues returns when no group has work left, and no queue touches the control area any more.
func (w *Workspace) AwaitQueues() { w.queues.Wait() }

func (g *Group) serveQueue(ctx context.Context, owned bool) {
	for !owned && g.Revoked() == nil { // another thread is in a blocking call
		g.queue.cancelled.Store(ctx.Err() != nil)
		time.Sleep(100 * time.Microsecond)
		owned = g.busy.Swap(1) == 0
	}
	g.queue.cancelled.Store(false)
	for work := g.nextQueued(); work != nil; work = g.nextQueued() {
		work()
		g.queue.pending.Add(-1)
	}
}

// nextQueued returns nil, and releases the group, when the queue is empty.
func (g *Group) nextQueued() func() {
	q := &g.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.work) > 0 {
		work := q.work[0]
		q.work[0], q.work = nil, q.work[1:]
		return work
	}
	if g.Revoked() == nil && !g.destroyed {
		storeRelease(g.busy, 0)
	}
	close(q.drained)
	q.drained = nil
	return nil
}

// takeTurn makes the group busy for a blocking call that has found it so.
func (g *Group) takeTurn(call diag.Call) error {
	q := &g.queue
	for {
		if err := g.AwaitQueue(call); err != nil {
			return err
		}
		q.mu.Lock()
		empty := q.drained == nil
		owned := empty && g.busy.Swap(1) == 0
		q.mu.Unlock()
		if owned {
			return nil
		} else if empty {
			return g.explainBusy()
		}
	}
}

// AwaitQueue waits for the nonblocking calls before a blocking one. If that fails, the group is revoked in that call's turn.
func (g *Group) AwaitQueue(call diag.Call) error {
	if g.queue.pending.Load() == 0 && g.busy.Load() == 0 { // the queue's goroutine keeps the group busy to its end
		return nil
	}
	g.queue.mu.Lock()
	drained := g.queue.drained
	g.queue.mu.Unlock()
	if drained == nil {
		return nil
	}
	limit := g.Timeout()
	err := wait.ForChannel(drained, func(elapsed time.Duration) error {
		// An earlier call whose own limit is no longer fails first, with a report.
		earlier := time.Duration(g.queue.timeout.Load())
		if limit > 0 && elapsed > limit && (earlier == 0 || earlier > limit) {
			return diag.Timeout.Errorf("the earlier non-blocking calls on %s have not ended within its time-out of %g seconds. "+
				"Check that all members make them", g.name, limit.Seconds())
		}
		return g.router.Waiter.Thread.Interrupted()
	})
	if err != nil {
		g.Enqueue(context.Background(), func() { _ = g.RevokeQueued(call, err) }) // which returns err
	}
	return err
}

// RevokeQueued is Revoke for work that Enqueue runs.
func (g *Group) RevokeQueued(call diag.Call, err error) error {
	return g.revoke(&Call{Call: call, queued: true}, err)
}
