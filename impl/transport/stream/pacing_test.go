package stream

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

// packetCounter is a carrier whose peer takes and acknowledges everything.
type packetCounter struct {
	byHand
	packets int
}

func (c *packetCounter) Send(p *Peer) {
	c.packets++
	p.Sent(int(p.out.end - p.out.sent))
	_ = p.acknowledge(p.out.sent)
}

// sender has no background goroutine, so a test decides when that would run.
type sender struct {
	*Engine
	transport.Channel
	carrier *packetCounter
}

func newSender() sender {
	carrier := &packetCounter{}
	engine := New(transport.Config{Size: 2}, carrier)
	return sender{engine, engine.NewChannel(), carrier}
}

// put reports whether the bytes left at once.
func (s sender) put(n uint64) bool {
	before := s.carrier.packets
	s.Put(1, transporttest.Heap(0), unsafe.Pointer(new([4096]byte)), memory.Contiguous(n), nil)
	return s.carrier.packets > before
}

func (s sender) runBackground() {
	s.serve(false, true)
	s.state.Store(watching) // so that nobody rings its bell
}

func TestAFlagLeavesAtOnceWithItsData(t *testing.T) {
	s := newSender()
	for range 4 * eagerCredit {
		assert.False(t, s.put(4096))
		s.Fence()
		assert.True(t, s.put(8))
		s.runBackground()
	}
	before := s.carrier.packets
	s.Atomic(1, transporttest.Heap(0), transporttest.Add(1), nil, nil)
	assert.Equal(t, before+1, s.carrier.packets, "a counter is a flag too")
}

func TestAFloodSharesPacketsAndItsFlagLeavesAtOnce(t *testing.T) {
	s := newSender()
	const puts = 100_000
	for range puts {
		s.put(8)
	}
	assert.LessOrEqual(t, s.carrier.packets, puts*(headerBytes+8)/batchBytes+eagerRun)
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
