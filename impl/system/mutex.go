package system

import (
	"sync"
	"sync/atomic"
)

// PolledMutex guards state that some threads merely poll. Those stand back while it is Contended.
type PolledMutex struct {
	contenders atomic.Int32 // threads that wait in Lock
	sync.Mutex
}

// Lock yields for a while before it parks, since parking a thread that came from C costs far more than the usual holder needs.
func (m *PolledMutex) Lock() {
	if m.TryLock() {
		return
	}
	m.contenders.Add(1)
	defer m.contenders.Add(-1)
	for range 64 {
		Yield()
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}

// Contended reports whether a thread waits in Lock.
func (m *PolledMutex) Contended() bool { return m.contenders.Load() > 0 }
