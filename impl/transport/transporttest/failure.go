package transporttest

import (
	"bytes"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

var stopWord = memory.Address{Segment: memory.Control}

// stoppable is memory whose PE stops, as under SIGSTOP, at an atomic on stopWord.
type stoppable struct {
	transport.Target
	rank             int
	stopped, resumed chan struct{}
	resume           func()
}

func (s *stoppable) Atomic(at memory.Address, op memory.Atomic) (uint64, error) {
	if at == stopWord {
		close(s.stopped)
		<-s.resumed
	}
	return s.Target.Atomic(at, op)
}

// stop returns once the PE answers no more. It uses a channel of its own, so that no Quiet waits for it.
func (s *stoppable) stop(from *PE) {
	from.check(from.NewChannel().Atomic(s.rank, stopWord, Set(1), nil, nil))
	<-s.stopped
}

// newStoppableJob starts a job whose last PE can be stopped once.
func newStoppableJob(t *testing.T, open Open, size int) (Job, *stoppable) {
	s := &stoppable{rank: size - 1, stopped: make(chan struct{}), resumed: make(chan struct{})}
	s.resume = sync.OnceFunc(func() { close(s.resumed) })
	job := NewJob(t, func(config transport.Config) (transport.Transport, error) {
		if config.Rank == s.rank {
			s.Target = config.Target
			config.Target = s
		}
		return open(config)
	}, size)
	t.Cleanup(s.resume)
	return job, s
}

const (
	cancelledBytes = 24 << 20 // more than the kernel buffers
	poison         = 0xa5
)

// cancellation is a call whose wait fails because PE 2 does not answer.
type cancellation struct {
	call     func(t *testing.T, a *PE, local []byte)
	delivers bool // all of local reaches the peer in the end
}

var cancellations = map[string]cancellation{
	"put": {delivers: true, call: func(t *testing.T, a *PE, local []byte) {
		err := a.Channel.Put(2, Heap(0), memory.Pointer(local), memory.Contiguous(cancelledBytes), nil)
		require.ErrorIs(t, err, ErrCancelled)
	}},
	"put with a signal": {delivers: true, call: func(t *testing.T, a *PE, local []byte) {
		err := a.Channel.PutSignal(2, Heap(0), memory.Pointer(local), cancelledBytes, Heap(cancelledBytes), Set(1), nil)
		require.ErrorIs(t, err, ErrCancelled)
	}},
	"get": {call: func(t *testing.T, a *PE, local []byte) {
		var done transport.Pending
		require.NoError(t, a.Channel.Get(2, Heap(8), memory.Pointer(local[8:]), memory.Contiguous(cancelledBytes-8), &done))
		require.NoError(t, a.Channel.Atomic(2, Heap(0), Add(0), memory.Pointer(local), &done))
		a.Progress()
		a.Channel.Abandon(2, &done)
	}},
	"get that fills the queue": {call: func(t *testing.T, a *PE, local []byte) {
		shape := memory.Shape{Rows: cancelledBytes / 64, RowBytes: 32, LocalPitch: 64, RemotePitch: 64}
		require.ErrorIs(t, a.Channel.Get(2, Heap(0), memory.Pointer(local), shape, nil), ErrCancelled)
	}},
}

func cancelled(t *testing.T, open Open, traits Traits) {
	for name, c := range cancellations {
		t.Run(name, func(t *testing.T) {
			job, stopped := newStoppableJob(t, open, 3)
			c.run(t, job, stopped)
			c.requireUsable(t, job)
		})
		t.Run(name+" on memory used before", func(t *testing.T) {
			job, stopped := newStoppableJob(t, open, 3)
			a := job[0]
			a.Get(2, Heap(0), a.Local[:1<<20])
			c.run(t, job, stopped)
			err := a.Channel.Atomic(2, Heap(0), Add(0), nil, nil)
			if err == nil || !traits.OneSided {
				c.requireUsable(t, job)
				return
			}
			assert.Equal(t, diag.PEFailed, diag.CodeOf(err))
			assert.Equal(t, err, a.Fault())
			a.MayFail()
			job[2].MayFail()
			for range 20 { // whatever the peer still sends gets its chance to do harm
				time.Sleep(10 * time.Millisecond)
				a.Fetch(1, Heap(0), Add(1))
			}
			requireUntouched(t, job)
		})
	}
}

// run makes the call, poisons its buffer, and lets the peer go on.
func (c cancellation) run(t *testing.T, job Job, stopped *stoppable) {
	a := job[0]
	local := fillWithoutPoison(a.Local[:cancelledBytes], 1)
	fillWithoutPoison(job[2].Segments[memory.Heap][:cancelledBytes], 2)
	stopped.stop(a)
	a.Cancelled.Store(true)
	c.call(t, a, local)
	a.Cancelled.Store(false)
	local[0] = poison
	for n := 1; n < len(local); n *= 2 {
		copy(local[n:], local[:n])
	}
	assert.Zero(t, a.Fetch(1, Heap(0), Add(1)), "another peer works on")
	stopped.resume()
}

func fillWithoutPoison(b []byte, seed uint64) []byte {
	pattern := bytes.ReplaceAll(Fill(make([]byte, 4099), seed), []byte{poison}, []byte{0})
	for at := 0; at < len(b); at += len(pattern) {
		copy(b[at:], pattern)
	}
	return b
}

func (c cancellation) requireUsable(t *testing.T, job Job) {
	a := job[0]
	a.Quiet(a.Channel)
	seed := uint64(2)
	if c.delivers {
		seed = 1
	}
	want := fillWithoutPoison(make([]byte, cancelledBytes), seed)
	require.True(t, bytes.Equal(want, job[2].Segments[memory.Heap][:cancelledBytes]))
	back := a.Local[cancelledBytes:][:1<<20]
	a.Get(2, Heap(0), back)
	require.True(t, bytes.Equal(want[:len(back)], back))
	requireUntouched(t, job)
}

func requireUntouched(t *testing.T, job Job) {
	assert.Equal(t, cancelledBytes, bytes.Count(job[0].Local[:cancelledBytes], []byte{poison}), "the buffer was written")
	assert.Equal(t, -1, bytes.IndexByte(job[2].Segments[memory.Heap][:cancelledBytes], poison), "the buffer was read")
}

func afterADeath(t *testing.T, open Open) {
	checkLeaks := leakCheck(t)
	job := NewJob(t, open, 3)
	a, local := job[0], memory.Pointer(job[0].Local)
	a.Get(2, Heap(0), a.Local[:1<<20])
	require.NoError(t, job[2].Close(func() error { return nil }))

	var get, quiet transport.Pending
	getErr := a.Channel.Get(2, Heap(0), local, memory.Contiguous(1<<20), &get)
	failure := a.Channel.Put(2, Heap(0), local, memory.Contiguous(1<<20), nil)
	require.ErrorContains(t, failure, "PE 2 has ended")
	assert.Equal(t, diag.PEFailed, diag.CodeOf(failure))
	assert.Equal(t, failure, a.Fault())
	if getErr == nil {
		assert.Equal(t, failure, get.Err())
		assert.False(t, get.Done())
		a.Channel.Abandon(2, &get)
	}

	var old uint64
	assert.Equal(t, failure, a.Channel.Put(2, Heap(0), local, memory.Contiguous(8), nil))
	assert.Equal(t, failure, a.Channel.Get(2, Heap(0), local, memory.Contiguous(8), nil))
	assert.Equal(t, failure, a.NewChannel().Atomic(2, Heap(0), Add(1), unsafe.Pointer(&old), nil))
	assert.Equal(t, failure, a.Channel.PutSignal(2, Heap(0), local, 8, Heap(8), Set(1), nil))
	a.Channel.Quiet(nil, &quiet)
	assert.Equal(t, failure, quiet.Err())

	a.Post(1, Heap(0), Add(1))
	assert.EqualValues(t, 1, a.Fetch(1, Heap(0), Add(1)), "another peer works on")
	idle(t, job)

	job[1].MayFail() // PE 0 closes before it
	assert.Equal(t, failure, a.Close(func() error { return nil }))
	job.Close()
	checkLeaks()
}

func cancelledClose(t *testing.T, open Open) {
	checkLeaks := leakCheck(t)
	job, stopped := newStoppableJob(t, open, 2)
	a := job[0]
	stopped.stop(a)
	var done transport.Pending
	require.NoError(t, a.Channel.Get(1, Heap(0), memory.Pointer(a.Local), memory.Contiguous(8), &done))
	a.Cancelled.Store(true)
	err := a.Close(func() error {
		t.Error("the barrier would wait for a peer that does not answer")
		return nil
	})
	assert.ErrorIs(t, err, ErrCancelled)
	assert.Error(t, done.Err())
	assert.Error(t, a.Channel.Atomic(1, Heap(0), Add(1), nil, nil))
	job[1].MayFail()
	stopped.resume()
	job.Close()
	checkLeaks()
}
