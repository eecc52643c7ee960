package shm

import (
	"golang.org/x/sys/unix"

	"goshmem/impl/heap"
	"goshmem/impl/memory"
)

// Reserve sets addresses aside for neighbours' files, from a multiple of heap.Step on.
func Reserve(size uint64) ([]byte, error) {
	reserved, err := heap.Reserve(size, heap.Step)
	if err != nil {
		return nil, err
	}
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
	const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE | unix.MAP_FIXED
	if p, err := unix.MmapPtr(-1, 0, memory.At(address), uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags); err == nil {
		_ = unix.Madvise(memory.Bytes(p, size), unix.MADV_DONTDUMP)
	}
}
