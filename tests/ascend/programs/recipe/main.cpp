// A file with OpenSHMEM's routines. Built as AscendC, it has a kernel too.
#include "shmem.h"

#include <openshmem.h>
#include <shmemx.h>
#include <stdio.h>

int32_t *start(int me, int pes);
int stop();
void launch(int32_t *word, int32_t value, int pe);

int main() {
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes(), next = (me + 1) % pes, previous = (me + pes - 1) % pes;
    int32_t *on_host = (int32_t *)shmem_malloc(sizeof(int32_t)), *on_device = start(me, pes);
    if (!on_device) return 1;
    launch(on_device, 100 + me, next);
#ifdef __CCE_AICORE__
    aclshmem_int32_p(global<int32_t>{on_device + 1}, 200 + me, next);
#else
    shmem_int32_p(on_device + 1, 200 + me, next);
#endif
    shmem_int32_p(on_host, 300 + me, next);
    shmem_quiet();
    shmem_barrier_all();
    if (shmem_int32_g(on_device, me) != 100 + previous || shmem_int32_g(on_device + 1, me) != 200 + previous) return 2;
    if (*on_host != 300 + previous || stop()) return 3;
    shmem_finalize();
    printf("PE %d of %d passed\n", me, pes);
}
