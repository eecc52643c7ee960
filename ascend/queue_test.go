package ascend

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// frozen keeps the emulator's streams from doing anything until somebody waits for them.
const frozen = "ACLEMU_DELAY_US=3600000000"

func forEachSharing(t *testing.T, j job, body func(p *pe)) {
	for _, way := range []string{"vmm", "ipc"} {
		t.Run(way, func(t *testing.T) {
			job{pes: j.pes, env: slices.Concat(j.env, []string{"SHMEM_DEVICE_SHARING=" + way})}.run(t, body)
		})
	}
}

func TestDeviceToDevicePutIsOneCopy(t *testing.T) {
	const n = 64 << 20
	forEachSharing(t, job{pes: 2}, func(p *pe) {
		p.withHeap(n, func(s *stack) {
			if p.rank == 0 {
				p.store(s.at(0), pattern(1, n))
				want := map[string]int{"aclrtMemcpyAsync": 1, "tasks": 1, "copies.d2d": 1, "bytes.d2d": n, "bytes.h2d": 0, "bytes.d2h": 0, "bytes.h2h": 0, "aclrtMallocHost": 0}
				p.requireCounts(want, func() {
					require.NoError(p, s.queue.Put(1, s.start, s.at(0), memory.Contiguous(n)))
					require.NoError(p, s.queue.Drain(nil))
				})
			}
			if p.barrier(); p.rank == 1 {
				p.requireSame(pattern(1, n), p.load(s.at(0), n))
			}
		})
	})
}

func TestHostDataTakesTwoPinnedBuffers(t *testing.T) {
	const chunk, chunks = 64 << 10, 9
	const n = chunks*chunk - 5
	job{pes: 2, env: []string{"SHMEM_DEVICE_CHUNK=64k", frozen}}.run(t, func(p *pe) {
		p.withHeap(n, func(s *stack) {
			// The stream is waited for only when a half is needed again, so it always has the other to work on.
			want := map[string]int{"aclrtMallocHost": 2, "copies.h2d": chunks, "bytes.h2d": n, "copies.d2d": chunks, "aclrtSynchronizeEvent": chunks - 2, "aclrtSynchronizeStream": 0}
			p.requireCounts(want, func() {
				require.NoError(p, s.queue.Put(p.next(), s.start, memory.Pointer(pattern(p.rank, n)), memory.Contiguous(n)))
			})
			require.NoError(p, s.queue.Drain(nil))
			back := make([]byte, n)
			p.requireCounts(map[string]int{"aclrtMallocHost": 0, "copies.d2h": chunks, "bytes.d2h": n}, func() {
				require.NoError(p, s.queue.Get(p.next(), s.start, memory.Pointer(back), memory.Contiguous(n)))
				require.NoError(p, s.queue.Drain(nil))
			})
			p.requireSame(pattern(p.rank, n), back)
		})
	})
}

func TestRouteDependsOnSizeAndShape(t *testing.T) {
	job{pes: 2}.run(t, func(p *pe) {
		p.withHeap(16<<20, func(s *stack) {
			host := memory.Pointer(make([]byte, 1<<20))
			rows := func(n, width, pitch uint64) memory.Shape {
				return memory.Shape{Rows: n, RowBytes: width, LocalPitch: pitch, RemotePitch: pitch}
			}
			for _, c := range []struct {
				move  func(int, uint64, unsafe.Pointer, memory.Shape) error
				pe    int
				local unsafe.Pointer
				shape memory.Shape
				want  map[string]int
			}{
				{s.queue.Put, p.rank, host, memory.Contiguous(8), map[string]int{"aclrtMemcpy": 1, "tasks": 0}},
				{s.queue.Get, p.rank, host, memory.Contiguous(1 << 20), map[string]int{"aclrtMemcpy": 0, "tasks": 1}},
				{s.queue.Put, p.next(), s.at(0), rows(1000, 8, 24), map[string]int{"aclrtMemcpy2dAsync": 1, "tasks": 1, "bytes.d2d": 8000}},
				{s.queue.Put, p.next(), s.at(0), rows(2, acl.MaxRowBytes+1, 6<<20), map[string]int{"aclrtMemcpyAsync": 2}},
				{s.queue.Put, p.next(), s.at(0), rows(acl.MaxRows+2, 1, 2), map[string]int{"aclrtMemcpy2dAsync": 2}},
				{s.queue.Get, p.next(), host, rows(1000, 8, 24), map[string]int{"aclrtMemcpy2dAsync": 0, "tasks": 2}},
				{s.queue.Get, p.next(), host, rows(100, 8, 4096), map[string]int{"aclrtMemcpy2dAsync": 1, "bytes.d2h": 800}},
			} {
				p.requireCounts(c.want, func() {
					require.NoError(p, c.move(c.pe, s.start, c.local, c.shape))
					require.NoError(p, s.queue.Drain(nil))
				})
			}
		})
	})
}

func TestEachPeerHasItsOwnStream(t *testing.T) {
	job{pes: 8, env: []string{frozen}}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			slot := func(pe int) uint64 { return uint64(1+pe) * 8 }
			require.NoError(p, s.heap.Zero(s.start, slot(p.size)))
			p.store(s.at(0), pattern(p.rank+1, 8))
			p.barrier()
			p.requireCounts(map[string]int{"aclrtCreateStream": p.size}, func() {
				for pe := range p.size {
					require.NoError(p, s.queue.Put(pe, s.start+slot(p.rank), s.at(0), memory.Contiguous(8)))
				}
			})
			require.NoError(p, s.queue.Drain([]int{p.next()}))
			p.barrier()
			want := make([]byte, 8*p.size)
			copy(want[8*p.previous():], pattern(p.previous()+1, 8))
			require.Equal(p, want, p.load(s.at(slot(0)), uint64(len(want))), "only the drained peer's data has moved")
			p.barrier()
			require.NoError(p, s.queue.Drain(nil))
			p.barrier()
			for pe := range p.size {
				require.Equal(p, pattern(pe+1, 8), p.load(s.at(slot(pe)), 8))
			}
			p.requireCounts(map[string]int{"calls": 0}, func() { require.NoError(p, s.queue.Drain(nil)) })
		})
	})
}

// Random puts and gets, from every kind of local memory, must leave what plain copies in the same order would.
func TestTransfersAgreeWithAModel(t *testing.T) {
	const area = 96 << 10
	forEachSharing(t, job{pes: 3, env: []string{"SHMEM_DEVICE_CHUNK=4k", "SHMEM_DEVICE_STREAMS=2"}}, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			var held cleanup
			pinned, err := held.create(&p.acl.MallocHost, &p.acl.FreeHost, 2*area)
			require.NoError(p, err)
			outside, err := held.create(&p.acl.Malloc, &p.acl.Free, 2*area, acl.MallocHugeFirst)
			require.NoError(p, err)
			locals := []unsafe.Pointer{memory.Pointer(make([]byte, 2*area)), memory.At(pinned), memory.At(outside), s.at(4 * area)}
			for i, local := range locals {
				require.Equal(p, i >= 2, s.heap.Holds(local))
			}
			p.compareWithModel(s, locals, area)
			if p.settings.DeviceSharing == "vmm" {
				require.NoError(p, s.use(s.OpenHostHeap, p))
				p.compareWithModel(s, append(locals, s.at(4*area)), area)
			}
			require.NoError(p, held.run())
		})
	})
}

// compareWithModel puts from the first area of a local buffer and gets into the second. Each PE has an area on each peer.
func (p *pe) compareWithModel(s *stack, locals []unsafe.Pointer, area uint64) {
	random := rand.New(rand.NewPCG(1, uint64(p.rank)))
	mine := s.start + uint64(p.rank)*area
	for round := range 8 * len(locals) {
		target, local := random.IntN(p.size), locals[round%len(locals)]
		remoteModel, localModel := pattern(round, area), pattern(round+1, 2*area)
		require.NoError(p, s.heap.Copy(local, memory.Pointer(localModel), 2*area))
		require.NoError(p, s.queue.Put(target, mine, memory.Pointer(slices.Clone(remoteModel)), memory.Contiguous(area)))
		if round%3 == 0 {
			require.NoError(p, s.queue.Drain(nil))
		}
		for range 10 {
			shape := memory.Shape{RowBytes: 1 + random.Uint64N(2<<random.IntN(14))}
			shape.LocalPitch = shape.RowBytes + random.Uint64N(1<<random.IntN(12))
			shape.RemotePitch = shape.RowBytes + random.Uint64N(1<<random.IntN(12))
			widest := max(shape.LocalPitch, shape.RemotePitch)
			shape.Rows = 1 + random.Uint64N(area/widest)>>random.IntN(8)
			here, there := random.Uint64N(area-shape.Rows*widest+1), random.Uint64N(area-shape.Rows*widest+1)
			remote := memory.Pointer(remoteModel[there:])
			if random.IntN(2) == 0 {
				require.NoError(p, s.queue.Put(target, mine+there, unsafe.Add(local, here), shape))
				memory.CopyRows(remote, shape.RemotePitch, memory.Pointer(localModel[here:]), shape.LocalPitch, shape.Rows, shape.RowBytes)
			} else {
				require.NoError(p, s.queue.Get(target, mine+there, unsafe.Add(local, area+here), shape))
				memory.CopyRows(memory.Pointer(localModel[area+here:]), shape.LocalPitch, remote, shape.RemotePitch, shape.Rows, shape.RowBytes)
			}
		}
		remote := make([]byte, area)
		require.NoError(p, s.queue.Get(target, mine, memory.Pointer(remote), memory.Contiguous(area)))
		require.NoError(p, s.queue.Drain([]int{target}))
		p.requireSame(remoteModel, remote, "on the target, round", round)
		p.requireSame(localModel, p.load(local, 2*area), "locally, round", round)
	}
}

func TestRowsWithinAPEAreNotCopiedOneByOne(t *testing.T) {
	const rows, width, span = 1000, 4, 1000 * 16
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			var held cleanup
			pinned, err := held.create(&p.acl.MallocHost, &p.acl.FreeHost, span)
			require.NoError(p, err)
			onDevice := s.at(span)
			require.NoError(p, s.use(s.OpenHostHeap, p))
			kinds := []unsafe.Pointer{memory.Pointer(make([]byte, span)), memory.At(pinned), s.at(span), onDevice}
			for _, symmetric := range []unsafe.Pointer{s.at(0), unsafe.Add(onDevice, -span)} {
				for _, other := range kinds {
					for _, ends := range [][2]unsafe.Pointer{{symmetric, other}, {other, symmetric}} {
						source, want := pattern(1, span), pattern(2, span)
						p.store(ends[0], want)
						p.store(ends[1], source)
						memory.CopyRows(memory.Pointer(want), 16, memory.Pointer(source), 12, rows, width)
						calls := p.count("calls")
						require.NoError(p, s.heap.(device.RowCopier).CopyRows(ends[0], 16, ends[1], 12, rows, width))
						assert.Less(p, p.count("calls")-calls, 20)
						p.requireSame(want, p.load(ends[0], span))
					}
				}
			}
			require.NoError(p, held.run())
		})
	})
}

func TestQueueServesManyThreads(t *testing.T) {
	const n = 5000
	job{pes: 2, env: []string{"SHMEM_DEVICE_CHUNK=4k"}}.run(t, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			var threads sync.WaitGroup
			for thread := range 8 {
				threads.Go(func() {
					for round := range 20 {
						offset, data, back := s.start+uint64(thread)*n, pattern(thread+round, n), make([]byte, n)
						assert.NoError(p, s.queue.Put(p.next(), offset, memory.Pointer(data), memory.Contiguous(n)))
						assert.NoError(p, s.queue.Get(p.next(), offset, memory.Pointer(back), memory.Contiguous(n)))
						assert.NoError(p, s.queue.Drain(nil))
						assert.Equal(p, data, back)
					}
				})
			}
			threads.Wait()
		})
	})
}

func TestQueueRefusesBadTransfers(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			size := s.heap.Layout().Capacity
			for _, err := range []error{
				s.queue.Put(1, 0, s.at(0), memory.Contiguous(1)),
				s.queue.Put(0, size, s.at(0), memory.Contiguous(1)),
				s.queue.Get(0, 8, s.at(0), memory.Contiguous(math.MaxUint64)),
				s.queue.Get(0, 0, s.at(0), memory.Shape{Rows: 3, RowBytes: 1, LocalPitch: 1, RemotePitch: 1 << 63}),
				s.queue.Put(0, 0, s.at(0), memory.Shape{Rows: 2, RowBytes: 8, LocalPitch: 4, RemotePitch: 8}),
				s.heap.Zero(size-1, 2),
			} {
				assert.ErrorIs(p, err, device.ErrInvalid)
			}
		})
	})
}

func TestReduceStaysOnTheDevice(t *testing.T) {
	const elements = 3000 // several chunks, the last of them partial
	single := func(value float32) uint32 { return math.Float32bits(value) }
	cases := []struct {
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
	}
	forEachSharing(t, job{pes: 3, env: []string{"SHMEM_DEVICE_CHUNK=4k"}}, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			reducer := s.queue.(device.Reducer)
			for _, c := range cases {
				n := elements * c.element.Size()
				fill := func(bits uint32) []byte {
					return slices.Repeat(binary.LittleEndian.AppendUint32(nil, bits)[:c.element.Size()], elements)
				}
				p.barrier()
				p.store(s.at(0), fill(c.operands[p.rank]))
				p.barrier()
				for op, want := range map[memory.Reduction]uint32{memory.Sum: c.sum, memory.Min: c.min, memory.Max: c.max} {
					require.True(p, reducer.CanReduce(op, c.element))
					p.requireCounts(map[string]int{"bytes.h2d": 0, "bytes.d2h": 0}, func() {
						require.NoError(p, reducer.Reduce(s.start+n, s.start, n, []int{0, 1, 2}, op, c.element))
					})
					p.requireSame(fill(want), p.load(s.at(n), n), op, c.element)
				}
			}
			assert.False(p, reducer.CanReduce(memory.Sum, memory.Uint32))
			assert.False(p, reducer.CanReduce(memory.Product, memory.Int32))
			assert.ErrorIs(p, reducer.Reduce(0, 0, 8, []int{0}, memory.Sum, memory.Int64), device.ErrNotSupported)
		})
	})
}
