package shm

import (
	"errors"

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
	reserved := memory.Bytes(memory.At(address), size)
	if err := mapUnlocked(reserved, descriptor, unix.MAP_SHARED); err != nil {
		return err
	}
	return allowAccess(reserved)
}

// FillReserved makes reserved addresses read as zeros, and take stores that nobody else sees.
func FillReserved(address uintptr, size uint64) {
	reserved := memory.Bytes(memory.At(address), size)
	_ = mapUnlocked(reserved, -1, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS) // or else the reservation itself serves
	_ = allowAccess(reserved)                                          // the caller is reporting a failure already
}

// mapUnlocked makes a mapping that allows no access yet. After mlockall(MCL_FUTURE), the kernel would commit every page of any
// other, and refuses one that exceeds ulimit -l. Such a one is made in pieces, which the kernel joins again.
func mapUnlocked(reserved []byte, descriptor, flags int) error {
	page := uint64(unix.Getpagesize())
	size := uint64(len(reserved))
	for done, most := uint64(0), size; done < size; {
		piece := reserved[done:min(done+most, size)]
		_, err := unix.MmapPtr(descriptor, int64(done), memory.Pointer(piece), uintptr(len(piece)), unix.PROT_NONE, flags|unix.MAP_NORESERVE|unix.MAP_FIXED)
		switch {
		case err == nil:
			_ = unix.Munlock(piece) // where that is not allowed, nothing is locked
			done += uint64(len(piece))
		case errors.Is(err, unix.EAGAIN) && most > page:
			most = memory.AlignUp(most/2, page)
		default:
			return err
		}
	}
	return nil
}

func allowAccess(mapping []byte) error {
	keepToProcess(mapping)
	return unix.Mprotect(mapping, unix.PROT_READ|unix.PROT_WRITE)
}

// keepToProcess leaves a mapping out of core dumps and forked children.
func keepToProcess(mapping []byte) {
	_ = unix.Madvise(mapping, unix.MADV_DONTDUMP)
	_ = unix.Madvise(mapping, unix.MADV_DONTFORK)
}
