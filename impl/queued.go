package impl

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"goshmem/impl/diag"
	"goshmem/impl/wait"
)

var (
	errRequestCancelled = diag.Cancelled.Errorf("the request was cancelled before the operation had ended")
	errLimitPassed      = errors.New("the limit has passed")
)

// queuedCall is the Request of a nonblocking collective.
type queuedCall struct {
	team   *Team
	cancel context.CancelCauseFunc
	ended  chan struct{}
	err    error
}

// queuedCalls lists those of a PE that have not ended, by team and in the order of their calls.
type queuedCalls struct {
	mu     sync.Mutex
	byTeam map[*Team][]*queuedCall
}

// enqueue has work done after the team's earlier collective calls.
func (t *Team) enqueue(call diag.Call, work func(context.Context) error) Request {
	return t.enqueueWithoutThread(call, func(ctx context.Context) error { return t.pe.threads.workOnRequest(ctx, call, work) })
}

// workOnRequest gives a request's work a thread of its own.
func (t *threads) workOnRequest(ctx context.Context, call diag.Call, work func(context.Context) error) error {
	return t.workOn(&delegation{call: call, ctx: ctx, request: true}, contained(func() error { return work(ctx) }))
}

// enqueueWithoutThread is enqueue for work that calls workOnRequest itself.
func (t *Team) enqueueWithoutThread(call diag.Call, work func(context.Context) error) Request {
	pe := t.pe
	ctx, cancel := context.WithCancelCause(context.Background())
	q := &queuedCall{team: t, cancel: cancel, ended: make(chan struct{})}
	pe.threads.delegated.Add(1)
	pe.queued.mu.Lock()
	defer pe.queued.mu.Unlock()
	if pe.queued.byTeam == nil {
		pe.queued.byTeam = map[*Team][]*queuedCall{}
	}
	pe.queued.byTeam[t] = append(pe.queued.byTeam[t], q)
	t.group.Enqueue(ctx, func() {
		if err := work(ctx); err != nil {
			q.err = call.Attribute(pe.Rank(), err)
			pe.NoteError(call, q.err) // the program may leave the request to a commit
		}
		pe.queued.removeFirst(t)
		pe.threads.delegated.Add(-1)
		close(q.ended)
	})
	return q
}

func (l *queuedCalls) removeFirst(t *Team) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byTeam[t] = l.byTeam[t][1:]
	if len(l.byTeam[t]) == 0 {
		delete(l.byTeam, t)
	}
}

// AwaitRequests returns when the team's nonblocking collectives have ended, well or not. Its error is the wait's own.
func (t *Team) AwaitRequests(call diag.Call) error {
	t.pe.queued.mu.Lock()
	calls := slices.Clone(t.pe.queued.byTeam[t])
	t.pe.queued.mu.Unlock()
	for _, q := range calls {
		if _, err := q.Await(call, NoLimit); err != nil {
			return err
		}
	}
	return nil
}

// cancelQueued returns when all of the PE's nonblocking collectives have ended.
func cancelQueued(pe *PE) {
	pe.queued.mu.Lock()
	for _, calls := range pe.queued.byTeam {
		for _, q := range calls {
			q.cancel(errRequestCancelled)
		}
	}
	pe.queued.mu.Unlock()
	pe.workspace.AwaitQueues()
	pe.destroys.parking.Settle()
}

func (q *queuedCall) Await(_ diag.Call, limit time.Duration) (bool, error) {
	if limit == 0 {
		return q.hasEnded(), nil
	}
	err := wait.ForChannel(q.ended, func(elapsed time.Duration) error {
		if elapsed >= limit {
			return errLimitPassed
		}
		return q.team.pe.threads.cancelled()
	})
	if errors.Is(err, errLimitPassed) {
		return false, nil
	}
	return err == nil, err
}

func (q *queuedCall) hasEnded() bool {
	select {
	case <-q.ended:
		return true
	default:
		return false
	}
}

func (q *queuedCall) Result() (Status, error) { return Status{}, q.err }

// Cancel cancels the team's earlier calls too, also another thread's blocking one. This one cannot end before them, and it
// revokes the team anyway.
func (q *queuedCall) Cancel() {
	l := &q.team.pe.queued
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.byTeam[q.team]
	for _, earlier := range calls[:slices.Index(calls, q)+1] {
		earlier.cancel(errRequestCancelled)
	}
}
