package transport

import (
	"sync/atomic"
	"time"

	"goshmem/impl/memory"
	"goshmem/impl/system"
)

// What the direct path needs to fill a Batch.
const (
	BatchCapacity = 256
	BatchBusy     = BatchCapacity + 1 // the room while a thread adds a write
)

// Write is a put of Width bytes, 8 at most, or an atomic whose old value nobody asks for. It is struct gs_write.
type Write struct {
	Offset, Value uint64
	PE            int32
	Segment       memory.Segment
	Op            memory.AtomicOp // unless it is a put
	Width         uint8
	IsPut         bool
}

// Batch takes a channel's small writes from threads that do not enter Go. The channel opens it only while such writes would
// wait to share a packet anyway, and takes them before it does anything else. It is struct gs_batch.
//
// A thread replaces a room of 1 to BatchCapacity by BatchBusy, fills the first free entry, and stores the room less 1.
type Batch struct {
	Room   atomic.Uint32 // 0 while the batch is closed or full
	Writes [BatchCapacity]Write
}

// Open makes a closed batch accept writes.
func (b *Batch) Open() { b.Room.Store(BatchCapacity) }

// Close ends what Open began. The writes that it returns stay valid until the next Open.
func (b *Batch) Close() []Write {
	const spins, nap = 1000, 20 * time.Microsecond
	for turn := 0; ; turn++ {
		room := b.Room.Load()
		if room != BatchBusy && b.Room.CompareAndSwap(room, 0) {
			return b.Writes[:BatchCapacity-room]
		}
		if turn >= spins { // the writer has lost its core, or is in a signal handler
			system.Nap(nap)
		}
	}
}
