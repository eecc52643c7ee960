// Package ascend keeps symmetric heaps in the memory of Ascend NPUs, through the public ACL runtime. It is
// the driver and the topology for package engine, and the state that kernels read.
//
// A Runtime stands for a process's device. Each job that the process takes part in has an Instance,
// whose OpenDeviceHeap and OpenHostHeap are the device.Opener values that the core takes. Close the heaps first,
// then the Runtime.
//
// Every method may be called from any thread, and leaves the thread's ACL context as it was. The exception is a
// thread without a context, which keeps the Runtime's, because ACL has no call that takes a context away.
package ascend

import (
	"fmt"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// Options is what a Runtime needs from its user.
type Options struct {
	// LocalRank is the PE's number among those of its host. It picks the device, round robin, when the calling
	// thread has none.
	LocalRank int
	// Index, if set, names the device whatever the calling thread has. It needs DefaultContext.
	Index *int
	// DefaultContext asks for the device's default context, which frameworks use, whatever the calling thread has.
	DefaultContext bool
	// Warn, if set, hears of what works less well than it could, and Note of what costs the program nothing.
	Warn, Note func(message string)
	// Fail, if set, hears of a runtime call that failed in the background for OnStream. Once it returns, the
	// remaining work is dropped and every stream goes on.
	Fail func(error)
}

// Runtime is the ACL runtime and one device, as a process uses them.
type Runtime struct {
	acl      *acl.Library
	settings config.Device
	driver   *driver
	engine   *engine.Engine
	page     statePage
}

// Open loads the runtime. It adopts the calling thread's context if there is one; otherwise it initialises ACL and
// sets the device that options.LocalRank picks. Close undoes either. Open involves no other PE: see device.Refuse.
func Open(settings config.Device, options Options) (*Runtime, error) {
	d, err := openDriver(settings, options)
	if err != nil {
		return nil, err
	}
	e := engine.New(d, engine.Options{Settings: settings, DeviceIndex: d.device.Index, Warn: options.Warn, Fail: options.Fail})
	return &Runtime{acl: d.acl, settings: settings, driver: d, engine: e}, nil
}

// Close aborts what is left on streams and releases everything. The heaps must be closed already.
func (r *Runtime) Close() error { return r.driver.close(r.engine.Close) }

// Device describes the device in use.
func (r *Runtime) Device() Device { return r.driver.device }

// Local is the device for a PE's own buffers and streams.
func (r *Runtime) Local() device.Local { return r.engine }

// SyncAddress returns the address by which a kernel's cube and vector cores synchronise (the FFTS address), or 0
// where the runtime or the SoC has none.
func (r *Runtime) SyncAddress() (address uintptr, err error) {
	err = r.engine.WithContext(func() (err error) {
		address, err = r.acl.SyncAddress()
		if absent(err) {
			address, err = r.acl.GetHardwareSyncAddr.Create() // public, but not known to be the same
		}
		return err
	})
	if absent(err) {
		return 0, nil
	}
	return address, err
}

func tell(listener func(string), format string, arguments ...any) {
	if listener != nil {
		listener(fmt.Sprintf(format, arguments...))
	}
}
