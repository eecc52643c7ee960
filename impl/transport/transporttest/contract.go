package transporttest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/tests/harness/seeded"
)

// Traits are where engines may differ.
type Traits struct {
	// OneSided engines may give a peer up when a wait fails while they transfer to memory that they have used before.
	OneSided bool
}

// Contract checks an engine against the promises of package transport.
func Contract(t *testing.T, open Open, traits Traits) {
	for _, test := range []struct {
		name string
		size int
		run  func(*testing.T, Job)
	}{
		{"contiguous", 2, contiguous}, {"rows", 2, rows}, {"atomics", 2, atomics}, {"signal follows data", 2, signalFollowsData},
		{"fence", 2, fence}, {"no further call", 2, noFurtherCall}, {"mutual flood", 2, MutualFlood}, {"threads", 4, threads},
		{"sleep", 2, sleep}, {"idle", 2, idle}, {"no allocation", 2, noAllocation}, {"bad address", 2, badAddress},
		{"close delivers", 2, closeDelivers}, {"dead peer", 2, deadPeer},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, NewJob(t, open, test.size)) })
	}
	t.Run("independent channels", func(t *testing.T) { independentChannels(t, open) })
	t.Run("bad addresses", func(t *testing.T) { badPeerAddresses(t, open) })
	t.Run("cancelled", func(t *testing.T) { cancelled(t, open, traits) })
	t.Run("after a death", func(t *testing.T) { afterADeath(t, open) })
	t.Run("cancelled close", func(t *testing.T) { cancelledClose(t, open) })
	t.Run("nothing left", func(t *testing.T) { nothingLeft(t, open) })
}

// Fill writes bytes that depend on a seed.
func Fill(b []byte, seed uint64) []byte {
	for i := range min(len(b), 4099) {
		seed = seed*6364136223846793005 + 1442695040888963407
		b[i] = byte(seed >> 56)
	}
	for n := 4099; n < len(b); n *= 2 {
		copy(b[n:], b[:n])
	}
	return b
}

func contiguous(t *testing.T, job Job) {
	a, b := job[0], job[1]
	for segment := range memory.Segment(memory.Segments) {
		for i, n := range []int{0, 1, 4, 8, 13, 8192, 8193, 64 << 10, 64<<10 + 1, 256<<10 + 3, 5<<20 + 1} {
			// The largest crosses 32 MiB, where an engine may split a segment.
			at := memory.Address{Segment: segment, Offset: 30<<20 + uint64(i)}
			remote := b.Segments[segment][at.Offset-1:][:n+2]
			clear(remote)
			source := Fill(a.Local[3:][:n], uint64(i))
			want := append(append([]byte{0}, source...), 0)
			a.Put(1, at, source)
			clear(source)
			a.Quiet(a.Channel)
			require.True(t, bytes.Equal(want, remote), "put of %d bytes to segment %d", n, segment)

			clear(a.Local[:n+4])
			a.Get(1, at, source)
			require.True(t, bytes.Equal(want, a.Local[2:][:n+2]), "get of %d bytes from segment %d", n, segment)
		}
	}
}

func rows(t *testing.T, job Job) {
	a, b := job[0], job[1]
	for _, segment := range []memory.Segment{memory.Heap, memory.Device} {
		for i, shape := range []memory.Shape{
			{Rows: 1024, RowBytes: 8, LocalPitch: 8, RemotePitch: 16},
			{Rows: 40000, RowBytes: 4, LocalPitch: 12, RemotePitch: 4},
			{Rows: 777, RowBytes: 101, LocalPitch: 103, RemotePitch: 107},
			{Rows: 5, RowBytes: 300 << 10, LocalPitch: 301 << 10, RemotePitch: 400 << 10},
			{Rows: 9, RowBytes: 16, LocalPitch: 16, RemotePitch: 16},
			{Rows: 1, RowBytes: 16},
			{Rows: 0, RowBytes: 8, LocalPitch: 8, RemotePitch: 16},
			{Rows: 3, RowBytes: 0, LocalPitch: 8, RemotePitch: 16},
		} {
			const span = 2 << 20
			at, remote, local := memory.Address{Segment: segment}, b.Segments[segment][:span], a.Local[:span]
			want := bytes.Clone(remote)
			memory.CopyRows(memory.Pointer(want), shape.RemotePitch, memory.Pointer(Fill(local, uint64(i))), shape.LocalPitch, shape.Rows, shape.RowBytes)
			var done transport.Pending
			assert.NoError(t, a.Channel.Put(1, at, memory.Pointer(local), shape, &done))
			a.Wait(done.Done)
			clear(local)
			a.Quiet(a.Channel)
			require.True(t, bytes.Equal(want, remote), "put %+v to segment %d", shape, segment)

			clear(want)
			memory.CopyRows(memory.Pointer(want), shape.LocalPitch, memory.Pointer(remote), shape.RemotePitch, shape.Rows, shape.RowBytes)
			assert.NoError(t, a.Channel.Get(1, at, memory.Pointer(local), shape, nil))
			a.Quiet(a.Channel)
			require.True(t, bytes.Equal(want, local), "get %+v from segment %d", shape, segment)
		}
	}
}

func atomics(t *testing.T, job Job) {
	a, b := job[0], job[1]
	random := rand.New(rand.NewPCG(seeded.Seed(), 2))
	for _, segment := range []memory.Segment{memory.Control, memory.Heap, memory.Device} {
		at := memory.Address{Segment: segment, Offset: 64}
		var model uint64
		for range 300 {
			op := memory.Atomic{Op: memory.AtomicOp(random.IntN(memory.AtomicOps)), Width: 4 << random.IntN(2), Operand: random.Uint64()}
			if random.IntN(2) == 0 {
				op.Compare = model
			}
			if want := op.Apply(unsafe.Pointer(&model)); random.IntN(2) == 0 {
				require.Equal(t, want, a.Fetch(1, at, op), "%+v", op)
			} else {
				a.Post(1, at, op)
			}
		}
		a.Quiet(a.Channel)
		require.Equal(t, model, b.Word(at))
	}
}

// exchange has PE 0 deliver data and then set a flag, and PE 1 check the data as soon as it sees the flag.
func exchange(t *testing.T, job Job, deliver func(data []byte, flag memory.Address, round uint64)) {
	flag, sizes := Heap(8<<20), []int{0, 8, 2048, 20 << 10, 1 << 20}
	job.Each(func(rank int, pe *PE) {
		for round := uint64(1); round <= 40; round++ {
			data := Fill(pe.Local[:sizes[round%5]], round)
			if rank == 0 {
				deliver(data, flag, round)
			}
			pe.Wait(func() bool { return pe.Word(flag) == round })
			if rank == 1 {
				assert.True(t, bytes.Equal(data, pe.Segments[memory.Heap][:len(data)]), "round %d", round)
				pe.Post(0, flag, Set(round))
			}
		}
	})
}

func signalFollowsData(t *testing.T, job Job) {
	exchange(t, job, func(data []byte, flag memory.Address, round uint64) {
		var done transport.Pending
		assert.NoError(t, job[0].Channel.PutSignal(1, Heap(0), memory.Pointer(data), uint64(len(data)), flag, Set(round), &done))
		job[0].Wait(done.Done)
	})
}

func fence(t *testing.T, job Job) {
	a := job[0]
	stale := Fill(a.Local[4<<20:][:1<<20], 0)
	exchange(t, job, func(data []byte, flag memory.Address, round uint64) {
		var done transport.Pending
		for _, part := range [][]byte{stale, stale[:100], data} {
			assert.NoError(t, a.Channel.Put(1, Heap(0), memory.Pointer(part), memory.Contiguous(uint64(len(part))), &done))
			a.Channel.Fence()
		}
		a.Put(1, flag, memory.Bytes(unsafe.Pointer(&round), 8))
		a.Wait(done.Done)
	})
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, Patience, time.Millisecond)
}

func noFurtherCall(t *testing.T, job Job) {
	a, b := job[0], job[1]
	for round := uint64(1); round <= 6; round++ {
		time.Sleep(time.Duration(round%3) * 5 * time.Millisecond)
		if round%2 == 0 {
			a.Progress()
			b.Progress()
		}
		a.Post(1, Heap(0), Add(1))
		eventually(t, func() bool { return b.Word(Heap(0)) == round })
	}
	var done transport.Pending
	assert.NoError(t, a.Channel.PutSignal(1, Heap(64), memory.Pointer(a.Local), 8<<20, Heap(8), Set(1), &done))
	eventually(t, func() bool { return b.Word(Heap(8)) == 1 && done.Done() })
}

// MutualFlood has two PEs issue far more than their queues hold, of every kind and without waiting, and checks that
// each operation took effect once and in order.
func MutualFlood(t *testing.T, job Job) {
	const rounds, block = 30000, 100 << 10
	job.Each(func(rank int, pe *PE) { Fill(pe.Segments[memory.Heap][1<<20:][:block], uint64(rank)) })
	job.Each(func(rank int, pe *PE) {
		peer := 1 - rank
		fetched := unsafe.Slice((*uint64)(memory.Pointer(pe.Local)), rounds)
		source := pe.Local[1<<20:][:block]
		slot := func(i uint64) uint64 { return 2<<20 + i/200*block }
		for i := range uint64(rounds) {
			pe.Post(peer, Heap(0), Add(1))
			assert.NoError(t, pe.Channel.Atomic(peer, Heap(0), Add(1), unsafe.Pointer(&fetched[i]), nil))
			if i%200 == 0 {
				assert.NoError(t, pe.Channel.Get(peer, Heap(1<<20), memory.Pointer(pe.Local[slot(i):]), memory.Contiguous(block), nil))
				pe.Put(peer, Heap(slot(i)), Fill(source, i))
			}
		}
		pe.Quiet(pe.Channel)
		read := Fill(make([]byte, block), uint64(peer))
		for i := range uint64(rounds) {
			intact := i%200 != 0 || bytes.Equal(read, pe.Local[slot(i):][:block]) &&
				bytes.Equal(Fill(source, i), job[peer].Segments[memory.Heap][slot(i):][:block])
			if fetched[i] != 2*i+1 || !intact {
				t.Errorf("PE %d, round %d: fetched %d, blocks intact: %v", rank, i, fetched[i], intact)
				return
			}
		}
	})
}

func threads(t *testing.T, job Job) {
	const workers, rounds = 3, 100
	job.Each(func(rank int, pe *PE) {
		var group sync.WaitGroup
		for worker := range workers {
			group.Go(func() {
				channel := pe.Channel
				if worker == 0 {
					channel = pe.NewChannel()
					defer channel.Close()
				}
				for i := range rounds * (len(job) - 1) {
					peer := (rank + 1 + i%(len(job)-1)) % len(job)
					assert.NoError(t, channel.Atomic(peer, Heap(0), Add(1), nil, nil))
					if i%7 == 0 {
						pe.Fetch(peer, Heap(0), Add(0))
					}
				}
				pe.Quiet(channel)
			})
		}
		group.Wait()
	})
	for _, pe := range job {
		assert.EqualValues(t, workers*rounds*(len(job)-1), pe.Word(Heap(0)))
	}
}

func sleep(t *testing.T, job Job) {
	a, b := job[0], job[1]
	start := time.Now()
	for round := uint64(1); round <= 20; round++ {
		time.AfterFunc(time.Duration(round)*100*time.Microsecond, func() { a.Post(1, Heap(0), Set(round)) })
		for b.Progress(); b.Word(Heap(0)) != round; {
			b.Sleep(Patience)
		}
		require.Less(t, time.Since(start), Patience, "an arrival did not end Sleep")
	}
}

// idle counts context switches, which unlike CPU time do not depend on the machine's speed.
func idle(t *testing.T, job Job) {
	job[0].Fetch(1, Heap(0), Add(1))
	eventually(t, func() bool {
		var before, after unix.Rusage
		err := unix.Getrusage(unix.RUSAGE_SELF, &before)
		time.Sleep(200 * time.Millisecond)
		err = errors.Join(err, unix.Getrusage(unix.RUSAGE_SELF, &after))
		spinning := after.Utime.Nano()+after.Stime.Nano()-before.Utime.Nano()-before.Stime.Nano() > 20e6
		return err == nil && after.Nvcsw-before.Nvcsw < 30 && !spinning
	})
}

func noAllocation(t *testing.T, job Job) {
	a := job[0]
	var done transport.Pending
	ready, word := done.Done, memory.Pointer(a.Local)
	round := func() {
		a.check(a.Channel.Put(1, Heap(0), word, memory.Contiguous(8), nil))
		a.check(a.Channel.Atomic(1, Heap(8), Add(1), word, &done))
		a.check(a.Channel.PutSignal(1, Heap(16), word, 8, Heap(24), Set(1), nil))
		a.Channel.Quiet(nil, &done)
		a.Wait(ready)
		a.check(a.Channel.Get(1, Heap(0), word, memory.Contiguous(8), &done))
		a.Wait(ready)
	}
	round()
	assert.Zero(t, testing.AllocsPerRun(500, round))
}

func badAddress(t *testing.T, job Job) {
	job[0].MayFail() // its peer disconnects
	job[0].Put(1, Heap(SegmentBytes-4), Fill(job[0].Local[:8], 1))
	assert.ErrorContains(t, job[1].Fault(), "PE 0 sent an operation that this PE refuses: 8 bytes at offset")
	assert.Zero(t, job[1].Word(Heap(SegmentBytes-8)))
	assert.NoError(t, job[1].Close(func() error { return nil }))
}

func closeDelivers(t *testing.T, job Job) {
	for range 1000 {
		job[0].Post(1, Heap(0), Add(1))
	}
	job.Close()
	assert.EqualValues(t, 1000, job[1].Word(Heap(0)))
}

// deadPeer checks that a PE which has nothing to send learns of it too.
func deadPeer(t *testing.T, job Job) {
	job[1].Fetch(0, Heap(0), Add(1))
	refusal := errors.New("the barrier failed")
	require.ErrorIs(t, job[1].Close(func() error { return refusal }), refusal)
	assert.ErrorContains(t, job[0].Fault(), "PE 1 has ended")
}

func independentChannels(t *testing.T, open Open) {
	job, stopped := newStoppableJob(t, open, 3)
	a := job[0]
	stopped.stop(a)
	var stuck, partial transport.Pending
	other := a.NewChannel()
	assert.NoError(t, other.Atomic(2, Heap(0), Add(1), nil, nil))
	assert.NoError(t, other.Atomic(1, Heap(0), Add(1), nil, nil))
	other.Quiet(nil, &stuck)
	other.Quiet([]int{1}, &partial)
	a.Wait(partial.Done)
	a.Post(1, Heap(0), Add(1))
	a.Quiet(a.Channel)
	assert.False(t, stuck.Done())
	stopped.resume()
	a.Wait(stuck.Done)
}

func badPeerAddresses(t *testing.T, open Open) {
	a := StartJob(t, open, 2)[0]
	assert.ErrorContains(t, a.SetPeers(0, [][]byte{a.Address(), a.Address(), a.Address()}), "the job has 2")
	assert.ErrorContains(t, a.SetPeers(0, [][]byte{a.Address(), nil}), "PE 1")
	assert.ErrorContains(t, a.SetPeers(0, [][]byte{a.Address(), []byte("this is the address of some other engine")}), "PE 1")
}

// leakCheck returns a function that checks that there are no more descriptors and goroutines than now.
func leakCheck(t *testing.T) func() {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	before, goroutines := descriptors(), runtime.NumGoroutine()
	return func() {
		assert.LessOrEqual(t, descriptors(), before)
		eventually(t, func() bool { return runtime.NumGoroutine() <= goroutines+1 }) // the condition has its own
	}
}

func nothingLeft(t *testing.T, open Open) {
	checkLeaks := leakCheck(t)
	job := NewJob(t, open, 3)
	job.Each(func(rank int, pe *PE) {
		for range 3 {
			pe.Get((rank+1)%3, Heap(0), pe.Local[:1<<20])
		}
	})
	job.Close()
	checkLeaks()
}
