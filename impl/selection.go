package impl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/symheap"
)

// Selection is a device that a PE has opened by itself, for its local buffers and streams. Its heap is the segment
// memory.Selected, which opens at the first allocation and lasts as long as the PE, whatever other heaps come and go.
type Selection struct {
	device.Local
	Kind     string // the same on all PEs that share the heap
	Index    int
	OpenHeap device.Opener
	Close    func() error
}

// Select gives the PE the device that open returns, unless it has one. It returns the PE's device, and involves no other PE.
func (a *Accelerator) Select(open func() (*Selection, error)) (*Selection, error) {
	if selection := a.Selected(); selection != nil {
		return selection, nil
	}
	a.selecting.Lock()
	defer a.selecting.Unlock()
	if selection := a.Selected(); selection != nil {
		return selection, nil
	}
	selection, err := open()
	if err != nil {
		return nil, err
	}
	a.pe.router.Select(selection.Local)
	a.pe.options.Listener.DirectPathChanged()
	a.selection.Store(selection)
	return selection, nil
}

// Selected returns the PE's device, or nil.
func (a *Accelerator) Selected() *Selection { return a.selection.Load() }

// Allocate returns a block of the selected device's heap, on all PEs together.
func (a *Accelerator) Allocate(call diag.Call, request symheap.Request) (unsafe.Pointer, error) {
	request.Segment = memory.Selected
	if a.Heap(memory.Selected) == nil {
		a.AttachOnFirstUse(memory.Selected, a.openSelectedHeap)
	}
	return a.pe.Allocate(call, request)
}

func (a *Accelerator) openSelectedHeap(peers device.Peers) (device.Heap, error) {
	selection := a.Selected()
	if selection == nil {
		return device.Refuse(fmt.Errorf("%w: it has selected no device. Call shmemx_device_select on every PE first", device.ErrInvalid))(peers)
	}
	kinds, err := agree.Values(peers, selection.Kind, nil)
	if err != nil {
		return nil, err
	}
	if selection.Kind != kinds[0] {
		err = fmt.Errorf("%w: its device is of the kind %s, and that of PE 0 of the kind %s. A heap needs one kind on all PEs",
			device.ErrInvalid, selection.Kind, kinds[0])
	}
	if err := agree.Outcome(peers, err); err != nil {
		return nil, err
	}
	return selection.OpenHeap(peers)
}

// deselect closes the selected device and its heap. If any PE keeps that mapped, both stay until the process exits,
// since a view of a peer's part needs the owner's memory.
func (a *Accelerator) deselect() error {
	selection := a.selection.Swap(nil)
	if selection == nil {
		return nil
	}
	defer a.pe.router.Select(nil)
	if a.Heap(memory.Selected) == nil {
		return selection.Close()
	}
	err := releaseContexts(a.pe)
	if a.anyPEKeeps() {
		a.detachHeap(memory.Selected)
		return err
	}
	return errors.Join(err, a.closeHeap(memory.Selected), selection.Close())
}

// anyPEKeeps reports whether the selected device's heap is to outlive the job. All PEs ask together.
func (a *Accelerator) anyPEKeeps() bool {
	kept, _ := agree.Values(a.pe.members, a.kept.Load(), nil) // if that fails, so does closing the heap
	return a.kept.Load() || slices.Contains(kept, true)
}

// Reached marks the present end of a stream, and returns a test of whether the stream has got there. Call it on the
// program's thread, whose default stream may be meant. The test is for any goroutine, never waits, and may be repeated
// or abandoned.
func (a *Accelerator) Reached(stream device.Stream) (func() (bool, error), error) {
	local := a.pe.router.Accelerator()
	if selection := a.Selected(); selection != nil {
		local = selection.Local
	}
	if local == nil {
		return nil, diag.Argument.Errorf("the stream is %#x, but this PE has no device. Call shmemx_device_select first, or pass "+
			"SHMEMX_NO_STREAM", uintptr(stream))
	}
	reached, err := local.Mark(stream)
	if err != nil {
		return nil, diag.Argument.Errorf("the stream %#x cannot be used: %w", uintptr(stream), err)
	}
	return func() (bool, error) {
		there, err := reached()
		if err != nil {
			err = diag.System.Errorf("the stream %#x has failed before the operation: %w", uintptr(stream), err)
		}
		return there, err
	}, nil
}

// Synchronize waits until a stream has finished its earlier tasks. Unlike the driver's own wait, it drives the network,
// is in reports, and can be cancelled.
func (a *Accelerator) Synchronize(call diag.Call, stream device.Stream) error {
	reached, failure := a.Reached(stream)
	if failure != nil {
		return failure
	}
	over := func() (there bool) {
		there, failure = reached()
		return there || failure != nil
	}
	err := a.pe.router.Waiter.Until(over, func() diag.Wait {
		return diag.Wait{Call: call, Blocker: diag.NoPE, Transient: true, Text: fmt.Sprintf("waiting for the tasks of its stream %#x", uintptr(stream))}
	})
	return cmp.Or(err, failure)
}
