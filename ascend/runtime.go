// Package ascend keeps symmetric heaps in the memory of Ascend NPUs, through the public ACL runtime.
//
// A process opens one Runtime, which stands for its device. Each job that the process takes part in has an Instance,
// whose OpenDeviceHeap and OpenHostHeap are the device.Opener values that the core takes. Close the heaps first,
// then the Runtime.
//
// Every method may be called from any thread, and leaves the thread's ACL context as it was. The exception is a
// thread without a context, which keeps the Runtime's, because ACL has no call that takes a context away.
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
)

// Options is what a Runtime needs from its user.
type Options struct {
	// LocalRank is the PE's number among those of its host. It picks the device, round robin, when the calling
	// thread has none.
	LocalRank int
	// Warn, if set, hears of what works less well than it could, and Note of what costs the program nothing.
	Warn, Note func(message string)
	// Fail, if set, hears of a runtime call that failed in the background for OnStream. It should end the job: once
	// it returns, the remaining work is dropped and every stream goes on.
	Fail func(error)
}

// Runtime is the ACL runtime and one device, as a process uses them.
type Runtime struct {
	acl      *acl.Library
	settings config.Device
	options  Options
	device   Device
	context  uintptr
	held     cleanup // the references on ACL and on the device

	lanes    lanePool
	channels channelPool
	gates    gates
	page     statePage

	peerMutex  sync.Mutex
	peerAccess map[int]bool // by device index

	guessedHost, guessedDevice atomic.Bool // locate has said so
}

// Open loads the runtime. It adopts the calling thread's context if there is one; otherwise it initialises ACL and
// sets the device that options.LocalRank picks. Close undoes either. Open involves no other PE: see device.Refuse.
func Open(settings config.Device, options Options) (*Runtime, error) {
	library, err := acl.Load(settings.RuntimeHome)
	if err != nil {
		return nil, err
	}
	r := &Runtime{acl: library, settings: settings, options: options, peerAccess: map[int]bool{}}
	r.lanes.all = make([]lane, 2*settings.DeviceStreams)
	r.gates.init(r)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := r.attach(); err != nil {
		return nil, cmp.Or(err, r.held.run())
	}
	return r, nil
}

// attach takes counted references on ACL and the device even when the application holds its own, so that neither
// side's shutdown pulls them from under the other.
func (r *Runtime) attach() error {
	count, err := initialise(r.acl, &r.held)
	if err != nil {
		return err
	}
	adopted, err := r.acl.CurrentContext()
	if err != nil {
		return err
	}
	index := max(r.options.LocalRank, 0) % count
	if adopted != 0 {
		if index, err = r.currentDevice(); err != nil {
			return err
		}
		// Setting and resetting the device switch to its default context, which may not be the application's.
		r.held.add(func() error { r.restoreIfAlive(adopted); return nil })
	}
	if err := r.acl.SetDevice.Call(uintptr(index)); err != nil {
		return err
	}
	r.held.call(&r.acl.ResetDevice, uintptr(index))
	if r.context = adopted; adopted != 0 {
		err = r.acl.SetCurrentContext.Call(adopted)
	} else {
		r.context, err = r.acl.GetCurrentContext.Create()
	}
	if err != nil {
		return err
	}
	r.device, err = describe(r.acl, index)
	return err
}

// initialise takes a reference on ACL and returns the number of devices, which is not 0.
func initialise(library *acl.Library, held *cleanup) (int, error) {
	err := library.Init.Call(0)
	repeated := acl.HasCode(err, acl.RepeatedInit)
	switch {
	case err != nil && !repeated:
		return 0, fmt.Errorf("%s cannot start: %w; on a host without an NPU, %s", library.Path, err, acl.EmulatorHint)
	case acl.Require(&library.FinalizeReference) == nil:
		held.add(func() error { return finalise(&library.FinalizeReference) })
	case !repeated:
		held.add(func() error { return finalise(&library.Finalize) })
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

func (r *Runtime) currentDevice() (int, error) {
	var index int32
	err := r.acl.GetDevice.Call(uintptr(unsafe.Pointer(&index)))
	return int(index), err
}

// restoreIfAlive gives the thread back a context that may have ended with the last reference on its device, in which
// case the runtime refuses it and there is nothing to restore.
func (r *Runtime) restoreIfAlive(context uintptr) { _ = r.acl.SetCurrentContext.Call(context) }

// Close aborts what is left on streams and releases everything. The heaps must be closed already.
func (r *Runtime) Close() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous, err := r.acl.CurrentContext()
	err = cmp.Or(err, r.gates.close(), r.tearDown(r.channels.close), r.held.run())
	if previous != 0 && previous != r.context {
		r.restoreIfAlive(previous)
	}
	return err
}

// Device describes the device in use.
func (r *Runtime) Device() Device { return r.device }

// SyncAddress returns the address by which a kernel's cube and vector cores synchronise (the FFTS address), or 0
// where the runtime or the SoC has none.
func (r *Runtime) SyncAddress() (address uintptr, err error) {
	err = r.within(func() (err error) {
		if address, err = r.acl.SyncAddress(); absent(err) {
			address, err = r.acl.GetHardwareSyncAddr.Create() // public, but not known to be the same
		}
		return err
	})
	if absent(err) {
		return 0, nil
	}
	return address, err
}

// Copy moves bytes between any mix of host memory and this device's memory, and returns when they have arrived.
// It waits for no stream.
func (r *Runtime) Copy(to, from unsafe.Pointer, n uint64) error {
	if n == 0 {
		return nil
	}
	return r.within(func() error { return r.acl.Copy(to, from, n) })
}

// within runs work on a thread that has the Runtime's context.
func (r *Runtime) within(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous, err := r.acl.CurrentContext()
	if err != nil {
		return err
	}
	if previous == r.context {
		return work()
	}
	if err := r.acl.SetCurrentContext.Call(r.context); err != nil {
		return err
	}
	if err = work(); previous == 0 {
		return err
	}
	return cmp.Or(err, r.acl.SetCurrentContext.Call(previous))
}

// tearDown is within for releasing things, which is worth a second try if the context could not be set.
func (r *Runtime) tearDown(release func() error) error {
	tried := false
	err := r.within(func() error {
		tried = true
		return release()
	})
	if !tried {
		return cmp.Or(err, r.within(release))
	}
	return err
}

func tell(listener func(string), format string, arguments ...any) {
	if listener != nil {
		listener(fmt.Sprintf(format, arguments...))
	}
}
