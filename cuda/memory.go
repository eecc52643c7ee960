package cuda

import (
	"cmp"
	"fmt"
	"unsafe"

	"goshmem/cuda/internal/cu"
	"goshmem/impl/config"
	"goshmem/impl/device/engine"
	"goshmem/impl/memory"
)

// What errors.Is finds in the failures of RegisterHost and UnregisterHost.
var (
	ErrAlreadyRegistered error = cu.AlreadyRegistered
	ErrNotRegistered     error = cu.NotRegistered
)

// MemoryKind says where a piece of memory is, and who can reach it.
type MemoryKind uint8

// The kinds.
const (
	Pageable     MemoryKind = iota // or anything else that the driver does not know
	Pinned                         // host memory that is allocated by the driver, or registered with it
	Managed                        // moves between the host and the GPUs
	DeviceMemory                   // on this GPU or another
)

// KindOf needs no context.
func (r *Runtime) KindOf(address uintptr) MemoryKind { return r.driver.kindOf(address) }

// Allocate returns device memory, which is not cleared.
func (r *Runtime) Allocate(size uint64) (address uintptr, err error) {
	err = r.WithContext(func() (err error) {
		address, err = r.driver.AllocateDevice(size)
		return err
	})
	return address, err
}

// Free waits for all running kernels.
func (r *Runtime) Free(address uintptr) error { return r.call(&r.cu.MemFree, address) }

// Zero clears device memory, and returns when that is done.
func (r *Runtime) Zero(address uintptr, n uint64) error {
	return r.WithContext(func() error { return r.driver.Zero(address, n) })
}

// Copy moves bytes between any kinds of memory, and returns when they have arrived. It waits for no other stream.
func (r *Runtime) Copy(to, from unsafe.Pointer, n uint64) error {
	return r.WithContext(func() error { return r.driver.Copy(to, from, n) })
}

// Mapped is pinned host memory that kernels can load from and store to.
type Mapped struct {
	Host   unsafe.Pointer
	Device uintptr
}

// AllocateMapped returns memory that is zero.
func (r *Runtime) AllocateMapped(size uint64) (mapped Mapped, err error) {
	err = r.WithContext(func() error {
		host, err := r.driver.AllocatePinned(size)
		if err != nil {
			return err
		}
		mapped.Host = memory.At(host)
		clear(memory.Bytes(mapped.Host, size))
		if mapped.Device, err = r.DevicePointer(mapped.Host); err != nil {
			return cmp.Or(err, r.driver.FreePinned(host))
		}
		return nil
	})
	return mapped, err
}

// FreeMapped waits for all running kernels.
func (r *Runtime) FreeMapped(mapped Mapped) error {
	return r.call(&r.cu.MemFreeHost, uintptr(mapped.Host))
}

// RegisterHost pins the application's memory, and maps it for kernels.
func (r *Runtime) RegisterHost(p unsafe.Pointer, n uint64) error {
	return r.call(&r.cu.MemHostRegister, uintptr(p), uintptr(n), cu.HostRegisterPortable|cu.HostRegisterDeviceMap)
}

// UnregisterHost undoes RegisterHost.
func (r *Runtime) UnregisterHost(p unsafe.Pointer) error {
	return r.call(&r.cu.MemHostUnregister, uintptr(p))
}

// DevicePointer returns the address by which kernels reach pinned memory.
func (r *Runtime) DevicePointer(p unsafe.Pointer) (uintptr, error) {
	var address uintptr
	err := r.call(&r.cu.MemHostGetDevicePointer, uintptr(unsafe.Pointer(&address)), uintptr(p), 0)
	return address, err
}

// The driver's part in engine.Memory, with copier.go.

func (d *driver) AllocateDevice(size uint64) (uintptr, error) {
	address, err := d.cu.MemAlloc.Create(uintptr(size))
	return address, d.explainFull(err, size)
}

func (d *driver) FreeDevice(address uintptr) error { return d.cu.MemFree.Call(address) }

func (d *driver) AllocatePinned(size uint64) (uintptr, error) {
	address, err := d.cu.MemHostAlloc.Create(uintptr(size), cu.HostAllocPortable|cu.HostAllocDeviceMap)
	if cu.HasCode(err, cu.OutOfMemory) {
		err = fmt.Errorf("the host cannot pin %v more: %w; free some of its memory, or raise the job's limit", config.Size(size), err)
	}
	return address, err
}

func (d *driver) FreePinned(address uintptr) error { return d.cu.MemFreeHost.Call(address) }

const fullRemedy = "free some of its memory (nvidia-smi lists who holds it), or put fewer PEs on it"

// explainFull adds the figures and the remedy to the failure of an allocation on a full GPU. It passes on any other.
func (d *driver) explainFull(err error, size uint64) error {
	if !cu.HasCode(err, cu.OutOfMemory) {
		return err
	}
	var free, total config.Size
	if d.cu.MemGetInfo.Call(uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total))) != nil {
		return fmt.Errorf("the GPU has no room for %v more: %w; %s", config.Size(size), err, fullRemedy)
	}
	return fmt.Errorf("the GPU has %v free of %v, and %v more are needed: %w; %s", free, total, config.Size(size), err, fullRemedy)
}

func (d *driver) KindOf(p unsafe.Pointer) engine.MemoryKind {
	switch d.kindOf(uintptr(p)) {
	case Pageable:
		return engine.Pageable
	case Pinned:
		return engine.Pinned
	}
	return engine.DeviceMemory
}

func (d *driver) KnowsKindsWithoutContext() bool { return true }

// kindOf errs towards the device if the driver has failed: it will refuse the copy, where the CPU would crash.
func (d *driver) kindOf(address uintptr) MemoryKind {
	query := &struct {
		attributes          [2]int32
		results             [2]*uint32
		memoryType, managed uint32
	}{attributes: [2]int32{cu.PointerMemoryType, cu.PointerIsManaged}}
	query.results = [2]*uint32{&query.memoryType, &query.managed}
	err := d.cu.PointerGetAttributes.Call(2, uintptr(unsafe.Pointer(&query.attributes)), uintptr(unsafe.Pointer(&query.results)), address)
	switch {
	case cu.HasCode(err, cu.InvalidValue):
		return Pageable
	case query.managed != 0:
		return Managed
	case err != nil || query.memoryType == cu.DeviceMemory:
		return DeviceMemory
	case query.memoryType == cu.HostMemory:
		return Pinned
	}
	return Pageable
}

func (d *driver) Zero(address uintptr, n uint64) error {
	if err := d.cu.MemsetD8Async.Call(address, 0, uintptr(n), uintptr(d.clearing)); err != nil {
		return err
	}
	return d.SynchronizeStream(d.clearing)
}
