package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"unsafe"

	"goshmem/cuda/internal/cu"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// driver is the driver API on one GPU, as engine.Driver, engine.PeerCopier and engine.ContextFreeKinds. This file has its
// lifetime and its context.
//
// It is no engine.StreamValues. A stream that waits for a value holds its hardware queue, which the stream that is to
// write the value may share.
type driver struct {
	cu       *cu.Library
	device   Device
	context  uintptr // the primary one
	maxPitch uint64
	copiers  chan *copier  // those that are idle
	clearing device.Stream // for Zero, which may have to wait for a multiprocessor
	release  engine.Cleanup
}

// leastMajor is the first compute capability with the PTX memory model, and with threads that make progress on their own.
const leastMajor = 7

func openDriver(ordinal int) (*driver, error) {
	library, err := load()
	if err != nil {
		return nil, err
	}
	d := &driver{cu: library}
	if d.device, err = describe(library, ordinal); err != nil {
		return nil, err
	}
	if d.device.Major < leastMajor {
		return nil, fmt.Errorf("%w: GPU %d (%s) has compute capability %d.%d, and at least %d.0 is needed; use a Volta or later GPU, or %s",
			device.ErrNotSupported, ordinal, d.device.Name, d.device.Major, d.device.Minor, leastMajor, cu.EmulatorHint)
	}
	maxPitch, err := library.DeviceGetAttribute.Int(cu.MaxPitch, uintptr(ordinal))
	if err != nil {
		return nil, err
	}
	d.maxPitch = uint64(maxPitch)
	if d.context, err = library.DevicePrimaryCtxRetain.Create(uintptr(ordinal)); err != nil {
		return nil, explainNoContext(ordinal, err)
	}
	if err := engine.WithContext(d, d.createStreams); err != nil {
		return nil, cmp.Or(err, d.close())
	}
	return d, nil
}

func explainNoContext(ordinal int, err error) error {
	switch {
	case cu.HasCode(err, cu.OutOfMemory):
		return fmt.Errorf("GPU %d is too full for another process: %w; %s", ordinal, err, fullRemedy)
	case cu.HasCode(err, cu.DeviceUnavailable):
		return fmt.Errorf("GPU %d admits no other process: %w; give each PE a GPU of its own, start MPS, or set the compute mode "+
			"with nvidia-smi -c DEFAULT", ordinal, err)
	}
	return fmt.Errorf("GPU %d cannot be used: %w; check it with nvidia-smi", ordinal, err)
}

func (d *driver) createStreams() (err error) {
	if d.clearing, err = d.CreateStream(); err != nil {
		return err
	}
	callLater(&d.release, &d.cu.StreamDestroy, uintptr(d.clearing))
	return d.createCopiers()
}

func (d *driver) close() error {
	err := engine.WithContext(d, d.release.Run)
	return cmp.Or(err, d.cu.DevicePrimaryCtxRelease.Call(uintptr(d.device.Ordinal)))
}

func (d *driver) OwnContext() engine.Context { return engine.Context(d.context) }

// PushContext has nothing to return, since the driver keeps the previous context.
func (d *driver) PushContext() (engine.Saved, error) { return 0, d.cu.CtxPushCurrent.Call(d.context) }

func (d *driver) PopContext(engine.Saved) error {
	_, err := d.cu.CtxPopCurrent.Create()
	return err
}

func (d *driver) ExchangeCaptureMode(mode engine.CaptureMode) (engine.CaptureMode, error) {
	err := d.cu.ThreadExchangeStreamCaptureMode.Call(uintptr(unsafe.Pointer(&mode)))
	return mode, err
}

func (d *driver) CallerContext() (engine.Context, error) {
	current, err := d.cu.CtxGetCurrent.Create()
	if err != nil || current == 0 || current == d.context {
		return engine.Context(current), err
	}
	ordinal, err := d.cu.CtxGetDevice.Int()
	if err != nil || ordinal != d.device.Ordinal {
		return 0, err
	}
	return engine.Context(current), nil
}

// enqueue makes a call that any capture mode allows. That takes only one other call if the thread has our context.
//
//go:uintptrescapes
func (d *driver) enqueue(function *cu.Function, arguments ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	current, err := d.cu.CtxGetCurrent.Create()
	if err != nil {
		return err
	}
	if current == d.context {
		return function.Call(arguments...)
	}
	return engine.WithContext(d, func() error { return function.Call(arguments...) })
}

// callLater adds a call of the driver to the steps of release.
func callLater(release *engine.Cleanup, function *cu.Function, arguments ...uintptr) {
	release.Add(func() error { return function.Call(arguments...) })
}
