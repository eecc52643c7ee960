package impl

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap"
	"goshmem/impl/collective"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// devicePeers is the job as an accelerator's heap sees it.
type devicePeers struct {
	bootstrap.Session
	hosts     []int
	simulated bool
}

// MayMap allows other real hosts too, since an accelerator's fabric may span them.
func (p devicePeers) MayMap(pe int) bool { return p.hosts[pe] == p.hosts[p.Rank()] || !p.simulated }

// AttachHeap gives the job a heap in the segment memory.Device or, after that, memory.DeviceHost. All PEs call it
// together, and it fails on all of them or on none. Every operation then works on that heap's addresses.
func (pe *PE) AttachHeap(call diag.Call, id memory.Segment, open device.Opener) error {
	if pe.arenas[id] != nil {
		return fmt.Errorf("this job has a %v already", id)
	}
	if err := pe.world.Barrier(&collective.Call{Call: call, Kind: collective.Attach}); err != nil {
		return err
	}
	settings := &pe.options.Settings
	opened, err := open(devicePeers{pe.options.Session, pe.job.hosts, settings.Transport != "auto" || settings.HostID != ""})
	if err != nil {
		return err
	}
	// The owner performs the atomics on its device memory, so even the PEs of one host need a way to ask it.
	if pe.router.Engine() == nil && pe.size > 1 {
		if err := pe.connect(); err != nil {
			return errors.Join(err, opened.Close())
		}
	}
	size, reserved := opened.Layout().Capacity, opened.Layout().Reserved
	pe.router.Attach(id, opened)
	pe.arenasMu.Lock()
	pe.arenas[id] = pe.newArena(reserved, size, 0)
	pe.arenasMu.Unlock()
	return pe.world.Barrier(&collective.Call{Call: call, Kind: collective.Attach})
}

// Propose has all PEs compare an allocation, as Allocate does, for a caller that must attach the heap first.
func (pe *PE) Propose(call diag.Call, request Request) error {
	return pe.world.Barrier(request.meeting(call))
}

// DetachHeaps closes the accelerator's heaps, on all PEs together and while no other thread uses the PE.
func (pe *PE) DetachHeaps(call diag.Call) error {
	if !pe.router.HasAccelerator() {
		return nil
	}
	pe.quietAll()
	err := pe.world.Barrier(&collective.Call{Call: call, Kind: collective.Detach})
	if err != nil {
		return err
	}
	pe.releaseLanes()
	for _, id := range []memory.Segment{memory.DeviceHost, memory.Device} {
		if opened := pe.router.DeviceHeap(id); opened != nil {
			pe.router.Detach(id)
			pe.arenasMu.Lock()
			pe.arenas[id] = nil
			pe.arenasMu.Unlock()
			err = errors.Join(err, opened.Close())
		}
	}
	return err
}

// Delegate wraps the work that a call leaves to another goroutine, which must run it once. Until then the PE counts as
// threaded. A failure of the work ends the job in the call's name.
func (pe *PE) Delegate(call diag.Call, work func() error) func() {
	pe.delegated.Add(1)
	return func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		thread := unix.Gettid()
		pe.delegates.Store(thread, call)
		if err := work(); err != nil {
			pe.Fail(call, err)
		}
		pe.delegates.Delete(thread)
		pe.delegated.Add(-1)
	}
}

// failDevice ends the job for a failure of the accelerator. The routes carry no call, so the thread tells which it is.
func (pe *PE) failDevice(err error) {
	var call diag.Call
	if delegating, ok := pe.delegates.Load(unix.Gettid()); ok {
		call = delegating.(diag.Call)
	} else if pe.options.Calling != nil {
		call = pe.options.Calling()
	}
	pe.Fail(call, err)
}

// MachineRank is the PE's number among those of its machine, by which it can pick one of the accelerators there.
func (pe *PE) MachineRank() int { return slices.Index(pe.job.machine, pe.rank) }

// Copy moves bytes between two local buffers, each in host or device memory.
func (pe *PE) Copy(to, from unsafe.Pointer, n uint64) { pe.router.Copy(to, from, n) }

// DeviceHeap returns the accelerator's heap in a segment, or nil.
func (pe *PE) DeviceHeap(id memory.Segment) device.Heap { return pe.router.DeviceHeap(id) }

// Admit is for a transfer that an accelerator's stream makes by itself. It checks and records what Put or Get would.
func (c *Context) Admit(call diag.Call, t *Transfer, reading bool, enqueue func() (bool, error)) (bool, error) {
	if c.pe.Shortcuts().Direct {
		return enqueue()
	}
	check := c.checkPut
	if reading {
		check = c.checkGet
	}
	p, err := check(t)
	if err != nil {
		return false, err
	}
	if c.pe.recorder == nil {
		return enqueue()
	}
	span := c.pe.recorder.Begin(call)
	done, err := enqueue()
	if done {
		queued := *t
		queued.Completion = route.Nonblocking
		endTransfer(span, p, &queued, reading)
	}
	return done, err
}
