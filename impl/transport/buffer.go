package transport

// #include <stdlib.h>
import "C"

import "goshmem/impl/memory"

// Allocate returns a buffer for large transfers, which Go's heap does not suit: an RDMA library caches its
// registration of a buffer, and would not notice when Go gives the pages back.
func Allocate(n uint64) []byte { return memory.Bytes(C.malloc(C.size_t(n)), n) }

// Free releases what Allocate returned, or nil.
func Free(b []byte) { C.free(memory.Pointer(b)) }
