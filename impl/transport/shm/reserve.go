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
	heap.KeepToProcess(reserved)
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

// mapUnlocked makes a mapping that allows no access yet. After mlockall(MCL_FUTURE), the kernel would commit every page of any other.
func mapUnlocked(reserved []byte, descriptor, flags int) error {
	flags |= unix.MAP_NORESERVE | unix.MAP_FIXED
	return inLockablePieces(uint64(len(reserved)), func(offset, size uint64) error {
		piece := reserved[offset:][:size]
		if _, err := unix.MmapPtr(descriptor, int64(offset), memory.Pointer(piece), uintptr(size), unix.PROT_NONE, flags); err != nil {
			return err
		}
		_ = unix.Munlock(piece) // where that is not allowed, nothing is locked
		return nil
	})
}

// inLockablePieces maps a range whole, or in smaller pieces while they exceed ulimit -l. The kernel joins those again.
func inLockablePieces(size uint64, mapPiece func(offset, size uint64) error) error {
	page := uint64(unix.Getpagesize())
	for done, most := uint64(0), size; done < size; {
		piece := min(most, size-done)
		switch err := mapPiece(done, piece); {
		case err == nil:
			done += piece
		case errors.Is(err, unix.EAGAIN) && most > page:
			most = memory.AlignUp(most/2, page)
		default:
			return err
		}
	}
	return nil
}

func allowAccess(mapping []byte) error {
	heap.KeepToProcess(mapping)
	return unix.Mprotect(mapping, unix.PROT_READ|unix.PROT_WRITE)
}
