// A kernel file, with CANN's short names.
#include "shmem.h"

ACLSHMEM_DEVICE void send(global<int32_t> word, int32_t value, int pe) {
    shmem_int32_p(word, value, pe);
    shmem_quiet();
}

void launch(int32_t *word, int32_t value, int pe) { send({word}, value, pe); }
