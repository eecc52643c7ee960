package engine

import (
	"unsafe"

	"goshmem/impl/device"
)

// An Engine is a device.Local, for a PE that has device buffers and no heap.
var _ device.Local = (*Engine)(nil)

// Holds implements device.Local.
func (e *Engine) Holds(p unsafe.Pointer) bool {
	kind := e.kindOnAnyThread(p)
	return kind == DeviceMemory || kind == DriverHost
}

func (e *Engine) kindOnAnyThread(p unsafe.Pointer) (kind MemoryKind) {
	if free, ok := e.driver.(ContextFreeKinds); ok && free.KnowsKindsWithoutContext() {
		return e.driver.KindOf(p)
	}
	err := withOwnContext(e.driver, func() error {
		kind = e.driver.KindOf(p)
		return nil
	})
	if err != nil { // a guess will do, since the transfer that follows reports the failure
		return e.driver.KindOf(p)
	}
	return kind
}

// Copy implements device.Local.
func (e *Engine) Copy(to, from unsafe.Pointer, n uint64) error {
	if n == 0 {
		return nil
	}
	return e.WithContext(func() error { return e.copyNow(to, from, n) })
}
