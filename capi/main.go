// Command capi is libshmem.so. It links the front ends, which turn C arguments into operations of impl, and serves the
// calls that the direct path passes on for all of them.
package main

import (
	_ "goshmem/capi/cann"
	_ "goshmem/capi/devices"
	_ "goshmem/capi/nvshmem"
	_ "goshmem/capi/shmem"
)

func main() {}
