package ascend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/system"
)

// A gate runs Go code in a stream's order. For each piece of work, numbered by a ticket, the stream writes the ticket
// to the word arrived, waits until the word opened has reached it, and writes it to the word passed. A goroutine
// watches arrived, does the work and writes opened. The runtime's own callbacks would not do: one thread runs those of
// all streams, so one that waits stalls the rest.
//
// The words' offsets keep what the stream writes and what the host writes in different cache lines.
const (
	arrivedWord = 0
	passedWord  = 64
	openedWord  = 512
	gateSize    = 1024
	maxGates    = 2048 // more than a device has streams
	openForGood = 1 << 62
)

// closeLimit is how long Close waits for work and streams to leave the gates.
const closeLimit = 5 * time.Second

var errAborted = errors.New("operations on streams have been aborted")

type streamKey struct {
	context uintptr // tells default streams apart
	stream  device.Stream
}

type gate struct {
	words uintptr

	enqueue  sync.Mutex // keeps tickets in stream order; held while a full stream blocks
	issued   uint64
	lastPass uint64 // the last ticket that the stream will write to passed

	opening sync.Mutex
	opened  uint64

	// Guarded by gates.mutex.
	submitters int
	waiting    []ticket // the first is being served
}

type ticket struct {
	number uint64
	work   func(context.Context)
}

// gates holds the gate of each stream that has had work.
type gates struct {
	runtime *Runtime
	alive   context.Context
	cancel  context.CancelFunc

	mutex    sync.Mutex
	words    uintptr // allocated on first use
	byStream map[streamKey]*gate
}

func (gs *gates) init(r *Runtime) {
	gs.runtime, gs.byStream = r, map[streamKey]*gate{}
	gs.alive, gs.cancel = context.WithCancel(context.Background())
}

func (gs *gates) submit(key streamKey, work func(context.Context)) error {
	g, err := gs.enter(key)
	if err != nil {
		return err
	}
	defer gs.locked(func() { g.submitters-- })
	g.enqueue.Lock()
	defer g.enqueue.Unlock()
	g.issued++
	library, number, stream := gs.runtime.acl, uintptr(g.issued), uintptr(key.stream)
	if err := library.ValueWrite.Call(g.words+arrivedWord, number, 0, stream); err != nil {
		return err
	}
	if err := library.ValueWait.Call(g.words+openedWord, number, acl.WaitAtLeast, stream); err != nil {
		return err
	}
	gs.locked(func() {
		if g.waiting = append(g.waiting, ticket{g.issued, work}); len(g.waiting) == 1 {
			go gs.serve(g, g.waiting[0])
		}
	})
	if err := library.ValueWrite.Call(g.words+passedWord, number, 0, stream); err != nil {
		return err
	}
	g.lastPass = g.issued
	return nil
}

func (gs *gates) locked(change func()) {
	gs.mutex.Lock()
	defer gs.mutex.Unlock()
	change()
}

// enter returns a stream's gate and counts the caller as its submitter.
func (gs *gates) enter(key streamKey) (g *gate, err error) {
	gs.mutex.Lock()
	defer gs.mutex.Unlock()
	if gs.alive.Err() != nil {
		return nil, errAborted
	}
	if g = gs.byStream[key]; g == nil {
		if g, err = gs.spare(); err != nil {
			return nil, err
		}
		gs.byStream[key] = g
	}
	g.submitters++
	return g, nil
}

// spare makes a gate, or takes one that its stream has left. Nothing tells us when a stream is destroyed.
func (gs *gates) spare() (*gate, error) {
	library := gs.runtime.acl
	if gs.words == 0 {
		words, err := library.Malloc.Create(maxGates*gateSize, acl.MallocHugeFirst)
		if err != nil {
			return nil, err
		}
		gs.words = words
	}
	if n := len(gs.byStream); n < maxGates {
		g := &gate{words: gs.words + uintptr(n*gateSize)}
		return g, library.Zero(g.words, gateSize)
	}
	for key, g := range gs.byStream {
		if g.submitters > 0 || len(g.waiting) > 0 {
			continue
		}
		passed, err := acl.Read[uint64](library, g.words+passedWord)
		if err != nil {
			return nil, err
		}
		if passed >= g.lastPass {
			delete(gs.byStream, key)
			return g, nil
		}
	}
	return nil, fmt.Errorf("%w: more than %d streams have operations pending", device.ErrNotSupported, maxGates)
}

// serve works through a gate's tickets, from next, until none is left.
func (gs *gates) serve(g *gate, next ticket) {
	for more := true; more; {
		err := gs.await(gs.alive, g.words+arrivedWord, next.number)
		if err == nil && gs.alive.Err() == nil {
			next.work(gs.alive)
			err = gs.open(g, next.number)
		}
		if err != nil && gs.alive.Err() == nil {
			if fail := gs.runtime.options.Fail; fail != nil {
				fail(err)
			}
			_ = gs.abort() // the cause has been reported
		}
		gs.locked(func() {
			g.waiting[0] = ticket{}
			g.waiting = g.waiting[1:]
			if more = len(g.waiting) > 0; more {
				next = g.waiting[0]
			}
		})
	}
}

// await returns when a word has reached a ticket.
func (gs *gates) await(ctx context.Context, word uintptr, number uint64) error {
	return poll(ctx, func() (reached bool, err error) {
		err = gs.runtime.within(func() error {
			value, err := acl.Read[uint64](gs.runtime.acl, word)
			reached = value >= number
			return err
		})
		return reached, err
	})
}

// poll pauses for a quarter of the time that it has waited, which bounds both the delay it adds and its CPU use.
func poll(ctx context.Context, done func() (bool, error)) error {
	for start := time.Now(); ctx.Err() == nil; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		system.Nap(min(time.Since(start)/4, 2*time.Millisecond))
	}
	return ctx.Err()
}

func (gs *gates) open(g *gate, number uint64) error {
	g.opening.Lock()
	defer g.opening.Unlock()
	if number <= g.opened {
		return nil
	}
	err := gs.runtime.within(func() error { return acl.Write(gs.runtime.acl, g.words+openedWord, &number) })
	if err == nil {
		g.opened = number
	}
	return err
}

func (gs *gates) all() (all []*gate) {
	gs.locked(func() { all = slices.Collect(maps.Values(gs.byStream)) })
	return all
}

func (gs *gates) drain(ctx context.Context) error {
	return poll(ctx, func() (bool, error) {
		gs.mutex.Lock()
		defer gs.mutex.Unlock()
		for _, g := range gs.byStream {
			if g.submitters > 0 || len(g.waiting) > 0 {
				return false, nil
			}
		}
		return true, nil
	})
}

// abort cancels the running work, drops the rest, and lets every stream go on, so that the application cannot hang in
// synchronising one. Later submissions fail.
func (gs *gates) abort() (err error) {
	gs.cancel()
	for _, g := range gs.all() {
		err = cmp.Or(err, gs.open(g, openForGood))
	}
	return err
}

// close frees the words only when no stream can touch them any more.
func (gs *gates) close() error {
	failure := gs.abort()
	if failure != nil {
		_ = gs.abort() // a stream left at a shut gate would hang its owner, which is worth a second try
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	err := gs.drain(ctx)
	for _, g := range gs.all() {
		if err == nil {
			err = gs.await(ctx, g.words+passedWord, g.lastPass)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return cmp.Or(failure, fmt.Errorf("a stream still has operations after %v; synchronise it before finalising", closeLimit))
	}
	if words := gs.words; words != 0 {
		gs.locked(func() { gs.words, gs.byStream = 0, nil })
		err = cmp.Or(err, gs.runtime.tearDown(func() error { return gs.runtime.acl.Free.Call(words) }))
	}
	return cmp.Or(failure, err)
}
