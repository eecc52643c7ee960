package engine

import "goshmem/impl/memory"

const stagingAlignment = 64

// staging is a double buffer: the CPU fills or empties one half while the stream works on the other. Small
// transfers lie side by side in a half, so that they need not wait for each other.
type staging struct {
	halves  [2]half
	current int
	used    uint64 // of the current half
}

type half struct {
	pinned, bounce uintptr
	event          Event
	recorded       bool   // the event marks the end of the half's tasks
	copyOuts       []Copy // for the CPU to make after those tasks, from this half to the buffers of gets
}

// slot is the same range of a half's two buffers.
type slot struct{ pinned, bounce Buffer }

func (h *half) slot(offset, pitch uint64) slot {
	return slot{
		pinned: Buffer{Start: memory.At(h.pinned + uintptr(offset)), Pitch: pitch, Kind: Pinned},
		bounce: Buffer{Start: memory.At(h.bounce + uintptr(offset)), Pitch: pitch, Kind: DeviceMemory},
	}
}

func (h *half) allocate(driver Driver, size uint64, release *Cleanup) (err error) {
	if h.pinned, err = driver.AllocatePinned(size); err != nil {
		return err
	}
	release.Add(func() error { return driver.FreePinned(h.pinned) })
	if h.bounce, err = driver.AllocateDevice(size); err != nil {
		return err
	}
	release.Add(func() error { return driver.FreeDevice(h.bounce) })
	if h.event, err = driver.CreateEvent(); err != nil {
		return err
	}
	release.Add(func() error { return driver.DestroyEvent(h.event) })
	return nil
}

// finish frees a half whose tasks are done.
func (h *half) finish() {
	for _, c := range h.copyOuts {
		copyOnHost(c)
	}
	clear(h.copyOuts)
	h.copyOuts = h.copyOuts[:0]
	h.recorded = false
}

// copyOutLater has the CPU make a copy once the current half's tasks are done.
func (s *staging) copyOutLater(c Copy) {
	h := &s.halves[s.current]
	h.copyOuts = append(h.copyOuts, c)
}

// reset finishes both halves, the older first, once the stream is idle.
func (s *staging) reset() {
	s.halves[1-s.current].finish()
	s.halves[s.current].finish()
	s.current = 0
	s.used = 0
}

// allocateStaging does nothing after its first success.
func (s *copyStream) allocateStaging() error {
	if s.staging != nil {
		return nil
	}
	buffers := new(staging)
	for i := range buffers.halves {
		if err := buffers.halves[i].allocate(s.engine.driver, s.chunk, &s.release); err != nil {
			return err
		}
	}
	s.staging = buffers
	return nil
}

// claim returns a slot of n bytes, at most a chunk.
func (s *copyStream) claim(n, pitch uint64) (slot, error) {
	if err := s.allocateStaging(); err != nil {
		return slot{}, err
	}
	buffers := s.staging
	if buffers.used+n > s.chunk {
		if err := s.switchHalves(); err != nil {
			return slot{}, err
		}
	}
	claimed := buffers.halves[buffers.current].slot(buffers.used, pitch)
	buffers.used += memory.AlignUp(n, stagingAlignment)
	return claimed, nil
}

// switchHalves waits until the stream is done with the other half.
func (s *copyStream) switchHalves() error {
	driver, buffers := s.engine.driver, s.staging
	full := &buffers.halves[buffers.current]
	next := &buffers.halves[1-buffers.current]
	if err := driver.RecordEvent(full.event, s.stream); err != nil {
		return err
	}
	full.recorded = true
	if next.recorded {
		if err := driver.SynchronizeEvent(next.event); err != nil {
			return err
		}
		next.finish()
	}
	buffers.current = 1 - buffers.current
	buffers.used = 0
	return nil
}
