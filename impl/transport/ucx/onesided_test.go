package ucx

import (
	"bytes"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
	"goshmem/impl/transport/transporttest"
)

// pair is a PE that holds keys to the first MiBs of another's heap.
type pair struct {
	holder, owner *transporttest.PE
	ownersHeap    []byte
}

func newPair(t *testing.T) pair {
	job := transporttest.NewJob(t, opener(t), 2)
	p := pair{job[0], job[1], job[1].Segments[memory.Heap]}
	p.learnKey()
	return p
}

func (p pair) learnKey() { p.holder.Get(1, transporttest.Heap(0), p.holder.Local[:8]) }

// inspect runs under the holder's lock.
func (p pair) inspect(look func(*backend, *endpoint)) {
	b := p.holder.Transport.(*backend)
	b.Lock()
	defer b.Unlock()
	look(b, b.endpoint(1))
}

// oneSided returns how many one-sided transfers some work has made.
func (p pair) oneSided(work func()) (count uint64) {
	p.inspect(func(_ *backend, ep *endpoint) { count = ep.newest })
	work()
	p.holder.Quiet(p.holder.Channel)
	p.inspect(func(_ *backend, ep *endpoint) { count = ep.newest - count })
	return count
}

// roundTrip puts from one buffer and gets into another, and returns how many of the two were one-sided.
func (p pair) roundTrip(t *testing.T, source, target []byte) uint64 {
	count := p.oneSided(func() { p.holder.Put(1, transporttest.Heap(64), source) })
	require.True(t, bytes.Equal(source, p.ownersHeap[64:][:len(source)]))
	count += p.oneSided(func() { p.holder.Get(1, transporttest.Heap(64), target) })
	require.True(t, bytes.Equal(source, target))
	return count
}

// withinChunk returns n bytes of the holder's private memory that one transfer can move.
func (p pair) withinChunk(n uint64) []byte {
	local := p.holder.Local
	if boundary := toChunkBoundary(local); boundary < n {
		local = local[boundary:]
	}
	return local[:n]
}

func TestUCXIsGivenNoneOfGosMemory(t *testing.T) {
	const n = 100 << 10
	p := newPair(t)
	local := p.withinChunk(2 * n)
	assert.EqualValues(t, 2, p.roundTrip(t, transporttest.Fill(local[:n], 1), local[n:]))
	assert.EqualValues(t, 0, p.roundTrip(t, transporttest.Fill(make([]byte, n), 2), make([]byte, n)))

	small := make([]byte, 64)
	assert.EqualValues(t, 1, p.roundTrip(t, transporttest.Fill(local[:len(small)], 3), small))
	p.inspect(func(b *backend, _ *endpoint) {
		buffer, acquired := b.acquire(small)
		require.True(t, acquired)
		assert.True(t, rangeOf(b.slab.data).holds(rangeOf(buffer.data)))
		b.relinquish(buffer)
	})
}

// Only an RDMA device refuses the buffer; tests/rdma runs this on one.
func TestAPutFromReadOnlyMemoryArrives(t *testing.T) {
	p := newPair(t)
	table := transporttest.Fill(transporttest.Buffer(t, 1<<20), 1)
	require.NoError(t, unix.Mprotect(table, unix.PROT_READ))
	for range 3 {
		clear(p.ownersHeap[:2<<20])
		p.roundTrip(t, table, p.holder.Local[:len(table)])
	}
}

func TestBuffersPastTheLimitTakeTheStream(t *testing.T) {
	const limit, n = 1 << 20, 100 << 10
	p := newPair(t)
	p.inspect(func(b *backend, _ *endpoint) { b.registrationLimit = limit })
	local := p.withinChunk(4 * limit)
	assert.EqualValues(t, 0, p.roundTrip(t, transporttest.Fill(local[:2*limit], 1), local[2*limit:]))
	for range 3 {
		assert.EqualValues(t, 2, p.roundTrip(t, transporttest.Fill(local[:n], 2), local[n:2*n]))
	}
	p.inspect(func(b *backend, _ *endpoint) { assert.LessOrEqual(t, b.pinned.bytesWith(nil), uint64(limit)) })
}

func TestMoreSmallGetsThanBounceBuffersAllArrive(t *testing.T) {
	const gets, n = 4 * bounceBuffers, 24
	p := newPair(t)
	source, target := transporttest.Fill(p.ownersHeap[:gets*n], 1), make([]byte, gets*n)
	var done transport.Pending
	for i := range uint64(gets) {
		require.NoError(t, p.holder.Channel.Get(1, transporttest.Heap(i*n), memory.Pointer(target[i*n:]), memory.Contiguous(n), &done))
	}
	p.holder.Wait(done.Done)
	assert.Equal(t, source, target)
	p.inspect(func(b *backend, _ *endpoint) { assert.Len(t, b.idle, bounceBuffers) })
}

func TestAPutIsCompleteOnlyBehindAFlushAndARead(t *testing.T) {
	p := newPair(t)
	source := transporttest.Fill(p.withinChunk(1<<20), 1)
	var steps []step
	p.inspect(func(b *backend, ep *endpoint) {
		// The owner's thread serves this, and with the lock held nothing else collects a step.
		require.True(t, b.Transfer(ep.Endpoint, 1, stream.Write, transporttest.Heap(0), source))
		b.flushPuts(ep)
		for ep.started.Len() > 0 {
			require.NoError(t, ep.lost)
			require.Zero(t, ep.complete)
			b.ucp.progress.direct(b.worker)
			if b.finished(ep, ep.started.Front().request) {
				steps = append(steps, ep.started.Front().step)
				b.conclude(ep, ep.started.Pop())
			}
		}
		assert.EqualValues(t, 1, ep.complete)
		assert.Equal(t, uint64(uintptr(memory.Pointer(p.ownersHeap[len(source)-1:]))), ep.newestByte.address)
	})
	assert.Equal(t, []step{put, flush, readBack}, steps)
}

func TestKeysAreRevokedWhileTheRestOfTheirChunkIsInUse(t *testing.T) {
	const n, rounds = 256 << 10, 40
	p := newPair(t)
	owner, freed := p.owner.Transport.(*backend), transporttest.Heap(8<<20)
	var stop atomic.Bool
	var traffic sync.WaitGroup
	traffic.Go(func() {
		local := p.withinChunk(2 * n)
		for seed := uint64(0); !stop.Load(); seed++ {
			p.holder.Put(1, transporttest.Heap(0), transporttest.Fill(local[:n], seed))
			p.holder.Quiet(p.holder.Channel)
			p.holder.Get(1, transporttest.Heap(0), local[n:])
			assert.True(t, bytes.Equal(local[:n], local[n:]))
		}
	})
	for range rounds {
		p.owner.Wait(func() (registered bool) {
			owner.Lock()
			defer owner.Unlock()
			return len(owner.chunks) > 0
		})
		assert.True(t, owner.WhileUnregistered(freed, 1<<20, func() {
			p.inspect(func(_ *backend, ep *endpoint) {
				assert.Empty(t, ep.remoteChunk(freed).regions)
				assert.Zero(t, ep.revoked.Len())
				assert.Equal(t, ep.newest, ep.complete)
			})
			owner.Lock()
			defer owner.Unlock()
			assert.Empty(t, owner.chunks)
		}))
	}
	stop.Store(true)
	traffic.Wait()
	assert.EqualValues(t, chunkBytes, owner.RegistrationUnit())
	p.learnKey()
	local := p.withinChunk(2 * n)
	assert.EqualValues(t, 2, p.roundTrip(t, transporttest.Fill(local[:n], 1), local[n:]))
}

func TestPagesStayIfAHolderDoesNotAnswer(t *testing.T) {
	p := newPair(t)
	p.owner.Cancelled.Store(true)
	defer p.owner.Cancelled.Store(false)
	p.inspect(func(*backend, *endpoint) {
		assert.False(t, p.owner.Transport.(*backend).WhileUnregistered(transporttest.Heap(0), 1<<20, func() { t.Error("the pages were released") }))
	})
}
