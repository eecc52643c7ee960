package ascend

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// heap implements device.Heap.
type heap struct {
	instance *Instance
	runtime  *Runtime
	peers    device.Peers
	side     side
	sharing  sharing
	rank     int
	size     uint64
	bases    []uintptr // by PE; 0 where not mapped

	own      cleanup // what the peers depend on
	attached cleanup // what depends on the peers
	closed   atomic.Bool

	unpublished error // why kernels cannot find the heap
}

// build allocates and maps the heap on all PEs, or on none.
func (h *heap) build(identities []identity, links []link) error {
	h.rank, h.bases = h.peers.Rank(), make([]uintptr, len(links))
	var mapped []int
	var pids []int32
	for pe, link := range links {
		if h.sharing.spans(link) {
			mapped, pids = append(mapped, pe), append(pids, identities[pe].PID)
		}
	}
	var token []byte
	err := h.runtime.within(func() (err error) {
		if h.bases[h.rank], err = h.sharing.allocate(h.size, &h.own); err != nil {
			return fmt.Errorf("allocating a heap of %d bytes for device %d: %w", h.size, h.runtime.device.Index, err)
		}
		if mapped != nil {
			token, err = h.sharing.export(h.bases[h.rank], h.size, pids, &h.own)
		}
		return err
	})
	tokens, err := agree.Values(h.peers, token, err)
	if err != nil {
		return cmp.Or(err, h.runtime.tearDown(h.own.run))
	}
	err = h.runtime.within(func() error {
		for _, pe := range mapped {
			index := slices.Index(identities[h.rank].Visible, identities[pe].Device.Physical)
			if err := h.attach(pe, links[pe], index, tokens[pe]); err != nil {
				return fmt.Errorf("mapping the heap of PE %d (SHMEM_DEVICE_SHARING=none avoids this): %w", pe, err)
			}
		}
		return h.instance.state.add(h)
	})
	unpublished, err := agree.Values(h.peers, h.unpublished != nil, err)
	if err != nil {
		return cmp.Or(err, h.release())
	}
	if slices.Index(unpublished, true) == h.rank { // the PEs tend to have one reason, so one of them speaks
		h.runtime.explainUnpublished(h.unpublished)
	}
	return nil
}

func (h *heap) attach(pe int, link link, deviceIndex int, token []byte) (err error) {
	if token == nil {
		return fmt.Errorf("%w: that PE's routes do not let it share memory with this one", device.ErrInvalid)
	}
	if link == peerLink {
		if err := h.runtime.enablePeerAccess(deviceIndex); err != nil {
			return err
		}
	}
	h.bases[pe], err = h.sharing.attach(token, h.size, &h.attached)
	return err
}

func (h *heap) Close() error {
	if h.closed.Swap(true) {
		return nil
	}
	h.instance.heaps[h.side].Store(nil)
	return h.release()
}

// release lets every importer go before the exporter, as the runtime demands. The meeting in between also keeps a
// PE's memory until nobody uses it.
func (h *heap) release() error {
	err := agree.Outcome(h.peers, h.runtime.tearDown(h.attached.run))
	return cmp.Or(err, h.runtime.tearDown(h.own.run))
}

func (h *heap) Layout() device.Layout {
	layout := device.Layout{Base: h.bases[h.rank], Capacity: h.size}
	if h.side == deviceSide {
		layout.Reserved = reservedSize
	}
	return layout
}

func (h *heap) Backed() uint64 { return h.size }

func (h *heap) Grow(size uint64) error {
	var err error
	if size > h.size {
		err = fmt.Errorf("%w: the heap cannot grow past %d bytes", device.ErrOutOfMemory, h.size)
	}
	return agree.Outcome(h.peers, err)
}

func (h *heap) PeerBase(pe int) uintptr { return h.bases[pe] }

func (h *heap) residence() residence {
	if h.side == hostSide {
		return hostHeap
	}
	return onDevice
}

// offsetOf returns p's offset in this PE's part, and whether it lies there.
func (h *heap) offsetOf(p unsafe.Pointer) (uint64, bool) {
	offset := uint64(uintptr(p) - h.bases[h.rank])
	return offset, offset < h.size
}

// locate is Runtime.locate without a call for the commonest case.
func (h *heap) locate(p unsafe.Pointer) residence {
	if _, inside := h.offsetOf(p); inside {
		return h.residence()
	}
	return h.runtime.locate(p)
}

func (h *heap) Holds(p unsafe.Pointer) bool {
	if _, inside := h.offsetOf(p); inside {
		return true
	}
	where := guessResidence(p)
	// Without a context the guess stands, and the transfer that follows reports the failure.
	_ = h.runtime.within(func() error {
		where = h.runtime.locate(p)
		return nil
	})
	return where == onDevice || where == hostHeap
}

// address returns where n bytes at offset in a PE's part are mapped.
func (h *heap) address(pe int, offset, n uint64) (unsafe.Pointer, error) {
	switch {
	case h.closed.Load():
		return nil, fmt.Errorf("%w: the device heap is closed", device.ErrInvalid)
	case pe < 0 || pe >= len(h.bases) || h.bases[pe] == 0:
		return nil, fmt.Errorf("%w: the device heap of PE %d is not mapped here", device.ErrInvalid, pe)
	case offset > h.size || n > h.size-offset:
		return nil, fmt.Errorf("%w: %d bytes at offset %d run past the end of the device heap, at %d", device.ErrInvalid, n, offset, h.size)
	}
	return memory.At(h.bases[pe] + uintptr(offset)), nil
}

func (h *heap) Copy(to, from unsafe.Pointer, n uint64) error { return h.runtime.Copy(to, from, n) }

// CopyRows implements device.RowCopier, on a stream that no queue is using.
func (h *heap) CopyRows(to unsafe.Pointer, toPitch uint64, from unsafe.Pointer, fromPitch, rows, rowBytes uint64) error {
	if shape := (memory.Shape{Rows: rows, RowBytes: rowBytes, LocalPitch: fromPitch, RemotePitch: toPitch}); shape.Adjacent() {
		return h.Copy(to, from, shape.Bytes())
	}
	r := h.runtime
	return r.within(func() error {
		c, err := r.channels.take(r)
		if err != nil {
			return err
		}
		target, source := place{to, toPitch, h.locate(to)}, place{from, fromPitch, h.locate(from)}
		if target.where == pageable {
			c.failure = c.get(transfer{target, source, rows, rowBytes, true})
		} else {
			c.failure = c.put(transfer{source, target, rows, rowBytes, true})
		}
		return r.channels.finish(c)
	})
}

func (h *heap) Zero(offset, n uint64) error {
	start, err := h.address(h.rank, offset, n)
	if err != nil || n == 0 {
		return err
	}
	return h.runtime.within(func() error { return h.runtime.acl.Zero(uintptr(start), n) })
}

func (h *heap) NewQueue() (device.Queue, error) {
	return newQueue(h), nil
}
