package ucx

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/memory"
	"goshmem/impl/transport/transporttest"
)

func backendOf(pe *transporttest.PE) *backend { return pe.Transport.(*backend) }

func TestAPEOfAnotherJobGetsNoEffectAndNoKey(t *testing.T) {
	job, stranger := transporttest.NewJob(t, opener(t), 2), transporttest.StartJob(t, opener(t), 2)[0]
	require.NoError(t, stranger.SetPeers(0, job.Addresses()))
	stranger.MayFail()
	defer stranger.Cancelled.Store(true) // or its Close would wait for answers
	stranger.Put(1, transporttest.Heap(0), transporttest.Fill(stranger.Local[:4<<10], 1))
	stranger.Put(1, transporttest.Heap(4<<10), transporttest.Fill(stranger.Local[:32<<10], 2)) // asks for a key
	stranger.Post(1, transporttest.Heap(40<<10), transporttest.Add(1))
	from, to := backendOf(stranger), backendOf(job[1])
	locked := func(b *backend, look func(ep *endpoint) bool) func() bool {
		return func() bool {
			b.Lock()
			defer b.Unlock()
			ep := b.endpoints[1-b.config.Rank]
			return ep != nil && look(ep)
		}
	}
	stranger.Wait(locked(from, func(ep *endpoint) bool { return ep.Unsent(0) == nil }))

	// A greeting with the right token follows them on the same connection, and shows that they have arrived.
	from.Lock()
	require.Greater(t, from.endpoint(1).Position(), uint64(36<<10))
	from.endpoint(1).ours = to.proof(0, 1)
	from.Unlock()
	from.Greet([]int{1})
	job[1].Wait(locked(to, func(ep *endpoint) bool { return ep.hasGreeted }))

	assert.True(t, locked(to, func(ep *endpoint) bool { return ep.Received() == 0 && ep.Position() == 0 && len(ep.early) == 0 })())
	assert.True(t, locked(from, func(ep *endpoint) bool { return ep.Received() == 0 })(), "it got an answer")
	assert.Zero(t, slices.Max(job[1].Segments[memory.Heap][:64<<10]))
	assert.True(t, locked(to, func(*endpoint) bool { return len(to.chunks) == 0 })(), "memory was registered")
	assert.Zero(t, job[0].Fetch(1, transporttest.Heap(40<<10), transporttest.Add(1)), "the job goes on")
}

func TestGreetingsShowWhoIsConnected(t *testing.T) {
	job := transporttest.NewJob(t, opener(t), 3)
	backendOf(job[0]).Greet([]int{1, 2})
	backendOf(job[1]).Greet([]int{0})
	arrived, err := backendOf(job[1]).AwaitGreetings(transporttest.Patience, true)
	require.NoError(t, err)
	assert.True(t, arrived)

	arrived, err = backendOf(job[0]).AwaitGreetings(time.Millisecond, false)
	require.NoError(t, err)
	assert.False(t, arrived)
	_, err = backendOf(job[0]).AwaitGreetings(time.Millisecond, true)
	require.Error(t, err)
	assert.Regexp(t, `UCX has delivered nothing from PEs? (1.)?2 in`, err.Error())
	assert.Zero(t, job[0].Fetch(1, transporttest.Heap(0), transporttest.Add(1)), "the padding is no part of the stream")
}
