package stream

import (
	"bytes"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

// write does what the direct path does, and reports whether the batch took it.
func write(t require.TestingT, c transport.Channel, w transport.Write) (batched bool) {
	batch, at := c.Batch(), memory.Address{Segment: w.Segment, Offset: w.Offset}
	if room := batch.Room.Load(); room > 0 {
		batch.Writes[transport.BatchCapacity-room] = w
		batch.Room.Store(room - 1)
		return true
	}
	if w.IsPut {
		require.NoError(t, c.Put(int(w.PE), at, unsafe.Pointer(&w.Value), memory.Contiguous(uint64(w.Width)), nil))
	} else {
		require.NoError(t, c.Atomic(int(w.PE), at, memory.Atomic{Op: w.Op, Width: w.Width, Operand: w.Value}, nil, nil))
	}
	return false
}

func smallPut(pe int32) transport.Write {
	return transport.Write{PE: pe, Segment: memory.Heap, Width: 8, IsPut: true}
}

// startFlood returns a channel of PE 0 of 3 whose batch is open.
func startFlood(t *testing.T) (*Engine, transport.Channel) {
	e := New(transport.Config{Size: 3, Fail: func(error) {}}, byHand{})
	c := e.NewChannel()
	for range eagerRun + 1 {
		require.False(t, write(t, c, smallPut(1)), "any of these may be a flag")
	}
	require.True(t, write(t, c, smallPut(1)))
	return e, c
}

func TestBatchedWritesKeepTheirPlace(t *testing.T) {
	const size = 64
	target := transporttest.NewMemory(t, size)
	batched := 0
	rapid.Check(t, func(t *rapid.T) {
		a, b := newEngine(nil, nil), newEngine(target, nil)
		channel, model := a.NewChannel(), bytes.Clone(target.Segments[memory.Heap])
		var done transport.Pending
		for range rapid.IntRange(1, 6).Draw(t, "runs") {
			for range rapid.SampledFrom([]int{1, 20, transport.BatchCapacity + 20}).Draw(t, "writes") {
				bits := rapid.Uint64().Draw(t, "write") * 0x9e3779b97f4a7c15
				w := transport.Write{PE: 1, Segment: memory.Heap, Value: bits, Offset: bits >> 8 % (size - 8), IsPut: bits>>32%2 == 0}
				if w.IsPut {
					w.Width = uint8(1 + bits>>40%8)
					copy(model[w.Offset:], memory.Bytes(unsafe.Pointer(&bits), uint64(w.Width)))
				} else {
					w.Op, w.Width, w.Offset = memory.Add+memory.AtomicOp(bits>>48%4), 4<<(bits>>40%2), w.Offset&^7
					memory.Atomic{Op: w.Op, Width: w.Width, Operand: bits}.Apply(unsafe.Pointer(&model[w.Offset]))
				}
				if write(t, channel, w) {
					batched++
				}
			}
			if rapid.Bool().Draw(t, "large put") {
				data := transporttest.Fill(make([]byte, size/2), uint64(batched))
				require.NoError(t, channel.Put(1, transporttest.Heap(0), memory.Pointer(data), memory.Contiguous(size/2), nil))
				copy(model, data)
			}
		}
		channel.Quiet(nil, &done)
		for !done.Done() {
			require.True(t, deliver(a.Endpoint(1), b.Endpoint(0), 4099, false) || deliver(b.Endpoint(0), a.Endpoint(1), 4099, false))
		}
		require.Equal(t, model, target.Segments[memory.Heap])
	})
	assert.Positive(t, batched)
}

func TestAFlagBehindAFenceIsNotBatched(t *testing.T) {
	_, c := startFlood(t)
	c.Fence()
	assert.False(t, write(t, c, smallPut(1)))
}

func TestAQuietWaitsForAPeerThatOnlyTheBatchHasWrittenTo(t *testing.T) {
	_, c := startFlood(t)
	require.True(t, write(t, c, smallPut(2)))
	var done transport.Pending
	c.Quiet([]int{2}, &done)
	assert.False(t, done.Done())
}

func TestABatchStaysClosedWhileAPeerHasNoRoom(t *testing.T) {
	e, c := startFlood(t)
	for range 1000 {
		for c.Batch().Room.Load() > 0 {
			write(t, c, smallPut(2))
		}
		write(t, c, smallPut(1))
	}
	assert.True(t, e.Endpoint(2).full())
	assert.Less(t, e.Endpoint(2).out.Copied(), sendWindow+transport.BatchCapacity*2*headerBytes)
}

func TestABatchStaysClosedOnceAPeerIsLost(t *testing.T) {
	e, c := startFlood(t)
	require.True(t, write(t, c, smallPut(2)))
	e.Lock()
	e.Endpoint(2).Fail(diag.PEFailed, "has ended")
	e.Unlock()
	for range 2 * eagerRun {
		assert.False(t, write(t, c, smallPut(1)))
	}
	var done transport.Pending
	c.Quiet(nil, &done)
	assert.ErrorContains(t, done.Err(), "PE 2 has ended")
}
