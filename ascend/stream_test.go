package ascend

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/device/engine"
)

// newStream makes an application's stream, which release destroys.
func (p *pe) newStream(release *engine.Cleanup) device.Stream {
	stream, err := p.acl.CreateStream.Create()
	require.NoError(p, err)
	callLater(release, &p.acl.DestroyStream, stream)
	return device.Stream(stream)
}

func (p *pe) synchronise(stream device.Stream) { p.succeed("aclrtSynchronizeStream", uintptr(stream)) }

func TestCopiesOnAStreamAreAsynchronous(t *testing.T) {
	forEachSharing(t, job{pes: 2, env: []string{frozen}}, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			own := p.newContext(p.rank) // not the library's
			var release engine.Cleanup
			stream := p.newStream(&release)
			p.store(s.at(0), append(devicetest.Pattern(p.rank, 64), make([]byte, 128)...))
			p.barrier()
			enqueued := func(done bool, err error) bool { require.NoError(p, err); return done }
			assert.True(p, enqueued(s.heap.PutOnStream(stream, p.next(), s.start+64, s.at(0), 64)))
			assert.True(p, enqueued(s.heap.GetOnStream(stream, p.next(), s.start+64, s.at(128), 64)))
			p.barrier()
			assert.Equal(p, make([]byte, 128), p.load(s.at(64), 128))
			p.barrier()
			p.synchronise(stream)
			p.barrier()
			assert.Equal(p, append(devicetest.Pattern(p.previous(), 64), devicetest.Pattern(p.rank, 64)...), p.load(s.at(64), 128))
			require.NoError(p, release.Run())
			p.succeed("aclrtDestroyContext", own)
		})
	})
}

func TestCaptureTakesCopiesButNoWorkThatRunsOnce(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			var release engine.Cleanup
			var graph uintptr
			stream := p.newStream(&release)
			p.succeed("aclmdlRICaptureBegin", uintptr(stream), 0)
			assert.ErrorIs(p, s.heap.OnStream(stream, nil), device.ErrCapturing)
			_, err := s.heap.PutOnStream(stream, 0, s.start+64, s.at(0), 64)
			require.NoError(p, err)
			p.succeed("aclmdlRICaptureEnd", uintptr(stream), uintptr(unsafe.Pointer(&graph)))
			for replay := range 2 {
				p.store(s.at(0), devicetest.Pattern(replay, 64))
				p.succeed("aclmdlRIExecuteAsync", graph, uintptr(stream))
				p.synchronise(stream)
				assert.Equal(p, devicetest.Pattern(replay, 64), p.load(s.at(64), 64))
			}
			p.succeed("aclmdlRIDestroy", graph)
			require.NoError(p, release.Run())
		})
	})
}
