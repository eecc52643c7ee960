package shm

import (
	"golang.org/x/sys/unix"

	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/pages"
)

const privateMemory = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE

// Reserve sets addresses aside for later mappings, from a multiple of heap.Step on. The size is one of the page size.
func Reserve(size uint64) ([]byte, error) {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size+heap.Step), unix.PROT_NONE, privateMemory)
	if err != nil {
		return nil, err
	}
	all := memory.Bytes(p, size+heap.Step)
	skip := memory.AlignUp(uint64(uintptr(p)), heap.Step) - uint64(uintptr(p))
	pages.Unmap(all[:skip])
	pages.Unmap(all[skip+size:])
	reserved := all[skip:][:size]
	_ = unix.Madvise(reserved, unix.MADV_DONTDUMP)
	_ = unix.Madvise(reserved, unix.MADV_DONTFORK)
	return reserved, nil
}

// MapReserved is Map at reserved addresses.
func MapReserved(descriptor int, address uintptr, size uint64) error {
	defer unix.Close(descriptor)
	return heap.MapSharedAt(address, descriptor, size)
}

// FillReserved makes reserved addresses read as zeros, and take stores that nobody else sees.
func FillReserved(address uintptr, size uint64) {
	if p, err := unix.MmapPtr(-1, 0, memory.At(address), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, privateMemory|unix.MAP_FIXED); err == nil {
		_ = unix.Madvise(memory.Bytes(p, size), unix.MADV_DONTDUMP)
	}
}
