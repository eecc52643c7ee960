// A host file, in which the short names are CANN's.
#include "shmem.h"

int32_t *start(int me, int pes) {
    aclshmemx_init_attr_t attributes;
    attributes.my_pe = me;
    attributes.n_pes = pes;
    attributes.local_mem_size = 2 << 20;
    return aclshmemx_init_attr(1, &attributes) ? nullptr : (int32_t *)shmem_malloc(2 * sizeof(int32_t));
}

int stop() { return shmem_finalize(); }
