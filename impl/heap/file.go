package heap

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/pages"
)

const (
	// Step is the unit in which a heap's used part grows, and a multiple of every page size.
	Step = 2 << 20
	// MaxAlignment is the alignment of the heap's address, and so the largest that a block can have on every PE.
	MaxAlignment = 1 << 30
	// Large is the size from which pages go back to the system. Smaller blocks keep theirs, for quick reuse.
	Large = 32 << 20

	// preferredBase is free in an ordinary process, and in one built with AddressSanitizer.
	preferredBase = 0x2000_0000_0000
)

// File is a PE's sparse, nameless memory file: the library's control area, then the heap.
type File struct {
	Descriptor    int
	Control, Heap []byte
	huge          hugePages
}

// NewFile makes an empty file, so that its number can go to the peers before its size is agreed.
func NewFile() (*File, error) {
	descriptor, err := unix.MemfdCreate("shmem-heap", unix.MFD_CLOEXEC)
	if errors.Is(err, unix.EMFILE) {
		return nil, fmt.Errorf("cannot create the symmetric heap: %w. Raise ulimit -n", err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot create the symmetric heap: %w", err)
	}
	return &File{Descriptor: descriptor}, nil
}

// Map sizes the file and maps it. Both sizes are multiples of Step, and their sum is within FileLimit. One may be 0.
func (f *File) Map(controlSize, heapSize uint64) error {
	err := unix.Ftruncate(f.Descriptor, int64(controlSize+heapSize))
	if err == nil && controlSize > 0 {
		f.Control, err = MapShared(f.Descriptor, 0, controlSize)
	}
	if err == nil && heapSize > 0 {
		f.Heap, err = mapAligned(f.Descriptor, controlSize, heapSize)
	}
	if err != nil {
		return fmt.Errorf("cannot map a symmetric heap of %d bytes: %w. Lower SHMEM_SYMMETRIC_SIZE or raise ulimit -v", heapSize, err)
	}
	_ = unix.Madvise(f.Heap, unix.MADV_HUGEPAGE) // takes effect where the host offers them
	if node, ok := homeNode(); ok {
		prefer(f.Control, node)
		prefer(f.Heap, node)
	}
	return nil
}

// MapShared maps part of a memory file. Core dumps leave it out, since writing one would commit every page.
func MapShared(descriptor int, offset, size uint64) ([]byte, error) {
	mapping, err := mapAt(0, 0, descriptor, offset, size)
	if err != nil || size%Step != 0 || uintptr(memory.Pointer(mapping))%Step == 0 {
		return mapping, err
	}
	// Only an aligned mapping reaches the file's huge pages as such.
	pages.Unmap(mapping)
	if mapping, err = mapInReservation(descriptor, offset, size, Step); err == nil {
		return mapping, nil
	}
	return mapAt(0, 0, descriptor, offset, size)
}

func mapAt(address uintptr, flags, descriptor int, offset, size uint64) ([]byte, error) {
	p, err := unix.MmapPtr(descriptor, int64(offset), memory.At(address), uintptr(size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE|flags)
	if err != nil {
		return nil, err
	}
	mapping := memory.Bytes(p, size)
	KeepToProcess(mapping)
	return mapping, nil
}

// KeepToProcess leaves a mapping out of core dumps and forked children.
func KeepToProcess(mapping []byte) {
	_ = unix.Madvise(mapping, unix.MADV_DONTDUMP)
	_ = unix.Madvise(mapping, unix.MADV_DONTFORK) // a child must not write the job's memory
}

func mapAligned(descriptor int, offset, size uint64) ([]byte, error) {
	// Naming a free address needs no spare address space, of which ulimit -v may leave little.
	const hints = 8
	for hint := range uint64(hints) {
		mapping, err := mapAt(uintptr(preferredBase+hint*memory.AlignUp(size, MaxAlignment)), 0, descriptor, offset, size)
		if err != nil || uintptr(memory.Pointer(mapping))%MaxAlignment == 0 {
			return mapping, err
		}
		pages.Unmap(mapping)
	}
	return mapInReservation(descriptor, offset, size, MaxAlignment)
}

func mapInReservation(descriptor int, offset, size, alignment uint64) ([]byte, error) {
	reserved, err := Reserve(size, alignment)
	if err != nil {
		return nil, err
	}
	mapping, err := mapAt(uintptr(memory.Pointer(reserved)), unix.MAP_FIXED, descriptor, offset, size)
	if err != nil {
		pages.Unmap(reserved)
	}
	return mapping, err
}

// Reserve sets aligned addresses aside for later mappings. The size is a multiple of the page size.
func Reserve(size, alignment uint64) ([]byte, error) {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size+alignment), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	all := memory.Bytes(p, size+alignment)
	skip := memory.AlignUp(uint64(uintptr(p)), alignment) - uint64(uintptr(p))
	pages.Unmap(all[:skip])
	pages.Unmap(all[skip+size:])
	return all[skip:][:size], nil
}

// prefer places the file's pages on a node, whichever PE touches them first.
func prefer(mapping []byte, node int) {
	const preferred = 1 // MPOL_PREFERRED
	mask := make([]uint64, node/64+2)
	mask[node/64] = 1 << (node % 64)
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(memory.Pointer(mapping)), uintptr(len(mapping)), preferred,
		uintptr(unsafe.Pointer(&mask[0])), uintptr(64*len(mask)), 0)
}

// Use notes that the heap's first bytes are in use, which puts them into core dumps.
func (f *File) Use(extent uint64) { _ = unix.Madvise(f.Heap[:extent], unix.MADV_DODUMP) }

// Release zeroes a range of the heap by giving its whole pages back to the system.
func (f *File) Release(offset, size uint64) {
	f.huge.mu.Lock()
	defer f.huge.mu.Unlock()
	whole := WholePages(Block{offset, size})
	f.huge.forget(whole)
	first, last := whole.Offset, whole.Offset+whole.Size
	if first >= last || !pages.Remove(f.Heap[first:last]) {
		first, last = offset, offset
	}
	clear(f.Heap[offset:first])
	clear(f.Heap[last : offset+size])
}

// Committed is the size of the file's pages that have been touched.
func (f *File) Committed() uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(f.Descriptor, &stat) // with none, more is thought to be needed
	return uint64(stat.Blocks) * 512
}

// Unmap undoes Map.
func (f *File) Unmap() {
	f.StopCollapsing()
	pages.Unmap(f.Control)
	pages.Unmap(f.Heap)
	f.Control, f.Heap = nil, nil
}

// Close unmaps the file. Its pages go when the last peer has done the same.
func (f *File) Close() {
	f.Unmap()
	_ = unix.Close(f.Descriptor)
}
