package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"goshmem/impl/agree"
	"goshmem/impl/device"
)

// HeapOptions describes a heap. Its sizes must be the same on all PEs, and multiples of any Sharing's granularity.
type HeapOptions struct {
	// Size is that of a heap that is fully backed at opening.
	Size uint64
	// GrowTo, unless 0, asks for an address range of that size which is backed on demand. Where the way of sharing
	// cannot do that, Size applies.
	GrowTo uint64
	// Reserved is how many bytes at the start are not for allocation. They are backed at opening.
	Reserved uint64
	// FixedRemedy and GrowToRemedy are the Layout's Remedy, where Size applies and where GrowTo does.
	FixedRemedy, GrowToRemedy string
	// Private keeps all peers unmapped.
	Private bool
	// Description says what this PE asks for, as in "a heap of 8 bytes". Opening fails unless it is the same on all PEs.
	Description string
	// Publish, if set, runs with the driver's context once the peers are mapped, to tell kernels of the heap. It may
	// run again for the next way of sharing, but only after the steps that it has added to release.
	Publish func(heap *Heap, release *Cleanup) error
}

// OpenHeap builds a heap on all PEs together. It fails on every PE or on none, and leaves nothing behind if it does.
// A PE that has failed already calls device.Refuse instead.
func OpenHeap[Location any](e *Engine, peers device.Peers, topology Topology[Location], options HeapOptions) (*Heap, error) {
	job := Job[Location]{Rank: peers.Rank(), Grows: options.GrowTo != 0}
	var err error
	if job.Locations, err = exchangeLocations(e, peers, topology, options); err != nil {
		return nil, err
	}
	job.Interconnects = make([]Interconnect, peers.Size())
	if !options.Private && e.options.Settings.DeviceSharing != "none" {
		for pe, location := range job.Locations {
			if pe != job.Rank && peers.MayMap(pe) {
				job.Interconnects[pe] = topology.Interconnect(job.Locations[job.Rank], location)
			}
		}
	}
	if job.InUse, err = interconnectsInUse(peers, job.Interconnects); err != nil {
		return nil, err
	}
	return e.openFirstThatWorks(peers, topology.Sharings(job), job.Interconnects, options)
}

// exchangeLocations also makes sure that all PEs ask for the same heap.
func exchangeLocations[Location any](e *Engine, peers device.Peers, topology Topology[Location], options HeapOptions) ([]Location, error) {
	type request struct {
		Location    Location
		Description string
	}
	mine := request{Description: cmp.Or(options.Description, fmt.Sprintf("a heap of %d bytes", options.Size))}
	if options.GrowTo != 0 {
		mine.Description += fmt.Sprintf(" that can grow to %d", options.GrowTo)
	}
	err := e.WithContext(func() (err error) {
		mine.Location, err = topology.Locate()
		return err
	})
	requests, err := agree.Values(peers, mine, err)
	if err != nil {
		return nil, err
	}
	locations := make([]Location, len(requests))
	for pe, request := range requests {
		if first := requests[0].Description; request.Description != first {
			return nil, blame(peers, pe, fmt.Errorf("%w: PE 0 asks for %s, but PE %d for %s", device.ErrInvalid, first, pe, request.Description))
		}
		locations[pe] = request.Location
	}
	return locations, nil
}

// blame turns an error that all PEs have found into an agreed failure of one of them.
func blame(peers device.Peers, pe int, err error) error {
	if pe != peers.Rank() {
		err = nil
	}
	return agree.Outcome(peers, err)
}

func interconnectsInUse(peers device.Peers, fromHere []Interconnect) (InterconnectSet, error) {
	var inUse InterconnectSet
	for _, interconnect := range fromHere {
		inUse = inUse.With(interconnect)
	}
	sets, err := agree.Values(peers, inUse, nil)
	for _, set := range sets {
		inUse |= set
	}
	return inUse, err
}

// openFirstThatWorks goes on even after a lack of memory, since the ways draw on different pools. If all fail, it returns
// the failure of the last, which asks least of the driver.
func (e *Engine) openFirstThatWorks(peers device.Peers, sharings []Sharing, interconnects []Interconnect, options HeapOptions) (*Heap, error) {
	var err error
	var failures []string
	for _, sharing := range sharings {
		heap := newHeap(e, peers, sharing, interconnects)
		if err = heap.open(options); err == nil {
			if failures != nil && peers.Rank() == 0 && e.options.Warn != nil {
				e.options.Warn(fmt.Sprintf("device heaps use SHMEM_DEVICE_SHARING=%s, because %s", sharing, strings.Join(failures, "; and ")))
			}
			return heap, nil
		}
		if _, agreed := errors.AsType[*agree.Failure](err); !agreed { // the PEs have lost each other
			break
		}
		failures = append(failures, fmt.Sprintf("%v (with %s)", err, sharing))
	}
	return nil, err
}
