package ascend

import (
	"context"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// newStream makes an application's stream, which held destroys.
func (p *pe) newStream(held *cleanup) device.Stream {
	stream, err := held.create(&p.acl.CreateStream, &p.acl.DestroyStream)
	require.NoError(p, err)
	return device.Stream(stream)
}

func (p *pe) synchronise(stream device.Stream) { p.succeed("aclrtSynchronizeStream", uintptr(stream)) }

func TestCopiesOnAStreamAreAsynchronous(t *testing.T) {
	forEachSharing(t, job{pes: 2, env: []string{frozen}}, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			own := p.newContext(p.rank) // not the library's
			var held cleanup
			stream := p.newStream(&held)
			p.store(s.at(0), append(pattern(p.rank, 64), make([]byte, 128)...))
			p.barrier()
			enqueued := func(done bool, err error) bool { require.NoError(p, err); return done }
			assert.True(p, enqueued(s.heap.PutOnStream(stream, p.next(), s.start+64, s.at(0), 64)))
			assert.True(p, enqueued(s.heap.GetOnStream(stream, p.next(), s.start+64, s.at(128), 64)))
			host := memory.Pointer(make([]byte, 64))
			assert.False(p, enqueued(s.heap.PutOnStream(stream, p.next(), s.start, host, 64)), "pageable memory would block")
			assert.False(p, enqueued(s.heap.PutOnStream(stream, p.size, s.start, s.at(0), 64)), "no such PE is mapped")
			p.barrier()
			assert.Equal(p, make([]byte, 128), p.load(s.at(64), 128))
			p.barrier()
			p.synchronise(stream)
			p.barrier()
			assert.Equal(p, append(pattern(p.previous(), 64), pattern(p.rank, 64)...), p.load(s.at(64), 128))
			require.NoError(p, held.run())
			p.succeed("aclrtDestroyContext", own)
		})
	})
}

func TestWorkRunsInStreamOrder(t *testing.T) {
	const rounds = 800 // more tasks than a stream holds
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			const word, copied = 0, 8
			ran := 0
			for round := range byte(rounds / 4) {
				p.succeed("aclrtValueWrite", uintptr(s.at(word)), uintptr(round), 0, 0)
				for range 4 {
					require.NoError(p, s.OnStream(0, func(context.Context) {
						var value byte
						assert.NoError(p, s.heap.Copy(unsafe.Pointer(&value), s.at(word), 1))
						assert.Equal(p, round+byte(ran%4), value)
						value++
						assert.NoError(p, s.heap.Copy(s.at(word), unsafe.Pointer(&value), 1))
						ran++
					}))
				}
				_, err := s.heap.PutOnStream(0, 0, s.start+copied+uint64(round), s.at(word), 1)
				require.NoError(p, err)
			}
			p.synchronise(0)
			require.NoError(p, s.gates.drain(p.Context()))
			assert.Equal(p, rounds, ran)
			for round, value := range p.load(s.at(copied), rounds/4) {
				assert.Equal(p, byte(round+4), value)
			}
		})
	})
}

func TestWaitingWorkHoldsOnlyItsOwnStream(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			var held cleanup
			waiter, waker := p.newStream(&held), p.newStream(&held)
			waiting, woken := make(chan struct{}), make(chan struct{})
			require.NoError(p, s.OnStream(waiter, func(context.Context) { close(waiting); <-woken }))
			<-waiting
			var busy int32
			p.succeed("aclrtStreamQuery", uintptr(waiter), uintptr(unsafe.Pointer(&busy)))
			assert.NotZero(p, busy)
			require.NoError(p, s.OnStream(waker, func(context.Context) { close(woken) }))
			p.synchronise(waiter)
			require.NoError(p, held.run())
		})
	})
}

func TestAbortReleasesStreams(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			waiting := make(chan struct{})
			require.NoError(p, s.OnStream(0, func(ctx context.Context) { close(waiting); <-ctx.Done() }))
			require.NoError(p, s.OnStream(0, func(context.Context) { p.Error("work ran after the abort") }))
			<-waiting
			require.NoError(p, s.gates.abort())
			p.synchronise(0)
			assert.ErrorIs(p, s.OnStream(0, nil), errAborted)
		})
	})
}

func TestGatesOutliveManyStreams(t *testing.T) {
	job{pes: 1, env: []string{"ACLEMU_DELAY_US=0"}}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			done := make(chan struct{}, maxGates+10)
			for range cap(done) / 2 {
				var held cleanup
				for range 2 {
					require.NoError(p, s.OnStream(p.newStream(&held), func(context.Context) { done <- struct{}{} }))
				}
				require.NoError(p, held.run())
			}
			assert.Len(p, done, cap(done))
		})
	})
}

func TestCaptureTakesCopiesButNoWork(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			var held cleanup
			var graph uintptr
			stream := p.newStream(&held)
			p.succeed("aclmdlRICaptureBegin", uintptr(stream), 0)
			assert.ErrorIs(p, s.OnStream(stream, nil), device.ErrNotSupported)
			_, err := s.heap.PutOnStream(stream, 0, s.start+64, s.at(0), 64)
			require.NoError(p, err)
			p.succeed("aclmdlRICaptureEnd", uintptr(stream), uintptr(unsafe.Pointer(&graph)))
			for replay := range 2 {
				p.store(s.at(0), pattern(replay, 64))
				p.succeed("aclmdlRIExecuteAsync", graph, uintptr(stream))
				p.synchronise(stream)
				assert.Equal(p, pattern(replay, 64), p.load(s.at(64), 64))
			}
			p.succeed("aclmdlRIDestroy", graph)
			require.NoError(p, held.run())
		})
	})
}
