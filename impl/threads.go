package impl

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"goshmem/impl/diag"
	"goshmem/impl/membership"
)

// ErrCancelled ends the waits that the program has cancelled.
var ErrCancelled = diag.Cancelled.Errorf("shmemx_cancel has cancelled the wait")

// threads knows which call each thread in a PE works for, and what is to end its waits. It is a wait.Thread.
type threads struct {
	process      Process
	members      *membership.World
	multiple     atomic.Bool // the program's threads may call at the same time
	interruption atomic.Pointer[error]

	delegated atomic.Int64 // pieces of work that calls have left to goroutines, and that have not ended
	delegates sync.Map     // by thread id, the *delegation that the thread works on
}

// delegation is work that a call has left to a goroutine.
type delegation struct {
	call          diag.Call
	cancellations uint64
	ctx           context.Context
	request       bool // only its context ends it
}

func (t *threads) concurrent() bool { return t.multiple.Load() || t.delegated.Load() > 0 }

func (t *threads) delegation() *delegation {
	if t.delegated.Load() == 0 {
		return nil
	}
	found, _ := t.delegates.Load(unix.Gettid())
	d, _ := found.(*delegation)
	return d
}

// workOn runs delegated work. The routes carry no call, so the thread tells which it is.
func (t *threads) workOn(d *delegation, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	t.delegates.Store(unix.Gettid(), d)
	defer func() { t.delegates.Delete(unix.Gettid()) }()
	return work()
}

// withoutThread is for delegated work that is about to sleep. It may go on with another thread afterwards.
func (t *threads) withoutThread(sleep func()) {
	d, _ := t.delegates.LoadAndDelete(unix.Gettid())
	runtime.UnlockOSThread()
	sleep()
	runtime.LockOSThread()
	t.delegates.Store(unix.Gettid(), d)
}

func (t *threads) Calling() diag.Call {
	if d := t.delegation(); d != nil {
		return d.call
	}
	return t.process.Calling()
}

// interruptAll makes every thread's waits fail until resume is called.
func (t *threads) interruptAll(err error) (resume func()) {
	t.interruption.Store(&err)
	return func() { t.interruption.Store(nil) }
}

func (t *threads) Interrupted() error {
	if err := t.interruption.Load(); err != nil {
		return *err
	}
	return cmp.Or(t.members.Err(), t.cancelled())
}

func (t *threads) cancelled() error {
	before, now := t.process.Cancellations()
	if d := t.delegation(); d != nil {
		if d.request {
			return context.Cause(d.ctx)
		}
		if d.ctx.Err() != nil {
			return diag.Cancelled.Errorf("the device was closed while this call waited on its stream")
		}
		before = d.cancellations
	}
	if before != now {
		return ErrCancelled
	}
	return nil
}
