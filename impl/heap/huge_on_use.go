package heap

import (
	"errors"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
)

const (
	firstLook, lastLook = time.Millisecond, time.Second // between two looks at the file, which grow rare while it does not grow
	searchShare         = 50                            // of the time goes into searching it, at most
	// mostAhead is how many unused huge pages are made behind a run of used ones, which spares a program that fills an array
	// most faults and copies. They never outnumber that run.
	mostAhead = 32
	// A collapse takes the program's core, and is slow when the host has to find the memory first.
	slowCollapse, restPerSlowCollapse = 2 * time.Millisecond, 9
)

// useWatch finds the parts of a heap that the program has begun to use.
type useWatch struct {
	timer     *time.Timer // set while some are unused
	pause     time.Duration
	committed uint64 // the file's size at the last search, or 0 if another is due
}

func (s hugeState) awaitsUse() bool { return s == unused || s == wasBusy }

// CollapseOnUse is a Collapse in the background, of each huge page once half of it has been touched.
func (f *File) CollapseOnUse(whole Block) {
	if KernelGivesHugePages() {
		return
	}
	h := &f.huge
	h.mu.Lock()
	defer h.mu.Unlock()
	states := h.statesOf(whole)
	if !slices.Contains(states, small) {
		return
	}
	for i, state := range states {
		if state == small {
			states[i] = unused
		}
	}
	h.committed, h.pause = 0, firstLook
	if h.timer == nil {
		h.timer = time.AfterFunc(firstLook, f.lookForUse)
	} else {
		h.timer.Reset(firstLook)
	}
}

func (f *File) lookForUse() {
	h := &f.huge
	h.mu.Lock()
	defer h.mu.Unlock()
	timer := h.timer
	if timer == nil {
		return
	}
	h.pause = min(2*h.pause, lastLook)
	if committed := f.Committed(); committed != h.committed {
		h.committed = committed
		h.pause = max(firstLook, searchShare*f.collapseUsed(timer))
	}
	switch {
	case h.timer != timer:
	case slices.ContainsFunc(h.states, hugeState.awaitsUse):
		timer.Reset(h.pause)
	default:
		h.timer = nil
	}
}

// collapseUsed returns how long it has searched in vain. It lets go of the lock between two huge pages.
func (f *File) collapseUsed(timer *time.Timer) (searching time.Duration) {
	h := &f.huge
	var run, ahead int
	var nextTouched uint64
	for i := 0; i < len(h.states) && h.timer == timer; i++ {
		if !h.states[i].awaitsUse() {
			run++
			if h.states[i] == small {
				run, ahead = 0, 0
			}
			continue
		}
		offset, began := uint64(i)*HugePage, time.Now()
		if nextTouched <= offset {
			nextTouched = f.firstTouched(offset)
		}
		switch {
		case h.states[i] == wasBusy || nextTouched < offset+HugePage && isHalfTouched(f.Heap[offset:][:HugePage]):
			ahead = min(run, mostAhead)
		case ahead > 0:
			ahead--
		default:
			run = 0
			searching += time.Since(began)
			continue
		}
		run++
		f.collapseInUse(i)
		h.mu.Unlock() // a free need not wait for the whole search
		if took := time.Since(began); took > slowCollapse {
			time.Sleep(restPerSlowCollapse * took)
		}
		h.mu.Lock()
	}
	return searching
}

func (f *File) collapseInUse(i int) {
	h := &f.huge
	isFirst := h.states[i] == unused
	if isFirst {
		h.asked += HugePage
	}
	h.states[i] = tried
	if err := f.collapseAt(uint64(i) * HugePage); isFirst && errors.Is(err, unix.EAGAIN) {
		h.states[i] = wasBusy
		h.committed = 0
	}
}

// firstTouched returns the offset of the heap's first page in memory from an offset on, or the heap's size.
func (f *File) firstTouched(offset uint64) uint64 {
	start := int64(len(f.Control))
	found, err := unix.Seek(f.Descriptor, start+int64(offset), unix.SEEK_DATA)
	if err != nil {
		return uint64(len(f.Heap))
	}
	return uint64(found - start)
}

func isHalfTouched(page []byte) bool {
	resident := make([]byte, HugePage/pageSize)
	_, _, _ = unix.Syscall(unix.SYS_MINCORE, uintptr(memory.Pointer(page)), HugePage, uintptr(unsafe.Pointer(&resident[0]))) // else none is
	var count int
	for _, flags := range resident {
		count += int(flags & 1)
	}
	return 2*count >= len(resident)
}

// StopCollapsing ends the work of CollapseOnUse so far. It comes before the heap is unmapped.
func (f *File) StopCollapsing() {
	f.huge.mu.Lock()
	defer f.huge.mu.Unlock()
	if f.huge.timer != nil {
		f.huge.timer.Stop()
		f.huge.timer = nil
	}
}
