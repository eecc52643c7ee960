package engine

import (
	"cmp"
	"errors"
	"fmt"

	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// A heap's memory is a row of extents, each of them one allocation on every PE. Opening adds the first, and Grow others.

// resources is what a PE holds for some extents.
type resources struct {
	exported Cleanup // what the peers depend on
	imported Cleanup // what depends on the peers
}

func (r *resources) add(more *resources) {
	r.exported.Add(more.exported.Run)
	r.imported.Add(more.imported.Run)
}

// extent is one that is being added, or a registered buffer.
type extent struct {
	offset, size uint64
	adopts       bool // its memory is the application's, at buffer
	buffer       uintptr
	resources
}

// open allocates and maps the heap on all PEs, or on none.
func (h *Heap) open(options HeapOptions) error {
	h.reserved = options.Reserved
	h.capacity = options.Size
	h.remedy = options.FixedRemedy
	size := options.Size
	if virtual, ok := h.sharing.(VirtualSharing); ok && options.GrowTo != 0 {
		h.grows = true
		h.capacity = options.GrowTo
		h.remedy = options.GrowToRemedy
		size = memory.AlignUp(max(options.Reserved, 1), virtual.Granularity())
	}
	return h.extend(size, func(x *extent) error {
		if options.Publish == nil {
			return nil
		}
		return options.Publish(h, &x.imported)
	})
}

// growthShare makes a heap grow by at least a quarter. Drivers limit the number of exports, and a copy is split at
// every extent's end, so many small requests must not make many extents.
const growthShare = 4

func (h *Heap) Grow(size uint64) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if err := h.agreeOnGrowth(size); err != nil {
		return err
	}
	backed := h.Backed()
	if size <= backed {
		return nil
	}
	unit := h.sharing.(VirtualSharing).Granularity() // any other heap is backed to its capacity
	needed := memory.AlignUp(size, unit)
	generous := min(memory.AlignUp(backed+backed/growthShare, unit), h.capacity)
	if generous > needed {
		if err := h.extend(generous, h.markBoundaries); !errors.Is(err, device.ErrOutOfMemory) {
			return err
		}
	}
	return h.extend(needed, h.markBoundaries)
}

func (h *Heap) agreeOnGrowth(size uint64) error {
	var err error
	if h.closed.Load() {
		err = errClosed
	} else if size > h.capacity {
		err = fmt.Errorf("%w: the device heap cannot grow to %d bytes, since it holds at most %d", device.ErrOutOfMemory, size, h.capacity)
	}
	sizes, err := agree.Values(h.peers, size, err)
	if err != nil {
		return err
	}
	for pe, theirs := range sizes {
		if theirs != sizes[0] {
			return blame(h.peers, pe, diag.Mismatch.Errorf("PE 0 grows the device heap to %d bytes, but PE %d to %d", sizes[0], pe, theirs))
		}
	}
	return nil
}

// markBoundaries tells the engine's copies where an extent starts. That must precede the PEs' last agreement, after
// which a faster peer may ask this PE to copy there.
func (h *Heap) markBoundaries(x *extent) error {
	var starts []uintptr
	for _, base := range h.bases {
		if base != 0 {
			starts = append(starts, base+uintptr(x.offset))
		}
	}
	extentEnds.add(starts, &x.imported)
	return nil
}

// extend backs the heap up to end on all PEs, or on none. whenMapped is each PE's last step.
func (h *Heap) extend(end uint64, whenMapped func(*extent) error) error {
	x := &extent{offset: h.Backed(), size: end - h.Backed()}
	if err := h.build(x, whenMapped); err != nil {
		return err
	}
	h.resources.add(&x.resources)
	h.backed.Store(end)
	return nil
}

// build gives an extent memory and maps it, on all PEs or on none.
func (h *Heap) build(x *extent, whenMapped func(*extent) error) error {
	var handle []byte
	err := h.engine.WithContext(func() (err error) {
		handle, err = h.allocateAndExport(x)
		return err
	})
	handles, err := agree.Values(h.peers, handle, err)
	if err != nil {
		return cmp.Or(err, h.engine.TearDown(x.exported.Run))
	}
	err = h.engine.WithContext(func() error {
		for _, pe := range h.mappedPeers {
			if err := h.importFrom(pe, handles[pe], x); err != nil {
				return fmt.Errorf("mapping the heap of PE %d (SHMEM_DEVICE_SHARING=none avoids this): %w", pe, err)
			}
		}
		return whenMapped(x)
	})
	if err := agree.Outcome(h.peers, err); err != nil {
		return cmp.Or(err, h.release(&x.resources))
	}
	return nil
}

// allocateAndExport returns no handle if no peer is mapped.
func (h *Heap) allocateAndExport(x *extent) (handle []byte, err error) {
	allocation, err := h.allocate(x)
	if err != nil {
		return nil, err
	}
	if len(h.mappedPeers) == 0 {
		return nil, nil
	}
	return h.sharing.Export(allocation, h.mappedPeers, &x.exported)
}

func (h *Heap) allocate(x *extent) (Allocation, error) {
	at, err := h.rangeOf(h.rank, x, &x.exported)
	if x.adopts {
		return h.sharing.(AdoptingSharing).Adopt(x.buffer, at, &x.exported)
	}
	var allocation Allocation
	if err == nil {
		allocation, err = h.sharing.Allocate(at, &x.exported)
	}
	if err != nil {
		return Allocation{}, fmt.Errorf("allocating a heap of %d bytes for device %d: %w", x.offset+x.size, h.engine.options.DeviceIndex, err)
	}
	if x.offset == 0 {
		h.bases[h.rank] = allocation.Address
	}
	return allocation, nil
}

func (h *Heap) importFrom(pe int, handle []byte, x *extent) error {
	if handle == nil {
		return fmt.Errorf("%w: that PE's routes do not let it share memory with this one", device.ErrInvalid)
	}
	at, err := h.rangeOf(pe, x, &x.imported)
	if err != nil {
		return err
	}
	address, err := h.sharing.Import(pe, handle, at, &x.imported)
	if x.offset == 0 {
		h.bases[pe] = address
	}
	return err
}

// rangeOf returns where a PE's extent is to be mapped. For the first, it reserves the addresses of that PE's whole part.
func (h *Heap) rangeOf(pe int, x *extent, release *Cleanup) (at Range, err error) {
	at.Size = x.size
	if x.offset > 0 {
		at.Address = h.bases[pe] + uintptr(x.offset)
	} else if virtual, ok := h.sharing.(VirtualSharing); ok {
		at.Address, err = virtual.Reserve(h.capacity, release)
	}
	return at, err
}

func (h *Heap) Close() error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.closed.Swap(true) {
		return nil
	}
	for _, x := range h.registered {
		h.resources.add(&x.resources)
	}
	clear(h.registered)
	return h.release(&h.resources)
}

// release lets every importer go before the exporter, as drivers demand. The agreement in between also keeps a PE's
// memory until nobody uses it.
func (h *Heap) release(r *resources) error {
	err := h.engine.TearDown(r.imported.Run)
	err = agree.Outcome(h.peers, err)
	return cmp.Or(err, h.engine.TearDown(r.exported.Run))
}
