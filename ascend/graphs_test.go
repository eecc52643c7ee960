package ascend

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/device"
	"goshmem/impl/device/engine"
	"goshmem/impl/diag"
)

// The first release that reports the end of a graph, without which closing leaves the graphs' words behind.
const releaseWithDestroyCallbacks = "ACLEMU_RELEASE=9.0"

// capture makes a graph of one piece of work, in the global mode. The graph exists even after an error.
func (p *pe) capture(s *stack, stream device.Stream, work func(context.Context) error) (graph uintptr, err error) {
	p.succeed("aclmdlRICaptureBegin", uintptr(stream), 0)
	err = s.heap.OnReplay(stream, work, func() {})
	p.succeed("aclmdlRICaptureEnd", uintptr(stream), uintptr(unsafe.Pointer(&graph)))
	return graph, err
}

// replayWork takes a graph through its life, and returns the first failure.
func (p *pe) replayWork(s *stack) error {
	return s.engine.WithContext(func() error {
		stream, err := s.driver.CreateStream()
		if err != nil {
			return err
		}
		graph, err := p.capture(s, stream, func(context.Context) error { return nil })
		p.succeed("aclmdlRIExecuteAsync", graph, uintptr(stream))
		err = cmp.Or(err, s.driver.SynchronizeStream(stream))
		p.succeed("aclmdlRIDestroy", graph)
		return cmp.Or(err, s.driver.DestroyStream(stream))
	})
}

func TestWorkRunsOncePerReplayAndCostsNothingBetween(t *testing.T) {
	job{pes: 1, env: []string{releaseWithDestroyCallbacks}}.run(t, func(p *pe) {
		p.withHeap(1, func(s *stack) {
			var release engine.Cleanup
			stream := p.newStream(&release)
			runs := make(chan struct{}, 100)
			graph, err := p.capture(s, stream, func(context.Context) error {
				runs <- struct{}{}
				return nil
			})
			require.NoError(p, err)
			p.requireCounts(map[string]int{"calls": 0}, func() { time.Sleep(20 * time.Millisecond) })
			assert.Empty(p, runs)
			p.requireCounts(map[string]int{"copies.h2d": 50, "copies.d2h": 0}, func() {
				for range 50 {
					p.succeed("aclmdlRIExecuteAsync", graph, uintptr(stream))
				}
				p.synchronise(stream)
			})
			assert.Len(p, runs, 50)
			p.succeed("aclmdlRIDestroy", graph)
			require.NoError(p, release.Run())
		})
	})
}

func TestAnAbortReleasesReplays(t *testing.T) {
	job{pes: 1, env: []string{releaseWithDestroyCallbacks}}.run(t, func(p *pe) {
		failures := make(chan error, 10)
		options := p.options()
		options.Fail = func(err error) { failures <- err }
		s, err := p.tryOpen(options, InstanceOptions{Size: 1, Engines: MTE})
		require.NoError(p, err)
		var release engine.Cleanup
		waiter, other := p.newStream(&release), p.newStream(&release)
		errInterrupted := errors.New("interrupted")
		graph, err := p.capture(s, waiter, func(ctx context.Context) error {
			<-ctx.Done()
			return errInterrupted
		})
		require.NoError(p, err)
		for range 2 {
			p.succeed("aclmdlRIExecuteAsync", graph, uintptr(waiter))
		}

		p.failBy("aclrtMemcpy:1")
		require.NoError(p, s.heap.OnStream(other, func(context.Context) {}))
		p.synchronise(waiter)
		assert.ErrorContains(p, <-failures, "aclrtMemcpy failed")
		assert.Equal(p, []error{errInterrupted, errInterrupted}, []error{<-failures, <-failures})
		refused, err := p.capture(s, waiter, nil)
		assert.Equal(p, diag.Cancelled, diag.CodeOf(err))

		p.succeed("aclmdlRIDestroy", graph)
		p.succeed("aclmdlRIDestroy", refused)
		require.NoError(p, cmp.Or(release.Run(), s.close()))
	})
}
