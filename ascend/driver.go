package ascend

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// driver is ACL on one device, as engine.Driver and all of the engine's optional interfaces but PeerCopier. This file
// has its lifetime and its contexts.
type driver struct {
	acl     *acl.Library
	options Options
	device  Device
	context uintptr
	adopted uintptr        // what the thread that opened it had, or 0
	release engine.Cleanup // the references on ACL and on the device

	peerMutex  sync.Mutex
	peerAccess map[int]bool // by device index

	guessedHost, guessedDevice atomic.Bool // KindOf has said so
}

func openDriver(settings config.Device, options Options) (*driver, error) {
	library, err := acl.Load(settings.RuntimeHome)
	if err != nil {
		return nil, err
	}
	d := &driver{acl: library, options: options, peerAccess: map[int]bool{}}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.retainDevice(); err != nil {
		return nil, cmp.Or(err, d.release.Run())
	}
	return d, nil
}

// retainDevice takes counted references on ACL and the device even when the application holds its own, so that neither
// side's shutdown pulls them from under the other.
func (d *driver) retainDevice() error {
	count, err := initialise(d.acl, &d.release)
	if err != nil {
		return err
	}
	adopted, err := d.acl.CurrentContext()
	if err != nil {
		return err
	}
	d.adopted = adopted
	index, err := d.chooseDevice(count, adopted != 0)
	if err != nil {
		return err
	}
	if adopted != 0 {
		// Setting and resetting the device switch to its default context, which may not be the application's.
		d.release.Add(func() error {
			d.restoreIfAlive(adopted)
			return nil
		})
	}
	if err := d.acl.SetDevice.Call(uintptr(index)); err != nil {
		return err
	}
	callLater(&d.release, &d.acl.ResetDevice, uintptr(index))
	d.context = adopted
	if adopted == 0 || d.options.DefaultContext {
		d.context, err = d.acl.GetCurrentContext.Create()
	}
	if err == nil && adopted != 0 {
		err = d.acl.SetCurrentContext.Call(adopted)
	}
	if err != nil {
		return err
	}
	d.device, err = describe(d.acl, index)
	return err
}

func (d *driver) chooseDevice(count int, threadHasOne bool) (int, error) {
	named := d.options.Index
	switch {
	case named != nil && (*named < 0 || *named >= count):
		return 0, fmt.Errorf("%w: there is no NPU %d, since the process sees %d; check ASCEND_RT_VISIBLE_DEVICES", device.ErrInvalid, *named, count)
	case named != nil:
		return *named, nil
	case threadHasOne:
		return d.currentDevice()
	}
	return max(d.options.LocalRank, 0) % count, nil
}

// initialise takes a reference on ACL and returns the number of devices, which is not 0.
func initialise(library *acl.Library, release *engine.Cleanup) (int, error) {
	err := library.Init.Call(0)
	repeated := acl.HasCode(err, acl.RepeatedInit)
	switch {
	case err != nil && !repeated:
		return 0, fmt.Errorf("%s cannot start: %w; on a host without an NPU, %s", library.Path, err, acl.EmulatorHint)
	case acl.Require(&library.FinalizeReference) == nil:
		release.Add(func() error { return finalise(&library.FinalizeReference) })
	case !repeated:
		release.Add(func() error { return finalise(&library.Finalize) })
	}
	var count uint32
	if err := library.GetDeviceCount.Call(uintptr(unsafe.Pointer(&count))); err != nil {
		return 0, fmt.Errorf("%w: %s: %w; check the driver, or %s", acl.ErrNoDevice, library.Path, err, acl.EmulatorHint)
	}
	if count == 0 {
		return 0, fmt.Errorf("%w: %s sees none; check the driver and ASCEND_RT_VISIBLE_DEVICES, or %s",
			acl.ErrNoDevice, library.Path, acl.EmulatorHint)
	}
	return int(count), nil
}

// finalise accepts that the application's own aclFinalize has already dropped every reference.
func finalise(call *acl.Function) error {
	if err := call.Call(0); !acl.HasCode(err, acl.RepeatedFinalize) {
		return err
	}
	return nil
}

func (d *driver) currentDevice() (int, error) {
	var index int32
	err := d.acl.GetDevice.Call(uintptr(unsafe.Pointer(&index)))
	return int(index), err
}

// restoreIfAlive gives the thread back a context that may have ended with the last reference on its device, in which
// case the runtime refuses it and there is nothing to restore.
func (d *driver) restoreIfAlive(context uintptr) { _ = d.acl.SetCurrentContext.Call(context) }

// close runs lastUse, drops the references, and leaves the thread the context that it had before both.
func (d *driver) close(lastUse func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous, err := d.acl.CurrentContext()
	err = cmp.Or(err, lastUse(), d.release.Run())
	if previous != 0 && previous != cmp.Or(d.adopted, d.context) {
		d.restoreIfAlive(previous)
	}
	return err
}

func (d *driver) OwnContext() engine.Context { return engine.Context(d.context) }

// PushContext returns 0 if there is nothing to restore. ACL has no call that takes a thread's context away.
func (d *driver) PushContext() (engine.Saved, error) {
	previous, err := d.acl.CurrentContext()
	if err != nil || previous == d.context {
		return 0, err
	}
	return engine.Saved(previous), d.acl.SetCurrentContext.Call(d.context)
}

func (d *driver) PopContext(previous engine.Saved) error {
	if previous == 0 {
		return nil
	}
	return d.acl.SetCurrentContext.Call(uintptr(previous))
}

func (d *driver) CallerContext() (engine.Context, error) {
	current, err := d.acl.CurrentContext()
	if err != nil || current == 0 || current == d.context {
		return engine.Context(current), err
	}
	index, err := d.currentDevice()
	if err != nil || index != d.device.Index {
		return 0, err
	}
	return engine.Context(current), nil
}

// callLater adds a runtime call to the steps of release.
func callLater(release *engine.Cleanup, call *acl.Function, argument uintptr) {
	release.Add(func() error { return call.Call(argument) })
}
