package ascend

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/ascend/internal/acl"
)

// residence says who can move a piece of memory.
type residence uint8

const (
	pageable residence = iota // the CPU alone; a stream would stall on it
	pinned                    // host memory that streams can copy to and from a device
	hostHeap                  // like pinned, but the CPU is not promised access
	onDevice
)

// locate asks the runtime where a buffer lives.
func (r *Runtime) locate(p unsafe.Pointer) residence {
	var attributes acl.PointerAttributes
	if err := r.acl.PointerGetAttributes.Call(uintptr(p), uintptr(unsafe.Pointer(&attributes))); err != nil {
		// Older drivers refuse ordinary memory, so only a refusal in the devices' window is a sign of trouble.
		where, kind, told, listener := guessResidence(p), "host", &r.guessedHost, r.options.Note
		if where == onDevice {
			kind, told, listener = "device", &r.guessedDevice, r.options.Warn
		}
		if !told.Swap(true) {
			tell(listener, "the buffer at %#x is taken for %s memory by its address, because %v", uintptr(p), kind, err)
		}
		return where
	}
	switch attributes.Type {
	case acl.OnDevice, acl.Managed:
		return onDevice
	case acl.OnHostNUMA:
		return hostHeap
	case acl.OnHost:
		return pinned
	}
	if guessResidence(p) == onDevice && !readable(p) {
		return onDevice // freed, so have the runtime refuse it
	}
	return pageable
}

// readable reports whether the CPU can read an address, or that cannot be found out.
func readable(p unsafe.Pointer) bool {
	into := []unix.Iovec{{Base: new(byte), Len: 1}}
	_, err := unix.ProcessVMReadv(os.Getpid(), into, []unix.RemoteIovec{{Base: uintptr(p), Len: 1}}, 0)
	return !errors.Is(err, unix.EFAULT)
}

// guessResidence errs towards the device: the runtime rejects a wrong address, where the CPU would crash on it.
func guessResidence(p unsafe.Pointer) residence {
	if uintptr(p) >= acl.WindowStart && uintptr(p) < acl.WindowEnd {
		return onDevice
	}
	return pageable
}
