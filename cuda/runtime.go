// Package cuda keeps symmetric heaps in the memory of NVIDIA GPUs, through the driver API, which it loads at run time.
// It is the driver and the topology for package engine, and has the calls with which package gpu runs kernels.
//
// A Runtime stands for one GPU's primary context, which the CUDA runtime and frameworks use too. Its methods may be
// called from any thread. They run on that thread, so the default streams are the caller's, and leave its context and
// its capture mode as they were.
//
// A kernel may be waiting for a copy that Go makes. So Open creates every stream and buffer that copies will need.
package cuda

import (
	"cmp"
	"fmt"

	"goshmem/cuda/internal/cu"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// CallersDevice stands for the device of the calling thread's context or, as in the CUDA runtime, for 0 if it has none.
const CallersDevice = -1

// Options is what a Runtime needs from its user.
type Options struct {
	// Ordinal is the number of the GPU, or CallersDevice.
	Ordinal int
	// Warn, if set, hears of what works less well than it could.
	Warn func(message string)
}

// Runtime is the driver and one GPU, as a process uses them.
type Runtime struct {
	cu       *cu.Library
	settings config.Device
	driver   *driver
	engine   *engine.Engine
}

// queueStreams is how many streams all queues share. Each holds pinned memory from the start, and the driver spreads
// streams over few hardware queues anyway.
const queueStreams = 4

// Open involves no other PE: see device.Refuse.
func Open(settings config.Device, options Options) (*Runtime, error) {
	ordinal, err := chooseDevice(options.Ordinal)
	if err != nil {
		return nil, err
	}
	d, err := openDriver(ordinal)
	if err != nil {
		return nil, err
	}
	e := engine.New(d, engine.Options{Settings: settings, DeviceIndex: ordinal, Warn: options.Warn})
	r := &Runtime{cu: d.cu, settings: settings, driver: d, engine: e}
	if err := e.CreateStreams(queueStreams); err != nil {
		return nil, cmp.Or(err, r.Close())
	}
	return r, nil
}

func chooseDevice(ordinal int) (int, error) {
	count, err := DeviceCount()
	if err != nil {
		return 0, err
	}
	if ordinal == CallersDevice {
		ordinal, _, err = CurrentDevice()
		return ordinal, err
	}
	if ordinal < 0 || ordinal >= count {
		return 0, fmt.Errorf("%w: there is no GPU %d, since the process sees %d; check CUDA_VISIBLE_DEVICES", device.ErrInvalid, ordinal, count)
	}
	return ordinal, nil
}

// Close releases what Open has made. The heaps must be closed already.
func (r *Runtime) Close() error { return cmp.Or(r.engine.Close(), r.driver.close()) }

// Device describes the GPU in use.
func (r *Runtime) Device() Device { return r.driver.device }

// Local is the GPU for a PE's own buffers and streams.
func (r *Runtime) Local() device.Local { return r.engine }

// MakeCurrent leaves the primary context on the calling thread, as cudaSetDevice would.
func (r *Runtime) MakeCurrent() error { return r.cu.CtxSetCurrent.Call(r.driver.context) }

// WithContext runs work on the calling thread, with the primary context and in the relaxed capture mode. It may nest.
func (r *Runtime) WithContext(work func() error) error { return r.engine.WithContext(work) }

// WithoutKernels runs work that a kernel is waiting for, with copies that need no free multiprocessor.
func (r *Runtime) WithoutKernels(work func()) { r.engine.WithoutKernels(work) }

// call makes one call of the driver in WithContext.
//
//go:uintptrescapes
func (r *Runtime) call(function *cu.Function, arguments ...uintptr) error {
	return r.WithContext(func() error { return function.Call(arguments...) })
}
