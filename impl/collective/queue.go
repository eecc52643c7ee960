package collective

import (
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
	timeout time.Duration // of the call in progress: the group's, when that was made

	mu      sync.Mutex
	work    []func()
	drained chan struct{} // nil unless that goroutine runs
}

// Enqueue returns at once, and runs work after the group's earlier calls. Work makes one queued call, or revokes the group.
func (g *Group) Enqueue(work func()) {
	q := &g.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.Add(1)
	timeout := g.Timeout()
	q.work = append(q.work, func() {
		q.timeout = timeout
		work()
	})
	if q.drained == nil {
		q.drained = make(chan struct{})
		owned := g.busy.Swap(1) == 0
		g.queues.Go(func() { g.serveQueue(owned) })
	}
}

// AwaitQueues returns when no group has work left, and no queue touches the control area any more.
func (w *Workspace) AwaitQueues() { w.queues.Wait() }

func (g *Group) serveQueue(owned bool) {
	for !owned && g.Revoked() == nil { // another thread is in a blocking call
		time.Sleep(100 * time.Microsecond)
		owned = g.busy.Swap(1) == 0
	}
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

// awaitQueue makes the group busy for a blocking call that has found it so.
func (g *Group) awaitQueue(call diag.Call) error {
	q := &g.queue
	for {
		q.mu.Lock()
		drained := q.drained
		owned := drained == nil && g.busy.Swap(1) == 0
		q.mu.Unlock()
		switch {
		case owned:
			return nil
		case drained == nil:
			return g.explainBusy()
		}
		interrupted := func(time.Duration) error { return g.router.Waiter.Thread.Interrupted() }
		if err := wait.ForChannel(drained, interrupted); err != nil {
			g.Enqueue(func() { _ = g.RevokeQueued(call, err) }) // which returns err
			return err
		}
	}
}

// RevokeQueued is Revoke for work that Enqueue runs.
func (g *Group) RevokeQueued(call diag.Call, err error) error {
	if g.begin(&Call{Call: call, queued: true}) != nil {
		return err
	}
	return g.fail(err)
}
