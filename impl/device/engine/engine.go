// Package engine implements device.Heap for any accelerator: staging of host data, queues, reductions, host work in
// stream order, and building and growing a heap on all PEs together.
//
// A vendor's package supplies a Driver, for the calls of one process on one device, and a Topology, for mapping memory
// between processes. Package devicetest checks the two.
package engine

import (
	"cmp"
	"runtime"
	"sync/atomic"

	"goshmem/impl/config"
)

// Options is what an Engine needs besides its driver.
type Options struct {
	Settings config.Device
	// DeviceIndex is the device's number in messages.
	DeviceIndex int
	// Warn, if set, hears of what works less well than it could.
	Warn func(message string)
	// Fail, if set, hears of a driver call that failed in the background for OnStream or OnReplay. Once it returns, the
	// remaining work is dropped and every stream goes on. It also hears the errors of replayed work, even after Close.
	Fail func(error)
}

// Engine is what the heaps on one device share. Its methods may be called from any thread.
type Engine struct {
	driver           Driver
	options          Options
	hostReachesPeers bool

	virtualStreams virtualStreamPool
	copyStreams    copyStreamPool
	hostWork       *hostWork
	graphWork      graphWork
	marks          marks
	withoutKernels atomic.Int32 // how many calls of WithoutKernels are under way
}

// New makes no call of the driver. Streams and buffers are created on first use, or by CreateStreams.
func New(driver Driver, options Options) *Engine {
	e := &Engine{driver: driver, options: options}
	if copier, ok := driver.(PeerCopier); ok {
		e.hostReachesPeers = copier.CopiesBetweenHostAndPeers()
	}
	e.virtualStreams.all = make([]virtualStream, 2*options.Settings.DeviceStreams)
	e.copyStreams.engine = e
	e.hostWork = newHostWork(e)
	e.graphWork.engine = e
	e.graphWork.graphs = map[Graph]*graph{}
	e.marks.open = map[*mark]struct{}{}
	return e
}

// CreateStreams makes all streams and buffers now, for a driver that may wait for running kernels when it makes one.
// From then on queues share at most that many streams. It must precede the first heap.
func (e *Engine) CreateStreams(forQueues int) error {
	forQueues = min(forQueues, len(e.virtualStreams.all))
	e.virtualStreams.all = make([]virtualStream, forQueues)
	e.copyStreams.unqueued = make(chan struct{}, 1)
	return e.WithContext(func() error { return e.copyStreams.fill(forQueues + cap(e.copyStreams.unqueued)) })
}

// WithoutKernels runs work that a kernel is waiting for. A driver may copy from device to device by a kernel of its own,
// for which that one may have left no room. So meanwhile such copies pass through pinned memory, on every thread, except
// those on the application's streams.
func (e *Engine) WithoutKernels(work func()) {
	e.withoutKernels.Add(1)
	defer e.withoutKernels.Add(-1)
	work()
}

func (e *Engine) avoidsKernels() bool { return e.withoutKernels.Load() > 0 }

// Close cancels the host work that is left on streams, and releases everything. The heaps must be closed already.
func (e *Engine) Close() error {
	return cmp.Or(e.hostWork.close(), e.graphWork.close(), e.TearDown(func() error { return cmp.Or(e.closeMarks(), e.copyStreams.close()) }))
}

func (e *Engine) fail(err error) {
	if e.options.Fail != nil {
		e.options.Fail(err)
	}
}

// WithContext runs work on a thread that has the driver's own context, in the relaxed capture mode. In any other, the
// application's capture of a graph would make our synchronous calls fail, and might fail itself.
func (e *Engine) WithContext(work func() error) error { return WithContext(e.driver, work) }

// WithContext is Engine.WithContext for a driver's own use.
func WithContext(driver Contexts, work func() error) error {
	return withOwnContext(driver, func() error {
		previous, err := driver.ExchangeCaptureMode(RelaxedCapture)
		if err != nil {
			return err
		}
		err = work()
		if previous == RelaxedCapture {
			return err
		}
		_, restoreErr := driver.ExchangeCaptureMode(previous)
		return cmp.Or(err, restoreErr)
	})
}

// withOwnContext is a cheaper WithContext, for calls that every capture mode allows.
func withOwnContext(driver Contexts, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous, err := driver.PushContext()
	if err != nil {
		return err
	}
	err = work()
	return cmp.Or(err, driver.PopContext(previous))
}

// TearDown is WithContext for releasing things, which is worth a second try if the context could not be set.
func (e *Engine) TearDown(release func() error) error {
	tried := false
	err := e.WithContext(func() error {
		tried = true
		return release()
	})
	if !tried {
		return cmp.Or(err, e.WithContext(release))
	}
	return err
}

// withCallerContext is WithContext for the application's streams, which work only under the context that made them. It
// keeps the thread's context if that is one of this device, and its capture mode, so work makes no synchronous call.
func (e *Engine) withCallerContext(work func(Context) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	current, err := e.driver.CallerContext()
	if err != nil {
		return err
	}
	if current != 0 {
		return work(current)
	}
	return withOwnContext(e.driver, func() error { return work(e.driver.OwnContext()) })
}
