#include "../../network/testdata/common.h"

/* The memory that this process has registered with the device. */
static inline long pinned_kib(void) { return own_status("VmPin:"); }

/* Ends the library's work and prints this PE's verdict. */
static inline int pass(void) {
    int me = shmem_my_pe(), pes = shmem_n_pes();
    shmem_finalize();
    printf("PE %d of %d passed\n", me, pes);
    return 0;
}
