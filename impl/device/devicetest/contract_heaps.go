package devicetest

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// sharingCalls are where a test makes one PE of three fail. The second import leaves it a first to undo.
var sharingCalls = []struct {
	name string
	nth  int
}{{"Allocate", 1}, {"Export", 1}, {"Import", 1}, {"Import", 2}}

// failOn sets one PE's fault, and clears that of the others.
func (f *fixture) failOn(pe int, fault fault) {
	f.fault = nil
	if f.rank == pe {
		f.fault = fault
	}
}

// requireAgreed checks that all PEs have the same failure, of one PE.
func (f *fixture) requireAgreed(err error, pe int) {
	f.Helper()
	failure, agreed := errors.AsType[*agree.Failure](err)
	require.True(f, agreed, "%v is no agreed failure", err)
	require.Equal(f, pe, failure.PE)
	texts, exchangeErr := agree.Values(f.peers, err.Error(), nil)
	f.must(exchangeErr)
	require.Len(f, slices.Compact(texts), 1)
}

func growth(f *fixture) {
	const reserved = unit + 1
	f.open(engine.HeapOptions{Size: fixedSize, GrowTo: capacity, Reserved: reserved})
	layout := f.heap.Layout()
	peerBase := f.heap.PeerBase(f.next())
	if layout.Capacity == capacity {
		require.GreaterOrEqual(f, f.heap.Backed(), uint64(reserved))
		require.LessOrEqual(f, f.heap.Backed(), uint64(2*unit))
	} else {
		require.EqualValues(f, fixedSize, layout.Capacity)
		require.EqualValues(f, fixedSize, f.heap.Backed())
	}
	f.ring(0, 1)

	steps := 0
	for size := uint64(0); size <= min(layout.Capacity, 32*unit); size += unit / 2 {
		before := f.heap.Backed()
		f.must(f.heap.Grow(size))
		backed := f.heap.Backed()
		require.GreaterOrEqual(f, backed, size)
		if size <= before {
			require.Equal(f, before, backed)
			continue
		}
		steps++
		f.ring(before-500, steps)
		f.ring(backed-1000, steps)
	}
	assert.Less(f, steps, 16, "small requests must not make an allocation each")
	f.requireSame(Pattern(1+f.previous(), 1000), f.load(f.at(0), 1000), "in the memory from before")
	assert.Equal(f, layout, f.heap.Layout())
	assert.Equal(f, peerBase, f.heap.PeerBase(f.next()))

	err := f.heap.Grow(layout.Capacity + 1)
	f.requireAgreed(err, 0)
	assert.ErrorIs(f, err, device.ErrOutOfMemory)
	err = f.heap.Grow(uint64(f.rank / 2))
	f.requireAgreed(err, 2)
	assert.Equal(f, diag.Mismatch, diag.CodeOf(err))
}

func growthDuringTransfers(f *fixture) {
	f.openGrowing()
	var grown atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for round := 0; round < 10 || !grown.Load(); round++ {
			f.assertRoundTrip(f.queue, f.heap.Backed()-roundTripSize, round)
		}
	})
	for size := uint64(unit); size <= fixedSize; size += unit {
		assert.NoError(f, f.heap.Grow(size))
	}
	grown.Store(true)
	running.Wait()
}

func failedGrowth(f *fixture) {
	if !f.openGrowing() {
		return
	}
	f.must(f.heap.Grow(fixedSize))
	f.ring(0, 0) // makes the streams and buffers that later ones use
	backed := f.heap.Backed()
	live := f.live()
	for i, call := range sharingCalls {
		for _, kind := range []error{device.ErrOutOfMemory, device.ErrNotSupported} {
			f.failOn(1, failFrom(call.name, call.nth, kind))
			err := f.heap.Grow(backed + 1)
			f.requireAgreed(err, 1)
			require.ErrorIs(f, err, kind)
			require.Equal(f, backed, f.heap.Backed())
			require.Equal(f, live, f.live(), "objects of the driver after %v", err)
			f.ring(backed-1000, i)
		}
	}

	f.failOn(2, func(_ string, size uint64) error {
		if size > unit {
			return device.ErrOutOfMemory
		}
		return nil
	})
	f.must(f.heap.Grow(backed + unit))
	assert.Equal(f, backed+unit, f.heap.Backed(), "a full device gives what was asked for, and no more")
	f.ring(backed-500, 9)
}

func failedOpening(f *fixture) {
	live := f.live()
	requireFailure := func(err, kind error) {
		f.Helper()
		f.requireAgreed(err, 1)
		require.ErrorIs(f, err, kind)
		require.Equal(f, live, f.live(), "objects of the driver after %v", err)
	}
	// open has PE 1 use other options than the rest.
	open := func(onPE1 engine.HeapOptions) error {
		options := engine.HeapOptions{Size: unit}
		if f.rank == 1 {
			options = onPE1
		}
		_, err := f.tryOpen(options)
		return err
	}
	for _, call := range sharingCalls {
		for _, reason := range []error{device.ErrOutOfMemory, errors.New("driver error")} {
			f.failOn(1, failFrom(call.name, call.nth, reason))
			heap, err := f.tryOpen(engine.HeapOptions{Size: unit}) // by the next way of sharing
			f.must(err)
			f.must(heap.Close())
			require.Equal(f, live, f.live(), "objects of the driver after %v in %s", reason, call.name)
		}
	}
	f.noFallback = true
	for _, call := range sharingCalls {
		f.failOn(1, failFrom(call.name, call.nth, device.ErrOutOfMemory))
		requireFailure(open(engine.HeapOptions{Size: unit}), device.ErrOutOfMemory)
	}
	f.fault = nil
	f.noFallback = false
	requireFailure(open(engine.HeapOptions{Size: 2 * unit}), device.ErrInvalid)
	requireFailure(open(engine.HeapOptions{Size: unit, GrowTo: capacity}), device.ErrInvalid)
	failToPublish := func(*engine.Heap, *engine.Cleanup) error { return device.ErrNoDevice }
	requireFailure(open(engine.HeapOptions{Size: unit, Publish: failToPublish}), device.ErrNoDevice)

	var err error
	if f.rank == 1 {
		_, err = device.Refuse(device.ErrNoRuntime)(f.peers)
	} else {
		_, err = f.tryOpen(engine.HeapOptions{Size: unit})
	}
	requireFailure(err, device.ErrNoRuntime)

	f.failOn(1, failFrom("Import", 2, device.ErrNotSupported))
	f.openFixed() // all PEs take the next way of sharing
	f.ring(0, 1)
}

func unmappedPeers(f *fixture) {
	f.open(engine.HeapOptions{Size: fixedSize, GrowTo: capacity, Private: true})
	f.must(f.heap.Grow(fixedSize))
	assert.Equal(f, f.heap.Layout().Base, f.heap.PeerBase(f.rank))
	assert.Zero(f, f.heap.PeerBase(f.next()))
	assert.ErrorIs(f, f.queue.Put(f.next(), 0, f.at(0), memory.Contiguous(1)), device.ErrInvalid)
	assert.False(f, f.enqueued(f.heap.PutOnStream(0, f.next(), 0, f.at(0), 1)))
	f.store(f.at(fixedSize-8), Pattern(1, 8))
	assert.Equal(f, Pattern(1, 8), f.load(f.at(fixedSize-8), 8))
}
