package devicetest

import (
	"cmp"
	"sync"
	"sync/atomic"

	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// Machine is a host whose devices are simulated in ordinary memory, for tests that run all PEs in one process. As on a
// real device, the CPU faults on a device address, streams run late, and a call that breaks the rules of
// engine.Driver fails. The zero value is ready for use.
type Machine struct {
	// FixedHeaps takes away the virtual memory calls, so that heaps cannot grow.
	FixedHeaps bool
	// HostToPeerCopies allows copies between host memory and another PE's mapping.
	HostToPeerCopies bool

	once    sync.Once
	mutex   sync.Mutex // for everything on the machine, the bytes of device memory included
	changed sync.Cond  // a task has ended, or memory has been written
	exports []*export  // by handle
}

// Driver is one PE's device on a Machine. It implements engine.Driver with all optional interfaces, and
// engine.Topology. Its methods need no context.
type Driver struct {
	machine    *Machine
	mappings   []*mapping
	streams    map[device.Stream]*stream
	events     map[engine.Event]*event
	lastHandle uintptr
	live       atomic.Int64
}

// NewDriver adds a device.
func (m *Machine) NewDriver() *Driver {
	m.once.Do(func() { m.changed.L = &m.mutex })
	return &Driver{machine: m, streams: map[device.Stream]*stream{0: {}}, events: map[engine.Event]*event{}}
}

// Opener returns the opener of a heap on this device, with an engine of its own that closes with the heap. Sizes are
// multiples of Granularity.
func (d *Driver) Opener(options engine.HeapOptions) device.Opener {
	return func(peers device.Peers) (device.Heap, error) {
		e := engine.New(d, engine.Options{Settings: config.Defaults().Device, DeviceIndex: peers.Rank()})
		heap, err := engine.OpenHeap(e, peers, d, options)
		if err != nil {
			return nil, cmp.Or(err, e.Close())
		}
		return heapWithEngine{heap, e}, nil
	}
}

type heapWithEngine struct {
	*engine.Heap
	engine *engine.Engine
}

func (h heapWithEngine) Close() error { return cmp.Or(h.Heap.Close(), h.engine.Close()) }

// Live counts the allocations, mappings, exports, streams and events that have not been released.
func (d *Driver) Live() int { return int(d.live.Load()) }

// lock returns the function that unlocks.
func (d *Driver) lock() func() {
	d.machine.mutex.Lock()
	return d.machine.mutex.Unlock
}

const onlyContext engine.Context = 1

func (*Driver) OwnContext() engine.Context             { return onlyContext }
func (*Driver) PushContext() (engine.Saved, error)     { return 0, nil }
func (*Driver) PopContext(engine.Saved) error          { return nil }
func (*Driver) CallerContext() (engine.Context, error) { return onlyContext, nil }

func (*Driver) ExchangeCaptureMode(engine.CaptureMode) (engine.CaptureMode, error) {
	return engine.RelaxedCapture, nil
}

func (d *Driver) CopiesBetweenHostAndPeers() bool { return d.machine.HostToPeerCopies }
