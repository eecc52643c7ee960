package ascend

import (
	"context"
	"fmt"
	"runtime"
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
)

func (h *heap) PutOnStream(stream device.Stream, pe int, offset uint64, from unsafe.Pointer, n uint64) (bool, error) {
	return h.copyOnStream(stream, pe, offset, from, n, outward)
}

func (h *heap) GetOnStream(stream device.Stream, pe int, offset uint64, into unsafe.Pointer, n uint64) (bool, error) {
	return h.copyOnStream(stream, pe, offset, into, n, inward)
}

func (h *heap) OnStream(stream device.Stream, work func(context.Context)) error {
	return h.runtime.OnStream(stream, work)
}

func (h *heap) copyOnStream(stream device.Stream, pe int, offset uint64, local unsafe.Pointer, n uint64, way direction) (done bool, err error) {
	if pe < 0 || pe >= len(h.bases) || h.bases[pe] == 0 {
		return false, nil
	}
	remote, err := h.address(pe, offset, n)
	if err != nil || n == 0 {
		return err == nil, err
	}
	err = h.runtime.withinCallers(func(uintptr) error {
		t := transfer{local: place{start: local, where: h.locate(local)}, remote: place{start: remote, where: h.residence()}, own: pe == h.rank}
		if done = t.isDirect(); !done {
			return nil
		}
		to, from := way.ends(t)
		return copyAsync(h.runtime.acl, uintptr(stream), to, from, 1, n)
	})
	return done && err == nil, err
}

// OnStream returns at once, and runs work on another goroutine when the stream has finished its earlier tasks. The
// stream's later tasks wait until work returns; other streams and their work do not. work may block and may use
// heaps and queues, but must not wait for its own stream. It deals with its own failures, and should return when its
// context is cancelled, as Close does. A stream that is being captured into a graph gives device.ErrNotSupported.
func (r *Runtime) OnStream(stream device.Stream, work func(context.Context)) error {
	if err := acl.Require(&r.acl.ValueWrite, &r.acl.ValueWait); err != nil {
		return err
	}
	return r.withinCallers(func(context uintptr) error {
		var capturing int32
		var graph uintptr
		if acl.Require(&r.acl.CaptureGetInfo) == nil {
			err := r.acl.CaptureGetInfo.Call(uintptr(stream), uintptr(unsafe.Pointer(&capturing)), uintptr(unsafe.Pointer(&graph)))
			if err != nil && !acl.HasCode(err, acl.Unsupported) {
				return err
			}
		}
		if capturing != 0 {
			return fmt.Errorf("%w: the stream is being captured, and a replayed graph would skip this operation; call it outside the capture", device.ErrNotSupported)
		}
		return r.gates.submit(streamKey{context, stream}, work)
	})
}

// withinCallers is within for the application's streams, which work only under the context that made them: it keeps
// the thread's context if that is one of this device.
func (r *Runtime) withinCallers(work func(context uintptr) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	current, err := r.acl.CurrentContext()
	if err != nil {
		return err
	}
	if current == r.context {
		return work(current)
	}
	if current != 0 {
		index, err := r.currentDevice()
		if err != nil {
			return err
		}
		if index == r.device.Index {
			return work(current)
		}
	}
	return r.within(func() error { return work(r.context) })
}
