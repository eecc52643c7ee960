package ascend

import (
	"context"
	"fmt"
	"runtime"
	"unsafe"

	"goshmem/ascend/internal/acl"
)

// Stream is an application's aclrtStream. 0 is the default stream of the calling thread's context.
type Stream uintptr

// PutOnStream enqueues one copy of n bytes from a local buffer to the symmetric address to on a PE. It reports
// false, having done nothing, when a stream cannot do that alone: the address is in none of the instance's heaps,
// the PE is not mapped, or the buffer is host memory that would need staging. Use OnStream then.
func (in *Instance) PutOnStream(stream Stream, pe int, to, from unsafe.Pointer, n uint64) (bool, error) {
	return in.copyOnStream(stream, pe, to, from, n, outward)
}

// GetOnStream is PutOnStream in the other direction, from the symmetric address from.
func (in *Instance) GetOnStream(stream Stream, pe int, into, from unsafe.Pointer, n uint64) (bool, error) {
	return in.copyOnStream(stream, pe, from, into, n, inward)
}

func (in *Instance) copyOnStream(stream Stream, pe int, symmetric, local unsafe.Pointer, n uint64, way direction) (done bool, err error) {
	for side := range in.heaps {
		h := in.heaps[side].Load()
		if h == nil || pe < 0 || pe >= len(h.bases) || h.bases[pe] == 0 {
			continue
		}
		offset, inside := h.offsetOf(symmetric)
		if !inside {
			continue
		}
		remote, err := h.address(pe, offset, n)
		if err != nil || n == 0 {
			return err == nil, err
		}
		err = in.runtime.withinCallers(func(uintptr) error {
			t := transfer{local: place{start: local, where: h.locate(local)}, remote: place{start: remote, where: h.residence()}, own: pe == h.rank}
			if done = t.isDirect(); !done {
				return nil
			}
			to, from := way.ends(t)
			return copyAsync(in.runtime.acl, uintptr(stream), to, from, 1, n)
		})
		return done && err == nil, err
	}
	return false, nil
}

// OnStream returns at once, and runs work on another goroutine when the stream has finished its earlier tasks. The
// stream's later tasks wait until work returns; other streams and their work do not. work may block and may use
// heaps and queues, but must not wait for its own stream. It deals with its own failures, and should return when its
// context is cancelled, as Close does. A stream that is being captured into a graph gives ErrNotSupported.
func (r *Runtime) OnStream(stream Stream, work func(context.Context)) error {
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
			return fmt.Errorf("%w: the stream is being captured, and a replayed graph would skip this operation; call it outside the capture", ErrNotSupported)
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
