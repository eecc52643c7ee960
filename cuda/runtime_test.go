package cuda

import (
	"bytes"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/device/devicetest"
	"goshmem/impl/memory"
)

func (p *pe) requireDevice(want int, has bool) {
	p.Helper()
	ordinal, ok, err := CurrentDevice()
	p.must(err)
	require.Equal(p, has, ok, "the thread has a context")
	require.Equal(p, want, ordinal)
}

func TestOpensTheCallersDeviceAndLeavesTheThreadAlone(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		count, err := DeviceCount()
		p.must(err)
		last := count - 1
		first, err := p.tryOpen(CallersDevice)
		p.must(err)
		assert.Equal(p, 0, first.Device().Ordinal)
		p.requireDevice(0, false)

		application, err := p.tryOpen(last)
		p.must(err)
		p.must(application.MakeCurrent())
		second, err := p.tryOpen(CallersDevice)
		p.must(err)
		assert.Equal(p, application.Device(), second.Device())
		p.must(first.WithContext(func() error {
			p.requireDevice(0, true)
			return first.SynchronizeContext()
		}))
		p.must(first.Close())
		p.must(second.Close())
		p.requireDevice(last, true)
		p.must(application.Close())
	})
}

// buffersOfEachKind returns them by kind.
func (p *pe) buffersOfEachKind(r *Runtime, n uint64) (buffers [4]uintptr, free func()) {
	pageable, err := unix.Mmap(-1, 0, int(n), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	p.must(err)
	buffers[Pageable] = uintptr(memory.Pointer(pageable))
	mapped, err := r.AllocateMapped(n)
	p.must(err)
	buffers[Pinned] = uintptr(mapped.Host)
	buffers[DeviceMemory], err = r.Allocate(n)
	p.must(err)
	managed := new(uintptr)
	p.must(r.WithContext(func() error {
		const attachGlobal = 1
		p.succeed("cuMemAllocManaged", uintptr(unsafe.Pointer(managed)), uintptr(n), attachGlobal)
		return nil
	}))
	buffers[Managed] = *managed
	return buffers, func() {
		p.must(unix.Munmap(pageable))
		p.must(r.FreeMapped(mapped))
		p.must(r.Free(buffers[DeviceMemory]))
		p.must(r.Free(buffers[Managed]))
	}
}

func TestCopiesBetweenAllKindsOfMemory(t *testing.T) {
	const half = 3*copierChunk + 100
	job{pes: 1}.run(t, func(p *pe) {
		p.withRuntime(func(r *Runtime) {
			buffers, free := p.buffersOfEachKind(r, 2*half)
			seed := 0
			for fromKind, from := range buffers {
				require.EqualValues(p, fromKind, r.KindOf(from+half))
				for toKind, to := range buffers {
					for _, n := range []uint64{8, copierChunk, half - 1} {
						seed++
						data := devicetest.Pattern(seed, n)
						p.must(r.Copy(memory.At(from), memory.Pointer(data), n))
						p.must(r.Copy(memory.At(to+half+1), memory.At(from), n))
						require.True(p, bytes.Equal(data, p.load(r, to+half+1, n)), "%d bytes from kind %d to %d", n, fromKind, toKind)
					}
				}
			}
			free()
		})
	})
}

func TestRegistersHostMemory(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withRuntime(func(r *Runtime) {
			const n = 1 << 16
			buffers, free := p.buffersOfEachKind(r, n)
			host := memory.At(buffers[Pageable])
			p.must(r.RegisterHost(host, n))
			assert.ErrorIs(p, r.RegisterHost(host, n), ErrAlreadyRegistered)
			assert.Equal(p, Pinned, r.KindOf(uintptr(host)))
			address, err := r.DevicePointer(host)
			p.must(err)
			assert.NotZero(p, address)
			p.must(r.UnregisterHost(host))
			assert.ErrorIs(p, r.UnregisterHost(host), ErrNotRegistered)
			assert.Equal(p, Pageable, r.KindOf(uintptr(host)))
			free()
		})
	})
}

func TestStreamsWorkFromAThreadWithoutAContext(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withRuntime(func(r *Runtime) {
			const n = 100
			buffers, free := p.buffersOfEachKind(r, n)
			for _, priority := range []Priority{NormalPriority, HighPriority} {
				value := 7 + byte(priority)
				stream, err := r.CreateStream(priority)
				p.must(err)
				p.must(r.Copy(memory.At(buffers[DeviceMemory]), memory.Pointer(bytes.Repeat([]byte{value}, n)), n))
				p.must(r.CopyAsync(stream, buffers[Pinned], buffers[DeviceMemory], n))
				for idle := false; !idle; {
					idle, err = r.Idle(stream)
					p.must(err)
				}
				assert.Equal(p, bytes.Repeat([]byte{value}, n), memory.Bytes(memory.At(buffers[Pinned]), n))
				p.must(r.DestroyStream(stream))
			}
			p.requireDevice(0, false)
			free()
		})
	})
}

// In the global mode, a call that waits would fail and spoil the capture, on any thread that has not relaxed its mode.
func TestCopiesLeaveACaptureAlone(t *testing.T) {
	job{pes: 1}.run(t, func(p *pe) {
		p.withHeap(func(r *Runtime, heap *Heap) {
			const globalMode = 0
			p.must(r.MakeCurrent())
			stream, err := r.CreateStream(NormalPriority)
			p.must(err)
			requireCapturing := func(want bool) {
				capturing, err := r.Capturing(stream)
				p.must(err)
				require.Equal(p, want, capturing)
			}
			base := heap.Layout().Base
			p.succeed("cuStreamBeginCapture_v2", uintptr(stream), globalMode)
			requireCapturing(true)
			p.must(r.CopyAsync(stream, base, base+reserved+8, 8))
			p.passRound(r, heap, reserved)
			done := make(chan error)
			go func() { done <- r.Zero(base+reserved, 8) }()
			p.must(<-done)

			mode, err := r.driver.ExchangeCaptureMode(globalMode)
			p.must(err)
			assert.EqualValues(p, globalMode, mode)
			graph := new(uintptr)
			p.succeed("cuStreamEndCapture", uintptr(stream), uintptr(unsafe.Pointer(graph)))
			p.succeed("cuGraphDestroy", *graph)
			requireCapturing(false)
			assert.Equal(p, make([]byte, 8), p.load(r, base, 8), "what was captured has not run")
			p.must(r.DestroyStream(stream))
		})
	})
}
