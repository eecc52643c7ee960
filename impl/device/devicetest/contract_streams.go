package devicetest

import (
	"context"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/diag"
)

// newStream makes an application's stream, which release destroys.
func (f *fixture) newStream(release *engine.Cleanup) (stream device.Stream) {
	f.call(func() (err error) {
		stream, err = f.driver.CreateStream()
		return err
	})
	release.Add(func() error {
		return f.engine.WithContext(func() error { return f.driver.DestroyStream(stream) })
	})
	return stream
}

func (f *fixture) synchronise(stream device.Stream) {
	f.Helper()
	f.call(func() error { return f.driver.SynchronizeStream(stream) })
}

// openForWork opens a heap, and reports whether streams can wait for the host.
func (f *fixture) openForWork() bool {
	f.openFixed()
	if values, ok := f.driver.(engine.StreamValues); ok && values.CheckStreamValues() == nil {
		return true
	}
	assert.ErrorIs(f, f.heap.OnStream(0, nil), device.ErrNotSupported)
	return false
}

func (f *fixture) enqueued(done bool, err error) bool {
	f.Helper()
	f.must(err)
	return done
}

func copiesOnStream(f *fixture) {
	const n = 128
	offset := f.openWithBoundaries(1)[0] - n/2
	stream := f.newStream(&f.release)
	source := f.onDevice(n)
	back := f.onDevice(n)
	f.store(source, Pattern(f.rank, n))
	assert.True(f, f.enqueued(f.heap.PutOnStream(stream, f.next(), offset, source, n)))
	assert.True(f, f.enqueued(f.heap.GetOnStream(stream, f.next(), offset, back, n)))
	assert.True(f, f.enqueued(f.heap.PutOnStream(stream, f.next(), offset, nil, 0)))
	assert.False(f, f.enqueued(f.heap.PutOnStream(stream, f.next(), offset, f.pageable(n), n)), "pageable memory would block")
	assert.Equal(f, f.alignment == 1, f.enqueued(f.heap.GetOnStream(stream, f.next(), offset+1, unsafe.Add(back, 1), 1)), "an odd address")
	assert.False(f, f.enqueued(f.heap.PutOnStream(stream, f.size, offset, source, n)), "no such PE is mapped")
	f.synchronise(stream)
	f.barrier()
	assert.Equal(f, Pattern(f.previous(), n), f.load(f.at(offset), n))
	assert.Equal(f, Pattern(f.rank, n), f.load(back, n))
}

// marks leaves some unanswered for the engine's closing to release.
func marks(f *fixture) {
	const n, abandoned = 64, 200
	f.openFixed()
	stream := f.newStream(&f.release)
	source := f.onDevice(n)
	f.store(source, Pattern(1, n))
	mark := func() func() (bool, error) {
		reached, err := f.heap.Mark(stream)
		f.must(err)
		return reached
	}
	require.True(f, f.enqueued(f.heap.PutOnStream(stream, 0, 0, source, n)))
	reached := mark()
	for !f.enqueued(reached()) {
		runtime.Gosched()
	}
	assert.Equal(f, Pattern(1, n), f.load(f.at(0), n))
	assert.True(f, f.enqueued(reached()), "the test can be repeated")

	before := f.live()
	for range abandoned {
		reached = mark()
		f.synchronise(stream)
	}
	assert.Less(f, f.live()-before, abandoned/4, "events of abandoned marks")
	f.must(f.release.Run())
	_, err := reached()
	assert.ErrorIs(f, err, device.ErrInvalid)
}

// workInStreamOrder has the default stream set a byte, the host count it up, and the stream copy it away.
func workInStreamOrder(f *fixture) {
	const rounds, perRound = 200, 4 // more tasks than a stream may hold
	if !f.openForWork() {
		return
	}
	counter := f.onDevice(8)
	ran := 0
	for round := range byte(rounds) {
		f.call(func() error { return f.driver.(engine.StreamValues).WriteValue(0, uintptr(counter), uint64(round)) })
		for range perRound {
			f.must(f.heap.OnStream(0, func(context.Context) {
				var value byte
				assert.NoError(f, f.heap.Copy(unsafe.Pointer(&value), counter, 1))
				assert.Equal(f, round+byte(ran%perRound), value)
				value++
				assert.NoError(f, f.heap.Copy(counter, unsafe.Pointer(&value), 1))
				ran++
			}))
		}
		require.True(f, f.enqueued(f.heap.PutOnStream(0, 0, uint64(round)*f.alignment, counter, 1)))
	}
	f.synchronise(0)
	for round := range uint64(rounds) {
		assert.Equal(f, []byte{byte(round + perRound)}, f.load(f.at(round*f.alignment), 1))
	}
	f.must(f.release.Run()) // the race detector cannot see that a real stream has waited for the work
	assert.Equal(f, rounds*perRound, ran)
}

func workHoldsOnlyItsStream(f *fixture) {
	if !f.openForWork() {
		return
	}
	waiter := f.newStream(&f.release)
	waker := f.newStream(&f.release)
	source := f.onDevice(1)
	f.store(source, []byte{1})
	f.must(f.heap.Zero(0, 2*f.alignment))
	flags := func() []byte { return append(f.load(f.at(0), 1), f.load(f.at(f.alignment), 1)...) }
	waiting, woken := make(chan struct{}), make(chan struct{})
	f.must(f.heap.OnStream(waiter, func(context.Context) {
		close(waiting)
		<-woken
	}))
	require.True(f, f.enqueued(f.heap.PutOnStream(waiter, 0, 0, source, 1)))
	<-waiting
	require.True(f, f.enqueued(f.heap.PutOnStream(waker, 0, f.alignment, source, 1)))
	f.synchronise(waker)
	assert.Equal(f, []byte{0, 1}, flags())
	f.must(f.heap.OnStream(waker, func(context.Context) { close(woken) }))
	f.synchronise(waiter)
	assert.Equal(f, []byte{1, 1}, flags())
}

// workOnManyStreams uses more streams, two at a time, than the engine has semaphores.
func workOnManyStreams(f *fixture) {
	const pairs = 1030
	if !f.openForWork() {
		return
	}
	var ran atomic.Int64
	for range pairs {
		var streams engine.Cleanup
		for range 2 {
			f.must(f.heap.OnStream(f.newStream(&streams), func(context.Context) { ran.Add(1) }))
		}
		f.must(streams.Run())
	}
	assert.EqualValues(f, 2*pairs, ran.Load())
}

func closeCancelsWork(f *fixture) {
	if !f.openForWork() {
		return
	}
	waiting := make(chan struct{})
	f.must(f.heap.OnStream(0, func(ctx context.Context) {
		close(waiting)
		<-ctx.Done()
	}))
	unreached := make(chan error, 1)
	f.must(f.heap.OnStream(0, func(ctx context.Context) { unreached <- ctx.Err() }))
	<-waiting
	f.must(f.release.Run())
	assert.ErrorIs(f, <-unreached, context.Canceled)
	f.synchronise(0)
	assert.Equal(f, diag.Cancelled, diag.CodeOf(f.heap.OnStream(0, nil)))
}
