package guest

/*
#include <elf.h>
static const Elf64_Ehdr *library_header(void) {
    extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));
    return &__ehdr_start;
}
*/
import "C"

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
	"goshmem/impl/pages"
)

// ShedStartupPages unmaps the library's read-only data, which comes back on use.
//
// Loading and starting have read our relocations and Go's tables, and Linux maps such files megabytes at a time. Few of
// those pages are read again, yet they would count in every PE's resident size. Code stays: it may hold breakpoints.
func ShedStartupPages() {
	header := C.library_header()
	base := unsafe.Pointer(header)
	segments := unsafe.Slice((*C.Elf64_Phdr)(unsafe.Add(base, header.e_phoff)), header.e_phnum)
	for _, segment := range slices.Backward(segments) { // the list itself lies in the first
		if segment.p_type == C.PT_LOAD && segment.p_flags == C.PF_R {
			start := uintptr(base) + uintptr(segment.p_vaddr)
			shedWholePages(start, start+uintptr(segment.p_filesz))
		}
	}
}

func shedWholePages(start, end uintptr) {
	mask := uintptr(unix.Getpagesize() - 1)
	start = (start + mask) &^ mask
	end &^= mask
	if start < end {
		pages.Drop(memory.Bytes(memory.At(start), uint64(end-start)))
	}
}
