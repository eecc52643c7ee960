package heap

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"

	"golang.org/x/sys/unix"
)

// HugePage is the size of one, where ordinary pages have 4 KiB.
const HugePage = Step

// hugePages makes huge pages in a heap's file. Most hosts give shared memory none by themselves, but MADV_COLLAPSE works there too.
type hugePages struct {
	mu         sync.Mutex // keeps a collapse from committing again what Release gives back
	states     []hugeState
	asked, got uint64 // bytes, in the file's whole life
	useWatch
}

type hugeState uint8

const (
	small   hugeState = iota
	unused            // it is to be collapsed once the program uses it
	wasBusy           // the same, and gets one more attempt
	tried             // it is huge, or the kernel has refused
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
		return fmt.Errorf("MADV_COLLAPSE fails (%w). It needs Linux 6.1, pages of 4 KiB, free memory, and a shmem_enabled other than deny", err)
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
		if state != tried {
			h.asked += HugePage
		}
		if state != tried && available {
			err := f.collapseAt(whole.Offset + uint64(i)*HugePage)
			available = err == nil || errors.Is(err, unix.EAGAIN)
		}
		states[i] = tried
	}
}

func (f *File) collapseAt(offset uint64) error {
	err := collapse(f.Heap[offset:][:HugePage])
	if err == nil {
		f.huge.got += HugePage
	}
	return err
}

// Collapsed returns for how many bytes huge pages have been wanted, and how many have got them.
func (f *File) Collapsed() (asked, got uint64) {
	f.huge.mu.Lock()
	defer f.huge.mu.Unlock()
	return f.huge.asked, f.huge.got
}
