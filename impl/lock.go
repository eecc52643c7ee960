package impl

import (
	"fmt"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
	"goshmem/impl/route"
)

// A lock is a queue in which each PE waits on its own memory (Mellor-Crummey and Scott's). Of the symmetric long, the
// first half is the queue's tail, used on one PE only, and the second is each PE's own node. PEs are stored plus one,
// so a free lock is zero everywhere.
const (
	LockQueued  = 1 << 30 // the PE holds the lock or waits for it
	lockWaiting = 1 << 31
	lockNext    = LockQueued - 1
)

type lock struct {
	*PE

	tail, node memory.Address
	home       int // varies with the address, so that an array of locks loads no single PE
}

func (pe *PE) lockAt(word unsafe.Pointer) (lock, error) {
	at, err := pe.resolveWords("lock", word, 1, 8, pe.world.Members()...)
	return lock{pe, at, at.Add(4), int(at.Offset / 8 % uint64(pe.size))}, err
}

func (l *lock) apply(pe int, at memory.Address, op memory.AtomicOp, operand, compare uint64) uint64 {
	return l.service.Fetch(pe, at, memory.Atomic{Op: op, Width: 4, Operand: operand, Compare: compare})
}

func (l *lock) own() uint64 { return l.apply(l.rank, l.node, memory.Fetch, 0, 0) }

func (l *lock) damaged() error {
	return fmt.Errorf("the lock at %v holds a value that no lock routine wrote. It must start as 0 on every PE and not be changed", l.tail)
}

func (l *lock) missed(call diag.Call) {
	l.waiter.Miss(call, func() string { return fmt.Sprintf("waiting for the lock at %v", l.tail) })
}

// Lock acquires a lock, in the order of arrival. A nonblocking call gives up, with false, if the lock is not free.
func (pe *PE) Lock(call diag.Call, word unsafe.Pointer, completion route.Completion) (bool, error) {
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Lock)
	}
	l, err := pe.lockAt(word)
	if err != nil {
		return false, err
	}
	me := uint64(pe.rank + 1)
	claimNode := func() uint64 { return l.apply(pe.rank, l.node, memory.CompareSwap, LockQueued|lockWaiting, 0) }
	switch node := claimNode(); {
	case node == 0:
	case node&LockQueued == 0 || node&lockNext > uint64(pe.size):
		return false, l.damaged()
	case completion == route.Nonblocking:
		l.missed(call)
		return false, nil
	case !pe.threaded.Load():
		return false, fmt.Errorf("this PE already holds the lock at %v. Locks do not nest; release it first", l.tail)
	default:
		pe.waiter.Until(func() bool { return claimNode() == 0 }, func() diag.Wait {
			return diag.Wait{Call: call, Blocker: diag.NoPE, Text: fmt.Sprintf("waiting for another thread to release the lock at %v", l.tail)}
		})
	}
	join := memory.Set
	if completion == route.Nonblocking {
		join = memory.CompareSwap
	}
	switch ahead := l.apply(l.home, l.tail, join, me, 0); {
	case ahead == 0:
		l.apply(pe.rank, l.node, memory.And, ^uint64(lockWaiting), 0)
	case ahead > uint64(pe.size) || ahead == me:
		return false, l.damaged()
	case completion == route.Nonblocking:
		l.apply(pe.rank, l.node, memory.Set, 0, 0)
		l.missed(call)
		return false, nil
	default:
		if l.apply(int(ahead-1), l.node, memory.Or, me, 0)&LockQueued == 0 { // the tail names a PE that never joined
			return false, l.damaged()
		}
		pe.waiter.Until(func() bool { return l.own()&lockWaiting == 0 }, func() diag.Wait {
			return diag.Wait{Call: call, Blocker: int(ahead - 1), Lock: new(l.tail)}
		})
	}
	return true, nil
}

// Unlock completes the default context's operations and hands the lock on.
func (pe *PE) Unlock(call diag.Call, word unsafe.Pointer) error {
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Lock)
	}
	l, err := pe.lockAt(word)
	if err != nil {
		return err
	}
	node := l.own()
	if node&^lockNext != LockQueued {
		return fmt.Errorf("this PE does not hold the lock at %v. Release a lock once, on the PE that acquired it", l.tail)
	}
	pe.defaultContext.lane.Quiet(nil)
	if me := uint64(pe.rank + 1); node&lockNext == 0 && l.apply(l.home, l.tail, memory.CompareSwap, 0, me) != me {
		pe.waiter.Until(func() bool { return l.own()&lockNext != 0 }, func() diag.Wait {
			return diag.Wait{Call: call, Blocker: diag.NoPE, Text: fmt.Sprintf("waiting for the next PE in line for the lock at %v", l.tail)}
		})
	}
	switch next := l.apply(pe.rank, l.node, memory.Set, 0, 0) & lockNext; {
	case next > uint64(pe.size):
		return l.damaged()
	case next != 0:
		// Nothing follows that could overtake this, so it needs no answer.
		l.service.Post(int(next-1), l.node, memory.Atomic{Op: memory.And, Width: 4, Operand: ^uint64(lockWaiting)}, nil)
		l.waiter.Progress()
	}
	return nil
}

func (m monitored) Holds(pe int, at memory.Address) bool {
	return m.service.Fetch(pe, at.Add(4), memory.Atomic{Width: 4})&^lockNext == LockQueued
}
