// Package route carries operations to symmetric addresses by whichever way reaches them: mapped memory, an
// accelerator's queue or the network. Its callers have checked their arguments.
package route

import (
	"cmp"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/pages"
	"goshmem/impl/transport"
	"goshmem/impl/wait"
)

// Router knows one PE's segments and the ways to its peers'. It is also the transport.Target of that PE.
type Router struct {
	Rank, Size int
	Waiter     *wait.Waiter

	segments    [memory.Segments]segment
	deferred    deferredPeers
	network     atomic.Pointer[transport.Transport]
	accelerator atomic.Pointer[device.Local] // the first attached heap, or else selected; each can tell and copy all device memory
	selected    atomic.Pointer[device.Local]
	mixed       atomic.Bool // some peer is reached by two ways, which keep no common order
	deviceWords sync.Mutex  // makes this PE's read-modify-write of device memory atomic
	choosing    sync.Mutex  // held while accelerator changes
	watch       atomic.Pointer[watch]
	replies     sync.Pool
}

type segment struct {
	base   atomic.Uintptr
	inUse  atomic.Uint64
	mapped []uintptr // by PE, where the CPU finds the segment, or 0; nil if it finds none
	heap   atomic.Pointer[device.Heap]
}

// NewRouter makes a router with no segments.
func NewRouter(rank, size int, waiter *wait.Waiter) *Router {
	r := &Router{Rank: rank, Size: size, Waiter: waiter, replies: sync.Pool{New: func() any { return new(reply) }}}
	r.deferred.pending = make([]atomic.Bool, size)
	return r
}

// AddHostSegment adds a segment, given where each PE's part is mapped. The control area comes first.
func (r *Router) AddHostSegment(id memory.Segment, mapped []uintptr, inUse uint64) {
	s := &r.segments[id]
	s.mapped = mapped
	s.base.Store(mapped[r.Rank])
	s.inUse.Store(inUse)
	for pe, control := range r.segments[memory.Control].mapped {
		if control != 0 && mapped[pe] == 0 && inUse > 0 {
			r.mixed.Store(true)
		}
	}
}

// Attach adds a segment that an accelerator holds.
func (r *Router) Attach(id memory.Segment, heap device.Heap) {
	s := &r.segments[id]
	s.heap.Store(&heap)
	s.base.Store(heap.Layout().Base)
	s.inUse.Store(heap.Backed())
	r.chooseAccelerator()
	r.mixed.Store(true)
}

// Detach removes such a segment. No context may still have a queue on it.
func (r *Router) Detach(id memory.Segment) {
	s := &r.segments[id]
	s.inUse.Store(0)
	s.heap.Store(nil)
	r.chooseAccelerator()
}

// Select lets local buffers be an accelerator's memory, with or without a heap there. nil undoes that.
func (r *Router) Select(local device.Local) {
	r.selected.Store(&local)
	r.chooseAccelerator()
}

// chooseAccelerator prefers a heap, since kernels that wait for the host may limit how that copies.
func (r *Router) chooseAccelerator() {
	r.choosing.Lock()
	defer r.choosing.Unlock()
	chosen := load(&r.selected)
	if heap := r.firstDeviceHeap(); heap != nil {
		chosen = heap
	}
	if chosen == nil {
		r.accelerator.Store(nil)
	} else {
		r.accelerator.Store(&chosen)
	}
}

func (r *Router) firstDeviceHeap() device.Heap {
	return cmp.Or(r.DeviceHeap(memory.Device), r.DeviceHeap(memory.DeviceHost), r.DeviceHeap(memory.Selected))
}

// HasDeviceHeap reports whether any segment is an accelerator's.
func (r *Router) HasDeviceHeap() bool { return r.firstDeviceHeap() != nil }

// Accelerator returns what deals with local device buffers and streams, or nil.
func (r *Router) Accelerator() device.Local { return load(&r.accelerator) }

// Connect adds the network.
func (r *Router) Connect(network transport.Transport) {
	r.network.Store(&network)
	r.Waiter.Drive(network)
}

// Network returns the transport, or nil.
func (r *Router) Network() transport.Transport { return load(&r.network) }

// DeviceHeap returns the accelerator's heap behind a segment, or nil.
func (r *Router) DeviceHeap(id memory.Segment) device.Heap { return load(&r.segments[id].heap) }

// deviceReaches reports whether an accelerator's queue can carry a transfer with a PE's segment.
func (r *Router) deviceReaches(pe int, id memory.Segment) bool {
	heap := r.DeviceHeap(id)
	return heap != nil && heap.PeerBase(pe) != 0
}

// HasAccelerator reports whether local buffers may be device memory.
func (r *Router) HasAccelerator() bool { return r.accelerator.Load() != nil }

func load[T any](p *atomic.Pointer[T]) (value T) {
	if held := p.Load(); held != nil {
		value = *held
	}
	return value
}

// Locate returns the symmetric address of a local pointer, and how many bytes of its segment follow from there.
// That is 0 for a pointer that is not symmetric.
func (r *Router) Locate(p unsafe.Pointer) (at memory.Address, room uint64) {
	for id := memory.Heap; id < memory.Segments; id++ {
		s := &r.segments[id]
		if offset, inUse := uint64(uintptr(p)-s.base.Load()), s.inUse.Load(); offset < inUse {
			return memory.Address{Segment: id, Offset: offset}, inUse - offset
		}
	}
	return at, 0
}

// Local returns this PE's pointer for an address, which may be one to device memory.
func (r *Router) Local(at memory.Address) unsafe.Pointer {
	return memory.At(r.segments[at.Segment].base.Load() + uintptr(at.Offset))
}

// Mapped returns the pointer by which the CPU reaches a PE's address, or nil. It maps a deferred peer.
func (r *Router) Mapped(pe int, at memory.Address) unsafe.Pointer {
	if mapped := r.segments[at.Segment].mapped; mapped != nil && mapped[pe] != 0 {
		if r.deferred.pending[pe].Load() {
			r.deferred.mapNow(pe)
		}
		return memory.At(mapped[pe] + uintptr(at.Offset))
	}
	return nil
}

// Grow raises how much of a segment is in use. One thread at a time calls it for a segment.
func (r *Router) Grow(id memory.Segment, inUse uint64) {
	r.segments[id].inUse.Store(max(inUse, r.InUse(id)))
}

// ReleasePages calls release, which gives back whole pages of a host segment, while no network device holds them. It
// reports whether it could. All PEs of a host do so for the same range before any uses it again.
func (r *Router) ReleasePages(at memory.Address, n uint64, release func()) bool {
	for pe := range r.segments[at.Segment].mapped {
		// This process may have registered its view of a neighbour's pages, and would not hear that they leave.
		if r.Base(pe, at.Segment) != 0 && pe != r.Rank {
			pages.Drop(memory.Bytes(r.Mapped(pe, at), n))
		}
	}
	if registrar, registers := r.Network().(transport.Registrar); registers {
		return registrar.WhileUnregistered(at, n, release)
	}
	release()
	return true
}

// StaysReleased returns the part of a released range that the network will not commit again for the blocks beside it.
func (r *Router) StaysReleased(offset, n uint64) (start, size uint64) {
	registrar, registers := r.Network().(transport.Registrar)
	if !registers {
		return offset, n
	}
	unit := registrar.RegistrationUnit()
	start = memory.AlignUp(offset, unit)
	end := (offset + n) / unit * unit
	return start, end - min(start, end)
}

// OnDevice reports whether a local buffer is out of the CPU's reach.
func (r *Router) OnDevice(p unsafe.Pointer) bool {
	heap := r.accelerator.Load()
	if heap == nil {
		return false
	}
	if at, room := r.Locate(p); room > 0 { // spares a call into the accelerator's runtime
		return r.DeviceHeap(at.Segment) != nil
	}
	control := &r.segments[memory.Control]
	return uint64(uintptr(p)-control.base.Load()) >= control.inUse.Load() && (*heap).Holds(p)
}

// Copy moves bytes between two local buffers, each in host or device memory.
func (r *Router) Copy(to, from unsafe.Pointer, n uint64) error {
	if r.HasAccelerator() {
		return r.CopyRows(to, n, from, n, 1, n)
	}
	copy(memory.Bytes(to, n), memory.Bytes(from, n))
	return nil
}

// CopyRows is Copy for runs that lie a pitch apart.
func (r *Router) CopyRows(to unsafe.Pointer, toPitch uint64, from unsafe.Pointer, fromPitch, rows, rowBytes uint64) error {
	return DeviceError(r.copyRows(to, toPitch, from, fromPitch, rows, rowBytes))
}

// CopyWithHost is Copy between the library's own host memory and a local buffer, which is one of the two ends. It asks
// the accelerator about that one alone.
func (r *Router) CopyWithHost(local, to, from unsafe.Pointer, n uint64) error {
	if r.OnDevice(local) {
		return r.Copy(to, from, n)
	}
	copy(memory.Bytes(to, n), memory.Bytes(from, n))
	return nil
}

// copyMapped is CopyRows between a local buffer, which is one of the two ends, and a mapping that the CPU reaches.
func (r *Router) copyMapped(local, to unsafe.Pointer, toPitch uint64, from unsafe.Pointer, fromPitch uint64, shape memory.Shape) error {
	if r.OnDevice(local) {
		return r.CopyRows(to, toPitch, from, fromPitch, shape.Rows, shape.RowBytes)
	}
	if to != from || toPitch != fromPitch {
		memory.CopyRows(to, toPitch, from, fromPitch, shape.Rows, shape.RowBytes)
	}
	return nil
}

func (r *Router) copyRows(to unsafe.Pointer, toPitch uint64, from unsafe.Pointer, fromPitch, rows, rowBytes uint64) (err error) {
	if rowBytes == 0 || (to == from && toPitch == fromPitch) {
		return nil
	}
	if !r.OnDevice(to) && !r.OnDevice(from) {
		memory.CopyRows(to, toPitch, from, fromPitch, rows, rowBytes)
		return nil
	}
	heap := load(&r.accelerator)
	if copier, ok := heap.(device.RowCopier); ok {
		return copier.CopyRows(to, toPitch, from, fromPitch, rows, rowBytes)
	}
	for row := uint64(0); row < rows && err == nil; row++ {
		err = heap.Copy(unsafe.Add(to, row*toPitch), unsafe.Add(from, row*fromPitch), rowBytes)
	}
	return err
}

// DeviceError words the failure of an accelerator's transfer. It returns nil for nil.
func DeviceError(err error) error {
	if err == nil {
		return nil
	}
	return diag.System.Errorf("a transfer with device memory failed: %w", err)
}
