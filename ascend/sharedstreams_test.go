package ascend

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/memory"
)

func (p *pe) newQueues(s *stack, count int) (queues []device.Queue) {
	for range count {
		queue, err := s.heap.NewQueue()
		require.NoError(p, err)
		queues = append(queues, queue)
	}
	return queues
}

func TestQueuesShareAFewStreams(t *testing.T) {
	const count, streams, n = 300, 4, 64
	job{pes: 2, env: []string{"SHMEM_DEVICE_STREAMS=2", frozen}}.run(t, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			queues, data, back := p.newQueues(s, count), devicetest.Pattern(p.rank, n*count), make([]byte, n*count)
			mine := s.start + uint64(p.rank)*n*count
			p.requireCounts(map[string]int{"aclrtCreateStream": streams / 2, "aclrtMallocHost": streams, "aclrtSynchronizeStream": 0}, func() {
				for i, queue := range queues {
					require.NoError(p, queue.Put(p.next(), mine+uint64(n*i), memory.Pointer(data[n*i:]), memory.Contiguous(n)))
					require.NoError(p, queue.Get(p.next(), mine+uint64(n*i), memory.Pointer(back[n*i:]), memory.Contiguous(n)))
				}
			})
			for i, queue := range queues {
				require.NoError(p, queue.Close())
				require.Equal(p, data[n*i:][:n], back[n*i:][:n], "queue %d", i)
			}
		})
	})
}

func TestAFailureReachesEachQueueThatSharedTheStream(t *testing.T) {
	job{pes: 1, env: []string{"SHMEM_DEVICE_STREAMS=1", frozen}}.run(t, func(p *pe) {
		p.withHeap(1<<20, func(s *stack) {
			queues := p.newQueues(s, 5)
			first, apart, second, later := queues[0], queues[1], queues[2], queues[4]
			put := func(queue device.Queue) error { return queue.Put(0, s.start+64, s.at(0), memory.Contiguous(8)) }
			for _, queue := range []device.Queue{first, apart, second} {
				require.NoError(p, put(queue))
			}
			p.failBy("task:1")
			require.ErrorContains(p, first.Drain(nil), "failed on the stream")
			p.failBy("")

			require.NoError(p, put(later))
			require.ErrorContains(p, put(second), "failed on the stream")
			require.ErrorContains(p, second.Drain(nil), "failed on the stream")
			require.NoError(p, apart.Drain(nil))
			require.NoError(p, later.Drain(nil))
		})
	})
}
