package devicetest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/memory"
	"goshmem/tests/harness/seeded"
)

// area is the size of each range that the model follows.
const area = 96 << 10

// transfers checks that random puts and gets, from every kind of local memory, leave what plain copies in the same
// order would. Each PE has an area on each peer.
func transfers(f *fixture) {
	f.openFixed()
	inHeap := f.at(fixedSize - 2*area)
	locals := []unsafe.Pointer{f.pageable(2 * area), f.pinned(2 * area), f.onDevice(2 * area), inHeap}
	for i, local := range locals {
		require.Equal(f, i >= 2, f.heap.Holds(local), "buffer %d", i)
	}
	f.compareWithModel(locals, uint64(f.rank)*area)

	boundaries := f.openWithBoundaries(f.size + 2)
	putsSpan := f.at(boundaries[f.size] - area/2)
	getsSpan := f.at(boundaries[f.size+1] - area - area/2)
	f.compareWithModel(append(locals, putsSpan, getsSpan), boundaries[f.rank]-area/2)
}

func transfersWithoutKernels(f *fixture) {
	boundaries := f.openWithBoundaries(f.size + 1)
	f.engine.WithoutKernels(func() {
		locals := []unsafe.Pointer{f.onDevice(2 * area), f.at(boundaries[f.size] - area/2)}
		f.compareWithModel(locals, boundaries[f.rank]-area/2)
		f.store(locals[0], Pattern(1, area))
		f.must(f.heap.Copy(locals[1], locals[0], area))
		f.requireSame(Pattern(1, area), f.load(locals[1], area), "after Copy")
	})
}

// compareWithModel puts from the first area of a local buffer and gets into the second.
func (f *fixture) compareWithModel(locals []unsafe.Pointer, offset uint64) {
	random := rand.New(rand.NewPCG(seeded.Seed(), uint64(f.rank)))
	for round := range 8 * len(locals) {
		target := random.IntN(f.size)
		local := locals[round%len(locals)]
		remoteModel := Pattern(round, area)
		localModel := Pattern(round+1, 2*area)
		f.store(local, localModel)
		f.must(f.queue.Put(target, offset, memory.Pointer(slices.Clone(remoteModel)), memory.Contiguous(area)))
		if round%3 == 0 {
			f.must(f.queue.Drain(nil))
		}
		for range 10 {
			isPut := random.IntN(2) == 0
			aligned := random.IntN(2) == 0 || (isPut && target != f.rank)
			shape := randomShape(random)
			if aligned {
				shape.RemotePitch = memory.AlignUp(shape.RemotePitch, f.alignment)
				shape.Rows = min(shape.Rows, area/shape.RemotePitch)
			}
			slack := area - shape.Rows*max(shape.LocalPitch, shape.RemotePitch)
			here := random.Uint64N(slack + 1)
			there := random.Uint64N(slack + 1)
			if aligned {
				there = f.alignDown(there)
			}
			if random.IntN(2) == 0 {
				here = f.alignDown(here)
			}
			remote := memory.Pointer(remoteModel[there:])
			if isPut {
				f.must(f.queue.Put(target, offset+there, unsafe.Add(local, here), shape))
				memory.CopyRows(remote, shape.RemotePitch, memory.Pointer(localModel[here:]), shape.LocalPitch, shape.Rows, shape.RowBytes)
			} else {
				f.must(f.queue.Get(target, offset+there, unsafe.Add(local, area+here), shape))
				memory.CopyRows(memory.Pointer(localModel[area+here:]), shape.LocalPitch, remote, shape.RemotePitch, shape.Rows, shape.RowBytes)
			}
		}
		remote := make([]byte, area)
		f.must(f.queue.Get(target, offset, memory.Pointer(remote), memory.Contiguous(area)))
		f.must(f.queue.Drain([]int{target}))
		f.requireSame(remoteModel, remote, "on the target, round", round)
		f.requireSame(localModel, f.load(local, 2*area), "locally, round", round)
	}
}

// randomShape fits in an area.
func randomShape(random *rand.Rand) memory.Shape {
	shape := memory.Shape{RowBytes: 1 + random.Uint64N(2<<random.IntN(14))}
	shape.LocalPitch = shape.RowBytes + random.Uint64N(1<<random.IntN(12))
	shape.RemotePitch = shape.RowBytes + random.Uint64N(1<<random.IntN(12))
	widest := max(shape.LocalPitch, shape.RemotePitch)
	shape.Rows = 1 + random.Uint64N(area/widest)>>random.IntN(8)
	return shape
}

// orderPerPeer overwrites ever shorter starts of one range by routes of different speeds, so any overtaking shows.
func orderPerPeer(f *fixture) {
	const puts, n = 12, 96 << 10
	f.openFixed()
	kinds := []func(uint64) unsafe.Pointer{f.onDevice, f.pinned, f.pageable}
	want := make([]byte, n)
	var sources []unsafe.Pointer
	for i := range puts {
		data := Pattern(i, n>>i)
		sources = append(sources, kinds[i%len(kinds)](n))
		f.store(sources[i], data)
		copy(want, data)
	}
	for i, source := range sources {
		for pe := range f.size {
			f.must(f.queue.Put(pe, uint64(f.rank)*n, source, memory.Contiguous(n>>i)))
		}
	}
	f.must(f.queue.Drain([]int{f.next()}))
	f.barrier()
	f.requireSame(want, f.load(f.at(uint64(f.previous())*n), n), "from the PE that has drained")
	f.must(f.queue.Drain(nil))
	f.barrier()
	for pe := range uint64(f.size) {
		f.requireSame(want, f.load(f.at(pe*n), n), "from PE", pe)
	}
}

// threads has half of them share a queue, and gives the others their own.
func threads(f *fixture) {
	f.openFixed()
	live := f.live()
	var running sync.WaitGroup
	for thread := range 16 {
		queue := f.queue
		if thread%2 == 1 {
			var err error
			queue, err = f.heap.NewQueue()
			f.must(err)
			f.release.Add(queue.Close)
		}
		running.Go(func() {
			for round := range 20 {
				f.assertRoundTrip(queue, uint64(thread)*roundTripSize, thread+round)
				rows := f.at(fixedSize/2 + uint64(thread)*roundTripSize)
				assert.NoError(f, f.heap.(device.RowCopier).CopyRows(rows, 16, f.pageable(32), 8, 4, 8))
			}
		})
	}
	running.Wait()
	if f.streamsReady {
		assert.Equal(f, live, f.live(), "objects of the driver")
	}
}

const roundTripSize = 79 * 64 // aligned for any driver

// assertRoundTrip may be called from any goroutine.
func (f *fixture) assertRoundTrip(queue device.Queue, offset uint64, seed int) {
	data := Pattern(seed, roundTripSize)
	back := make([]byte, roundTripSize)
	assert.NoError(f, queue.Put(f.next(), offset, memory.Pointer(data), memory.Contiguous(roundTripSize)))
	assert.NoError(f, queue.Get(f.next(), offset, memory.Pointer(back), memory.Contiguous(roundTripSize)))
	assert.NoError(f, queue.Drain(nil))
	assert.Equal(f, data, back)
}

// localCopies checks CopyRows and Zero, on ranges that span two allocations if the heap can grow.
func localCopies(f *fixture) {
	const rows, width, span = 1000, 12, 1000 * 24
	boundaries := f.openWithBoundaries(2)
	symmetric := f.at(boundaries[0] - span/2 - 5)
	for i, other := range []unsafe.Pointer{f.pageable(span), f.pinned(span), f.onDevice(span), f.at(boundaries[1] - 1001)} {
		for _, c := range []struct{ to, from unsafe.Pointer }{{symmetric, other}, {other, symmetric}} {
			source := Pattern(1, span)
			want := Pattern(2, span)
			f.store(c.to, want)
			f.store(c.from, source)
			memory.CopyRows(memory.Pointer(want), 24, memory.Pointer(source), 16, rows, width)
			f.must(f.heap.(device.RowCopier).CopyRows(c.to, 24, c.from, 16, rows, width))
			f.requireSame(want, f.load(c.to, span), "with buffer", i)
		}
	}
	want := Pattern(3, 100)
	f.store(f.at(boundaries[0]-50), want)
	clear(want[1:99])
	f.must(f.heap.Zero(boundaries[0]-49, 98))
	f.requireSame(want, f.load(f.at(boundaries[0]-50), 100), "after Zero")
}

func badTransfers(f *fixture) {
	f.openGrowing()
	end := f.heap.Backed()
	_, onStream := f.heap.PutOnStream(0, 0, end, f.at(0), 1)
	for i, err := range []error{
		f.queue.Put(1, 0, f.at(0), memory.Contiguous(1)),
		f.queue.Put(0, end, f.at(0), memory.Contiguous(1)),
		f.queue.Get(0, 8, f.at(0), memory.Contiguous(math.MaxUint64)),
		f.queue.Get(0, 0, f.at(0), memory.Shape{Rows: 3, RowBytes: 1, LocalPitch: 1, RemotePitch: 1 << 63}),
		f.queue.Put(0, 0, f.at(0), memory.Shape{Rows: 2, RowBytes: 8, LocalPitch: 4, RemotePitch: 8}),
		f.heap.Zero(end-1, 2),
		onStream,
	} {
		assert.ErrorIs(f, err, device.ErrInvalid, "case %d", i)
	}
	f.ring(0, 1)
	f.must(f.heap.Close())
	assert.ErrorIs(f, f.queue.Put(0, 0, f.pageable(1), memory.Contiguous(1)), device.ErrInvalid)
	assert.ErrorIs(f, f.heap.Grow(1), device.ErrInvalid)
}

func reductions(f *fixture) {
	const elements = 3000 // several chunks, the last of them partial
	single := math.Float32bits
	boundaries := f.openWithBoundaries(2)
	from := boundaries[0] - 1000
	to := boundaries[1] - 2000
	reducer := f.queue.(device.Reducer)
	for _, c := range []struct {
		element       memory.Element
		operands      [3]uint32
		sum, min, max uint32
	}{
		{memory.Int8, [3]uint32{100, 0xFE, 100}, 198, 0xFE, 100},
		{memory.Int16, [3]uint32{300, 0xFFFF, 7}, 306, 0xFFFF, 300},
		{memory.Int32, [3]uint32{1 << 20, 0xFFFFFFFE, 5}, 1<<20 + 3, 0xFFFFFFFE, 1 << 20},
		{memory.Float16, [3]uint32{0x3C00, 0xC000, 0x4400}, 0x4200, 0xC000, 0x4400},  // 1, -2, 4
		{memory.BFloat16, [3]uint32{0x3F80, 0xC000, 0x4080}, 0x4040, 0xC000, 0x4080}, // the same
		{memory.Float32, [3]uint32{single(1e8), single(-1e8), single(1)}, single(1), single(-1e8), single(1e8)},
	} {
		n := elements * c.element.Size()
		fill := func(bits uint32) []byte {
			return slices.Repeat(binary.LittleEndian.AppendUint32(nil, bits)[:c.element.Size()], elements)
		}
		f.barrier()
		f.store(f.at(from), fill(c.operands[f.rank]))
		f.barrier()
		for op, want := range map[memory.Reduction]uint32{memory.Sum: c.sum, memory.Min: c.min, memory.Max: c.max} {
			err := reducer.Reduce(to, from, n, []int{0, 1, 2}, op, c.element)
			if !reducer.CanReduce(op, c.element) {
				require.ErrorIs(f, err, device.ErrNotSupported)
				continue
			}
			f.must(err)
			f.requireSame(fill(want), f.load(f.at(to), n), op, c.element)
		}
	}
}
