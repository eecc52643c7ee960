// Package lock is OpenSHMEM's distributed lock: a queue in which each PE waits on its own memory (Mellor-Crummey and
// Scott's).
//
// Of the symmetric long, the first half is the queue's tail, used on one PE only, and the second is each PE's own node.
// PEs are stored plus one, so a free lock is zero everywhere.
package lock

import (
	"context"
	"fmt"
	"sync"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/symaddr"
	"goshmem/impl/wait"
)

// Queued is the bit of a node which says that the PE holds the lock or waits for it.
const Queued = 1 << 30

const (
	waiting  = 1 << 31
	nextMask = Queued - 1
)

// Options is what locks need from their PE.
type Options struct {
	Addresses *symaddr.Resolver
	Context   route.Context // for the locks' own words
	PEs       []int         // all of the job's
	Threaded  func() bool   // reports whether threads may call at the same time
}

// Service takes and releases one PE's locks.
type Service struct {
	Options
	rank   int
	waiter *wait.Waiter

	// No PE can leave the queue, so where a wait in it fails, a goroutine stays behind to pass the lock on.
	abandoned sync.Map // by the lock's memory.Address, to that goroutine's *lock
	passing   sync.WaitGroup
	open      context.Context
	close     context.CancelFunc
}

// NewService serves a PE until Close.
func NewService(options Options) *Service {
	router := options.Addresses.Router
	s := &Service{Options: options, rank: router.Rank, waiter: router.Waiter}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

// Passing reports whether a goroutine is about to pass on some lock.
func (s *Service) Passing() bool {
	for range s.abandoned.Range {
		return true
	}
	return false
}

// Close ends the service's goroutines.
func (s *Service) Close() {
	s.close()
	s.passing.Wait()
}

// lock is one operation on a lock.
type lock struct {
	*Service
	call       diag.Call
	tail, node memory.Address
	home       int    // varies with the address, so that an array of locks loads no single PE
	me         uint64 // as the words name this PE
}

func (s *Service) lockAt(call diag.Call, word unsafe.Pointer) (lock, error) {
	at, err := s.Addresses.ResolveWords("lock", word, 1, 8, s.PEs...)
	return lock{Service: s, call: call, tail: at, node: at.Add(4), home: int(at.Offset / 8 % uint64(len(s.PEs))), me: uint64(s.rank + 1)}, err
}

func (l *lock) apply(pe int, at memory.Address, op memory.AtomicOp, operand, compare uint64) (uint64, error) {
	return l.Context.Fetch(pe, at, memory.Atomic{Op: op, Width: 4, Operand: operand, Compare: compare})
}

func (l *lock) ownNode() (uint64, error) { return l.apply(l.rank, l.node, memory.Fetch, 0, 0) }

func (l *lock) claimNode() (uint64, error) {
	return l.apply(l.rank, l.node, memory.CompareSwap, Queued|waiting, 0)
}

func (l *lock) clearNode() (uint64, error) { return l.apply(l.rank, l.node, memory.Set, 0, 0) }

func (l *lock) damaged() error {
	return diag.Argument.Errorf("the lock at %v holds a value that no lock routine wrote. It must start as 0 on every PE and not be changed", l.tail)
}

func (l *lock) missed() {
	l.waiter.Miss(l.call, func() string { return fmt.Sprintf("waiting for the lock at %v", l.tail) })
}

func (l *lock) isAbandoned() bool {
	_, abandoned := l.abandoned.Load(l.tail)
	return abandoned
}

// until waits for a condition that can fail to be tested.
func (l *lock) until(done func() (bool, error), describe func() diag.Wait) error {
	var failure error
	over := func() (met bool) {
		met, failure = done()
		return met || failure != nil
	}
	if err := l.waiter.Until(over, describe); err != nil {
		return err
	}
	return failure
}

func (l *lock) describing(what string) func() diag.Wait {
	return func() diag.Wait {
		return diag.Wait{Call: l.call, Blocker: diag.NoPE, Text: fmt.Sprintf("waiting for %s the lock at %v", what, l.tail)}
	}
}

// Lock acquires a lock, in the order of arrival. A nonblocking call gives up, with false, if the lock is not free.
func (s *Service) Lock(call diag.Call, word unsafe.Pointer, completion route.Completion) (bool, error) {
	l, err := s.lockAt(call, word)
	if err != nil {
		return false, err
	}
	wasAbandoned := l.isAbandoned()
	switch node, err := l.claimNode(); {
	case err != nil:
		return false, err
	case node == 0:
	case node&Queued == 0 || node&nextMask > uint64(len(s.PEs)):
		return false, l.damaged()
	case completion == route.Nonblocking:
		l.missed()
		return false, nil
	case !s.Threaded() && !wasAbandoned:
		return false, diag.Argument.Errorf("this PE already holds the lock at %v. Locks do not nest; release it first", l.tail)
	default:
		claimed := func() (bool, error) {
			node, err := l.claimNode()
			return node == 0, err
		}
		if err := l.until(claimed, l.describing("another thread to release")); err != nil {
			return false, err
		}
	}
	return l.enqueue(completion)
}

// enqueue joins the queue with a node that this thread has claimed.
func (l *lock) enqueue(completion route.Completion) (bool, error) {
	join := memory.Set
	if completion == route.Nonblocking {
		join = memory.CompareSwap
	}
	ahead, err := l.apply(l.home, l.tail, join, l.me, 0)
	switch {
	case err != nil:
		return false, err
	case ahead == 0:
		_, err = l.apply(l.rank, l.node, memory.And, ^uint64(waiting), 0)
		return err == nil, err
	case ahead > uint64(len(l.PEs)) || ahead == l.me:
		return false, l.damaged()
	case completion == route.Nonblocking:
		_, err = l.clearNode()
		l.missed()
		return false, err
	}
	node, err := l.apply(int(ahead-1), l.node, memory.Or, l.me, 0)
	if err == nil && node&Queued == 0 { // the tail names a PE that never joined
		return false, l.damaged()
	}
	if err == nil {
		err = l.until(l.granted, func() diag.Wait { return diag.Wait{Call: l.call, Blocker: int(ahead - 1), Lock: new(l.tail)} })
	}
	if err != nil {
		l.abandon()
	}
	return err == nil, err
}

func (l *lock) granted() (bool, error) {
	node, err := l.ownNode()
	return node&waiting == 0, err
}

func (l *lock) hasSuccessor() (bool, error) {
	node, err := l.ownNode()
	return node&nextMask != 0, err
}

// abandon has a goroutine wait for the lock in this thread's stead, and release it at once.
func (l lock) abandon() {
	l.abandoned.Store(l.tail, &l)
	poll := func(done func() (bool, error)) error { return wait.Poll(l.open, done) }
	l.passing.Go(func() {
		defer l.abandoned.CompareAndDelete(l.tail, &l)
		if poll(l.granted) == nil {
			_ = l.release(poll) // the PEs that wait for it then meet the same failure
		}
	})
}

// Unlock hands a lock on, once complete has completed the holder's operations.
func (s *Service) Unlock(call diag.Call, word unsafe.Pointer, complete route.Context) error {
	l, err := s.lockAt(call, word)
	if err != nil {
		return err
	}
	node, err := l.ownNode()
	if err != nil {
		return err
	}
	if node&^nextMask != Queued {
		return diag.Argument.Errorf("this PE does not hold the lock at %v. Release a lock once, on the PE that acquired it", l.tail)
	}
	if err := complete.Quiet(nil); err != nil {
		return err
	}
	return l.release(func(done func() (bool, error)) error {
		err := l.until(done, l.describing("the next PE in line for"))
		if err != nil {
			l.abandon()
		}
		return err
	})
}

// release frees the lock or passes it to the next PE, which it may have to wait for.
func (l *lock) release(until func(done func() (bool, error)) error) error {
	known, err := l.hasSuccessor()
	if err == nil && !known {
		var last uint64
		last, err = l.apply(l.home, l.tail, memory.CompareSwap, 0, l.me)
		if err == nil && last != l.me {
			err = until(l.hasSuccessor)
		}
	}
	if err != nil {
		return err
	}
	node, err := l.clearNode()
	switch next := node & nextMask; {
	case err != nil || next == 0:
		return err
	case next > uint64(len(l.PEs)):
		return l.damaged()
	default:
		// Nothing follows that could overtake this, so it needs no answer.
		err = l.Context.Post(int(next-1), l.node, memory.Atomic{Op: memory.And, Width: 4, Operand: ^uint64(waiting)}, nil)
		l.waiter.Progress()
		return err
	}
}

// Holds reports whether a PE is known to hold the lock at an address.
func (s *Service) Holds(pe int, at memory.Address) bool {
	node, err := s.Context.Fetch(pe, at.Add(4), memory.Atomic{Width: 4})
	return err == nil && node&^nextMask == Queued
}
