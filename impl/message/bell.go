package message

import (
	"sync/atomic"
	"time"

	"goshmem/impl/system"
)

// bell is a futex in a PE's control area, by which its neighbours and its transport wake its threads. It is odd while one
// sleeps, so ringing costs a system call only then.
type bell struct{ word atomic.Uint32 }

// arm returns what sleep needs. The caller looks for work between the two.
func (b *bell) arm() uint32 { return b.word.Or(1) | 1 }

// sleep returns when the bell has rung since it was armed, or the timeout has passed. A signal may shorten it.
func (b *bell) sleep(armed uint32, timeout time.Duration) {
	system.SleepWhile(&b.word, armed, timeout)
}

func (b *bell) ring() {
	if armed := b.word.Load(); armed%2 == 1 && b.word.CompareAndSwap(armed, armed+1) {
		system.WakeAll(&b.word)
	}
}
