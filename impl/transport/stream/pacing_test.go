package stream

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

// packetCounter is a backend whose peer takes and acknowledges everything.
type packetCounter struct {
	byHand
	packets int
}

func (c *packetCounter) Send(ep *Endpoint) {
	c.packets++
	ep.Sent(int(ep.out.End() - ep.out.Sent()))
	_ = ep.acknowledge(ep.out.Sent())
}

// sender has no background goroutine, so a test decides when that would run.
type sender struct {
	*Engine
	transport.Channel
	backend *packetCounter
}

func newSender() sender {
	backend := &packetCounter{}
	engine := New(transport.Config{Size: 2}, backend)
	return sender{engine, engine.NewChannel(), backend}
}

// put reports whether the bytes left at once.
func (s sender) put(n uint64) bool {
	before := s.backend.packets
	_ = s.Put(1, transporttest.Heap(0), unsafe.Pointer(new([4096]byte)), memory.Contiguous(n), nil)
	return s.backend.packets > before
}

func (s sender) runBackground() {
	s.lastPoll.Store(int64(-tick))
	s.serve(true)
	s.state.Store(watching) // so that nobody wakes it
}

func TestAFlagLeavesAtOnceWithItsData(t *testing.T) {
	s := newSender()
	for range 4 * eagerCredit {
		assert.False(t, s.put(4096))
		s.Fence()
		assert.True(t, s.put(8))
		s.runBackground()
	}
	before := s.backend.packets
	require.NoError(t, s.Atomic(1, transporttest.Heap(0), transporttest.Add(1), nil, nil))
	assert.Equal(t, before+1, s.backend.packets, "a counter is a flag too")
}

func TestAFloodSharesPacketsAndItsFlagLeavesAtOnce(t *testing.T) {
	s := newSender()
	const puts = 100_000
	for range puts {
		s.put(8)
	}
	assert.LessOrEqual(t, s.backend.packets, puts*(headerBytes+8)/batchBytes+eagerRun)
	s.Fence()
	for range eagerRun {
		assert.True(t, s.put(8))
	}
	assert.False(t, s.put(8))
}

func TestFlagsLeaveAtOnceBetweenFencedData(t *testing.T) {
	s := newSender()
	for range eagerRun {
		s.Fence()
		s.put(8)
		s.Fence()
		assert.True(t, s.put(8))
	}
}

func TestPutsShareTheQuietsPacketUntilOneIsLeftBehind(t *testing.T) {
	s := newSender()
	for range eagerCredit {
		s.put(8)
		s.Progress()
	}
	assert.False(t, s.put(8))
	s.runBackground()
	assert.True(t, s.put(8))
}

func BenchmarkSmallPut(b *testing.B) {
	s := newSender()
	word := unsafe.Pointer(new(uint64))
	for b.Loop() {
		_ = s.Put(1, transporttest.Heap(0), word, memory.Contiguous(8), nil)
	}
}

func BenchmarkAtomic(b *testing.B) {
	s := newSender()
	for b.Loop() {
		_ = s.Atomic(1, transporttest.Heap(0), transporttest.Add(1), nil, nil)
	}
}
