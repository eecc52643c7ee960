// Package pages takes pages from the process through the C library. An RDMA library, ours or that of an MPI in the same
// process, caches its registrations and hooks those functions to learn when one is stale. A system call made by Go would
// pass it by, and the device would go on using the old pages.
package pages

// #include <sys/mman.h>
import "C"

import "goshmem/impl/memory"

// Unmap releases a mapping, which may be empty.
func Unmap(mapping []byte) {
	if len(mapping) > 0 {
		C.munmap(memory.Pointer(mapping), C.size_t(len(mapping)))
	}
}

// Remove gives whole pages of a shared mapping back to the system, and reports whether it could. They then read as zero.
func Remove(whole []byte) bool { return advise(whole, C.MADV_REMOVE) }

// Drop unmaps whole pages of a file until their next use. Their content stays.
func Drop(whole []byte) { advise(whole, C.MADV_DONTNEED) }

func advise(whole []byte, advice C.int) bool {
	return C.madvise(memory.Pointer(whole), C.size_t(len(whole)), advice) == 0
}
