package ascend

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/device/engine"
)

// The driver's part in engine.Memory.

func (d *driver) AllocateDevice(size uint64) (uintptr, error) {
	return d.acl.Malloc.Create(uintptr(size), acl.MallocHugeFirst)
}

func (d *driver) FreeDevice(address uintptr) error { return d.acl.Free.Call(address) }

// allocateUntil is AllocateDevice for memory that release frees.
func (d *driver) allocateUntil(release *engine.Cleanup, size uint64) (uintptr, error) {
	address, err := d.AllocateDevice(size)
	if err == nil {
		callLater(release, &d.acl.Free, address)
	}
	return address, err
}

func (d *driver) AllocatePinned(size uint64) (uintptr, error) {
	return d.acl.MallocHost.Create(uintptr(size))
}

func (d *driver) FreePinned(address uintptr) error { return d.acl.FreeHost.Call(address) }

func (d *driver) Copy(to, from unsafe.Pointer, n uint64) error { return d.acl.Copy(to, from, n) }

func (d *driver) Zero(address uintptr, n uint64) error { return d.acl.Zero(address, n) }

func (d *driver) KindOf(p unsafe.Pointer) engine.MemoryKind {
	var attributes acl.PointerAttributes
	if err := d.acl.PointerGetAttributes.Call(uintptr(p), uintptr(unsafe.Pointer(&attributes))); err != nil {
		return d.guessKind(p, err)
	}
	switch attributes.Type {
	case acl.OnDevice, acl.Managed:
		return engine.DeviceMemory
	case acl.OnHostNUMA:
		return engine.DriverHost
	case acl.OnHost:
		return engine.Pinned
	}
	if inDeviceWindow(p) && !readable(p) {
		return engine.DeviceMemory // freed, so have the runtime refuse it
	}
	return engine.Pageable
}

// guessKind errs towards the device: the runtime rejects a wrong address, where the CPU would crash on it. Older drivers
// refuse to describe ordinary memory, so only a refusal in the devices' window is a sign of trouble.
func (d *driver) guessKind(p unsafe.Pointer, refusal error) engine.MemoryKind {
	const message = "the buffer at %#x is taken for %s memory by its address, because %v"
	if inDeviceWindow(p) {
		if !d.guessedDevice.Swap(true) {
			tell(d.options.Warn, message, uintptr(p), "device", refusal)
		}
		return engine.DeviceMemory
	}
	if !d.guessedHost.Swap(true) {
		tell(d.options.Note, message, uintptr(p), "host", refusal)
	}
	return engine.Pageable
}

func inDeviceWindow(p unsafe.Pointer) bool {
	return uintptr(p) >= acl.WindowStart && uintptr(p) < acl.WindowEnd
}

// readable reports whether the CPU can read an address, or that cannot be found out.
func readable(p unsafe.Pointer) bool {
	into := []unix.Iovec{{Base: new(byte), Len: 1}}
	_, err := unix.ProcessVMReadv(os.Getpid(), into, []unix.RemoteIovec{{Base: uintptr(p), Len: 1}}, 0)
	return !errors.Is(err, unix.EFAULT)
}
