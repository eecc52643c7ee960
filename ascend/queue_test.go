package ascend

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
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
				p.store(s.at(0), devicetest.Pattern(1, n))
				want := map[string]int{"aclrtMemcpyAsync": 1, "tasks": 1, "copies.d2d": 1, "bytes.d2d": n, "bytes.h2d": 0, "bytes.d2h": 0, "bytes.h2h": 0, "aclrtMallocHost": 0}
				p.requireCounts(want, func() {
					require.NoError(p, s.queue.Put(1, s.start, s.at(0), memory.Contiguous(n)))
					require.NoError(p, s.queue.Drain(nil))
				})
			}
			if p.barrier(); p.rank == 1 {
				p.requireSame(devicetest.Pattern(1, n), p.load(s.at(0), n))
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
				require.NoError(p, s.queue.Put(p.next(), s.start, memory.Pointer(devicetest.Pattern(p.rank, n)), memory.Contiguous(n)))
			})
			require.NoError(p, s.queue.Drain(nil))
			back := make([]byte, n)
			p.requireCounts(map[string]int{"aclrtMallocHost": 0, "copies.d2h": chunks, "bytes.d2h": n}, func() {
				require.NoError(p, s.queue.Get(p.next(), s.start, memory.Pointer(back), memory.Contiguous(n)))
				require.NoError(p, s.queue.Drain(nil))
			})
			p.requireSame(devicetest.Pattern(p.rank, n), back)
		})
	})
}

func TestRouteDependsOnSizeAndShapeWhereAnyAddressWillDo(t *testing.T) {
	job{pes: 2, env: []string{"ACLEMU_RELEASE=9.1"}}.run(t, func(p *pe) {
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
	const n = 64
	job{pes: 8, env: []string{frozen}}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			slot := func(pe int) uint64 { return uint64(1+pe) * n }
			require.NoError(p, s.heap.Zero(s.start, slot(p.size)))
			p.store(s.at(0), devicetest.Pattern(p.rank+1, n))
			p.barrier()
			p.requireCounts(map[string]int{"aclrtCreateStream": p.size}, func() {
				for pe := range p.size {
					require.NoError(p, s.queue.Put(pe, s.start+slot(p.rank), s.at(0), memory.Contiguous(n)))
				}
			})
			require.NoError(p, s.queue.Drain([]int{p.next()}))
			p.barrier()
			want := make([]byte, n*p.size)
			copy(want[n*p.previous():], devicetest.Pattern(p.previous()+1, n))
			require.Equal(p, want, p.load(s.at(slot(0)), uint64(len(want))), "only the drained peer's data has moved")
			p.barrier()
			require.NoError(p, s.queue.Drain(nil))
			p.barrier()
			for pe := range p.size {
				require.Equal(p, devicetest.Pattern(pe+1, n), p.load(s.at(slot(pe)), n))
			}
			p.requireCounts(map[string]int{"calls": 0}, func() { require.NoError(p, s.queue.Drain(nil)) })
		})
	})
}

func TestRowsWithinAPEAreNotCopiedOneByOne(t *testing.T) {
	const rows, width, span = 1000, 4, 1000 * 16
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			pinned, err := s.driver.AllocatePinned(span)
			require.NoError(p, err)
			onDevice := s.at(span)
			require.NoError(p, s.use(s.OpenHostHeap, p))
			kinds := []unsafe.Pointer{memory.Pointer(make([]byte, span)), memory.At(pinned), s.at(span), onDevice}
			for _, symmetric := range []unsafe.Pointer{s.at(0), unsafe.Add(onDevice, -span)} {
				for _, other := range kinds {
					for _, ends := range [][2]unsafe.Pointer{{symmetric, other}, {other, symmetric}} {
						source, want := devicetest.Pattern(1, span), devicetest.Pattern(2, span)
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
			require.NoError(p, s.driver.FreePinned(pinned))
		})
	})
}

func TestReduceStaysOnTheDevice(t *testing.T) {
	const n = 12000 // several chunks
	elements := []memory.Element{memory.Int8, memory.Int16, memory.Int32, memory.Float16, memory.BFloat16, memory.Float32}
	forEachSharing(t, job{pes: 3, env: []string{"SHMEM_DEVICE_CHUNK=4k"}}, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			reducer := s.queue.(device.Reducer)
			for _, element := range elements {
				for _, op := range []memory.Reduction{memory.Sum, memory.Min, memory.Max} {
					require.True(p, reducer.CanReduce(op, element))
					p.requireCounts(map[string]int{"bytes.h2d": 0, "bytes.d2h": 0}, func() {
						require.NoError(p, reducer.Reduce(s.start+n, s.start, n, []int{0, 1, 2}, op, element))
					})
				}
			}
			assert.False(p, reducer.CanReduce(memory.Sum, memory.Uint32))
			assert.False(p, reducer.CanReduce(memory.Product, memory.Int32))
			assert.False(p, reducer.CanReduce(memory.Average, memory.Float32))
			for element := memory.Bool; element < memory.Elements; element++ {
				assert.False(p, reducer.CanReduce(memory.Sum, element), element)
			}
			assert.ErrorIs(p, reducer.Reduce(0, 0, 8, []int{0}, memory.Sum, memory.Int64), device.ErrNotSupported)
		})
	})
}
