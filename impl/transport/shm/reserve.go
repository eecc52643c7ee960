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
	keepToProcess(reserved)
	return reserved, nil
}

// MapReserved is Map at reserved addresses.
func MapReserved(descriptor int, address uintptr, size uint64) error {
	defer unix.Close(descriptor)
	return replace(address, size, descriptor, unix.MAP_SHARED)
}

// FillReserved makes reserved addresses read as zeros, and take stores that nobody else sees.
func FillReserved(address uintptr, size uint64) {
	_ = replace(address, size, -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS) // the caller is reporting a failure already
}

// replace allows access last. After mlockall(MCL_FUTURE), the kernel would commit every page of an accessible mapping.
func replace(address uintptr, size uint64, descriptor, flags int) error {
	p, err := unix.MmapPtr(descriptor, 0, memory.At(address), uintptr(size), unix.PROT_NONE, flags|unix.MAP_NORESERVE|unix.MAP_FIXED)
	if err != nil {
		return err
	}
	mapping := memory.Bytes(p, size)
	_ = unix.Munlock(mapping) // where that is not allowed, nothing is locked
	keepToProcess(mapping)
	return unix.Mprotect(mapping, unix.PROT_READ|unix.PROT_WRITE)
}

// keepToProcess leaves a mapping out of core dumps and forked children.
func keepToProcess(mapping []byte) {
	_ = unix.Madvise(mapping, unix.MADV_DONTDUMP)
	_ = unix.Madvise(mapping, unix.MADV_DONTFORK)
}
