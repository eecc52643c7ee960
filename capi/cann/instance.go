package cann

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"goshmem/ascend"
	"goshmem/impl"
	"goshmem/impl/agree"
	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// Device is the NPU that a process's instances share. They open and close one at a time.
type Device struct {
	Log *Log
	// Fail ends the job for a runtime call that failed in the background.
	Fail func(error)
	// Forget hears of a team of the core just before an instance destroys it.
	Forget func(*impl.PE, *impl.Team)

	runtime *ascend.Runtime
	users   int
}

// Instance is a PE's part in one of CANN's jobs.
type Instance struct {
	ID uint64
	PE *impl.PE

	device   *Device
	heaps    *ascend.Instance
	teams    [ascend.MaxTeams]atomic.Pointer[team]
	pending  atomic.Int64  // pieces of work on streams
	patience time.Duration // for those at the end
}

// Open gives a PE a device heap, on all PEs of its job together. It fails on all of them or on none.
func (d *Device) Open(call diag.Call, pe *impl.PE, settings config.Device, a *Attributes) (*Instance, error) {
	const remedy = "Instance 0 shares the job that shmem_init started; for another job, use another instance_id"
	if pe.Size() != a.PEs { // then perhaps not all of the job's PEs are here
		return nil, InvalidParam.Errorf("n_pes is %d, but shmem_n_pes is %d. %s", a.PEs, pe.Size(), remedy)
	}
	in := &Instance{ID: a.ID, PE: pe, device: d, patience: a.ControlTimeout}
	d.users++
	err := d.load(pe, settings)
	if err == nil {
		in.heaps, err = d.runtime.NewInstance(a.InstanceOptions)
	}
	if pe.Rank() != a.Rank {
		err = fmt.Errorf("%w: my_pe is %d, but shmem_my_pe is %d. %s", device.ErrInvalid, a.Rank, pe.Rank(), remedy)
	}
	var open device.Opener = in.heaps.OpenDeviceHeap
	if err != nil {
		open = device.Refuse(err)
	}
	if err := d.attach(call, pe, memory.Device, open); err != nil {
		return nil, cmp.Or(err, d.release())
	}
	world, err := newTeam(call, pe.World())
	if err != nil {
		return nil, cmp.Or(err, pe.DetachHeaps(call), d.release())
	}
	in.teams[WorldTeam].Store(world)
	npu := d.runtime.Device()
	in.note(call, Info, "instance %d has %d PEs, and a heap of %v on device %d (%s), shared by %s",
		a.ID, pe.Size(), config.Size(a.Size), npu.Index, npu.SoC, in.heaps.Sharing())
	return in, nil
}

// attach builds a heap. A failure that all PEs share is shown once, by the PE at fault.
func (d *Device) attach(call diag.Call, pe *impl.PE, segment memory.Segment, open device.Opener) error {
	err := pe.AttachHeap(call, segment, open)
	failure, agreed := errors.AsType[*agree.Failure](err)
	if !agreed {
		return err
	}
	log := d.Log.Record
	if failure.PE == pe.Rank() {
		log = d.Log.Print
	}
	log(Error, call.Explain(diag.NoPE, err))
	// A PE that went on at once might exit, and have the launcher end the one that is to speak.
	return cmp.Or(pe.World().Barrier(&collective.Call{Call: call, Kind: collective.Attach}), error(loggedError{err}))
}

func (d *Device) load(pe *impl.PE, settings config.Device) (err error) {
	if d.runtime == nil {
		rank := pe.Rank()
		d.runtime, err = ascend.Open(settings, ascend.Options{
			LocalRank: pe.MachineRank(), Fail: d.Fail,
			Warn: func(message string) { d.Log.Print(Warn, fmt.Sprintf("aclshmem: PE %d: warning: %s.", rank, message)) },
			Note: func(message string) { d.Log.Print(Info, fmt.Sprintf("aclshmem: PE %d: %s.", rank, message)) },
		})
	}
	return err
}

func (d *Device) release() error {
	runtime := d.runtime
	if d.users--; d.users > 0 || runtime == nil {
		return nil
	}
	d.runtime = nil
	return runtime.Close()
}

// Close completes the work on streams and releases the heaps and teams, on all PEs together. The PE goes on.
func (in *Instance) Close(call diag.Call) error {
	in.awaitStreams(call, &in.pending)
	in.note(call, Info, "instance %d ends", in.ID)
	err := in.PE.DetachHeaps(call)
	// A team has the same number on all its members, so this order cannot deadlock.
	for number := range in.teams {
		if t := in.teams[number].Swap(nil); t != nil {
			err = cmp.Or(err, in.dissolve(call, t))
		}
	}
	return cmp.Or(err, in.device.release())
}

func (in *Instance) note(call diag.Call, level Level, format string, arguments ...any) {
	in.device.Log.Print(level, fmt.Sprintf("%s: PE %d: %s.", call.Routine(), in.PE.Rank(), fmt.Sprintf(format, arguments...)))
}

// Side is an aclshmem_mem_type_t.
type Side int

// The sides.
const (
	HostSide Side = iota
	DeviceSide
)

func (s Side) segment() (memory.Segment, error) {
	switch s {
	case HostSide:
		return memory.DeviceHost, nil
	case DeviceSide:
		return memory.Device, nil
	}
	return 0, InvalidParam.Errorf("%d is not a kind of heap. Use DEVICE_SIDE or HOST_SIDE", s)
}

// Allocate is impl.PE.Allocate on one of the instance's heaps. The first request for the host side builds that heap.
func (in *Instance) Allocate(call diag.Call, side Side, request impl.Request) (_ unsafe.Pointer, err error) {
	if request.Segment, err = side.segment(); err != nil || request.Size == 0 {
		return nil, err
	}
	if in.PE.DeviceHeap(request.Segment) == nil {
		if err := in.PE.Propose(call, request); err != nil {
			return nil, err
		}
		if err := in.device.attach(call, in.PE, request.Segment, in.heaps.OpenHostHeap); err != nil {
			return nil, err
		}
	}
	return in.PE.Allocate(call, request)
}

// HeapBase returns where a heap starts, or nil if it has not been built.
func (in *Instance) HeapBase(side Side) (unsafe.Pointer, error) {
	segment, err := side.segment()
	if err != nil || in.PE.DeviceHeap(segment) == nil {
		return nil, err
	}
	base := in.PE.DeviceHeap(segment).Layout().Base
	return memory.At(base), nil
}
