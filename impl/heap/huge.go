package heap

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
)

// HugePage is the size of one, where ordinary pages have 4 KiB.
const HugePage = Step

// fillCheck is how often the ranges are looked at that wait to be filled.
const fillCheck = time.Second

// hugePages makes huge pages in a heap's file. Most hosts give shared memory none by themselves, but MADV_COLLAPSE works there too.
type hugePages struct {
	mu         sync.Mutex // keeps a collapse from committing again what Release gives back
	states     []hugeState
	watcher    *time.Timer // set while some are unfilled
	committed  uint64      // when it last looked
	asked, got uint64      // bytes, in the file's whole life
}

type hugeState uint8

const (
	small    hugeState = iota
	unfilled           // it is to be collapsed once all its pages have been touched
	tried              // it is huge, or the kernel has refused
)

var givesHugePages = regexp.MustCompile(`\[(always|within_size|advise|force)\]`)

// KernelGivesHugePages reports whether a heap gets them at their first use, with no collapse.
var KernelGivesHugePages = sync.OnceValue(func() bool {
	setting, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/shmem_enabled") // a kernel without them has no such file
	return givesHugePages.Match(setting)
})

// ProbeCollapse tries a collapse on a file of its own, and returns why that fails.
func ProbeCollapse() error {
	f, err := NewFile()
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Map(HugePage, 0); err != nil {
		return err
	}
	if err := collapse(f.Control); err != nil {
		return fmt.Errorf("MADV_COLLAPSE fails with %q. It needs Linux 6.1, pages of 4 KiB, free memory, and a shmem_enabled other than deny", err)
	}
	return nil
}

// collapse keeps the content, even while other processes write.
func collapse(page []byte) error {
	if pageSize != 4096 { // then huge pages are far larger than blocks
		return unix.EINVAL
	}
	if err := unix.Madvise(page[:pageSize], unix.MADV_POPULATE_READ); err != nil { // the kernel refuses a range that has no page
		return err
	}
	err := unix.Madvise(page, unix.MADV_COLLAPSE)
	if errors.Is(err, unix.EAGAIN) { // a page was busy
		err = unix.Madvise(page, unix.MADV_COLLAPSE)
	}
	return err
}

// statesOf returns those of a range of whole huge pages.
func (h *hugePages) statesOf(whole Block) []hugeState {
	end := int(whole.End() / HugePage)
	if end > len(h.states) {
		h.states = append(h.states, make([]hugeState, end-len(h.states))...)
	}
	return h.states[whole.Offset/HugePage : end]
}

// forget notes that a range's pages go back to the system, which splits the huge ones that it touches.
func (h *hugePages) forget(released Block) {
	count := uint64(len(h.states))
	if released.Size > 0 {
		clear(h.states[min(released.Offset/HugePage, count):min((released.End()+HugePage-1)/HugePage, count)])
	}
}

// Collapse commits a range of the heap, which consists of whole huge pages, as such. It leaves the rest as it is once the kernel has none.
func (f *File) Collapse(whole Block) {
	if KernelGivesHugePages() {
		return
	}
	h := &f.huge
	h.mu.Lock()
	defer h.mu.Unlock()
	states, available := h.statesOf(whole), true
	for i, state := range states {
		if state == small {
			h.asked += HugePage
		}
		if state != tried && available {
			available = f.collapseAt(whole.Offset + uint64(i)*HugePage)
		}
		states[i] = tried
	}
}

// collapseAt reports whether another attempt may succeed.
func (f *File) collapseAt(offset uint64) bool {
	err := collapse(f.Heap[offset:][:HugePage])
	if err == nil {
		f.huge.got += HugePage
	}
	return err == nil || errors.Is(err, unix.EAGAIN)
}

// CollapseWhenFilled is a Collapse in the background, of each huge page once it would commit nothing new.
func (f *File) CollapseWhenFilled(whole Block) {
	if KernelGivesHugePages() {
		return
	}
	h := &f.huge
	h.mu.Lock()
	defer h.mu.Unlock()
	states := h.statesOf(whole)
	for i, state := range states {
		if state == small {
			states[i] = unfilled
			h.asked += HugePage
			h.committed = 0
		}
	}
	if h.watcher == nil && slices.Contains(states, unfilled) {
		h.watcher = time.AfterFunc(fillCheck, f.watchFilling)
	}
}

func (f *File) watchFilling() {
	h := &f.huge
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watcher == nil {
		return
	}
	committed := f.Committed()
	changed := committed != h.committed
	h.committed = committed
	watcher := h.watcher
	for i := 0; changed && i < len(h.states) && h.watcher == watcher; i++ {
		if offset := uint64(i) * HugePage; h.states[i] == unfilled && isFilled(f.Heap[offset:][:HugePage]) {
			f.collapseAt(offset)
			h.states[i] = tried
		}
		h.mu.Unlock() // a free need not wait for the whole pass
		h.mu.Lock()
	}
	switch {
	case h.watcher != watcher:
	case slices.Contains(h.states, unfilled):
		watcher.Reset(fillCheck)
	default:
		h.watcher = nil
	}
}

func isFilled(page []byte) bool {
	resident := make([]byte, HugePage/pageSize)
	_, _, failure := unix.Syscall(unix.SYS_MINCORE, uintptr(memory.Pointer(page)), HugePage, uintptr(unsafe.Pointer(&resident[0])))
	return failure == 0 && !slices.ContainsFunc(resident, func(flags byte) bool { return flags&1 == 0 })
}

// StopCollapsing ends the work of CollapseWhenFilled so far. It comes before the heap is unmapped.
func (f *File) StopCollapsing() {
	f.huge.mu.Lock()
	defer f.huge.mu.Unlock()
	if f.huge.watcher != nil {
		f.huge.watcher.Stop()
		f.huge.watcher = nil
	}
}

// Collapsed returns for how many bytes huge pages have been asked, and how many have got them.
func (f *File) Collapsed() (asked, got uint64) {
	f.huge.mu.Lock()
	defer f.huge.mu.Unlock()
	return f.huge.asked, f.huge.got
}
