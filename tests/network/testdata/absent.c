/* PE 0's operations complete while PE 1 first sleeps and then computes outside the library. */
#include "common.h"

enum { BYTES = 1 << 20 };

static long stage, counter;
static char sent[BYTES], back[BYTES];

int main(void) {
    int me = start_pair();
    char *block = shmem_malloc(BYTES);
    for (long round = 1; round <= 2; round++) {
        if (me == 0) {
            usleep(20000);
            memset(sent, (int)round, BYTES);
            shmem_putmem(block, sent, BYTES, 1);
            shmem_quiet();
            shmem_getmem(back, block, BYTES, 1);
            CHECK(memcmp(sent, back, BYTES) == 0 && shmem_long_atomic_fetch_inc(&counter, 1) == round - 1);
        }
        /* These puts have to leave without another call, too. */
        if (me == 0) shmem_long_p(&stage, round, 1);
        while (__atomic_load_n(&stage, __ATOMIC_ACQUIRE) < round)
            if (round == 1) usleep(10000);
        if (me == 1) shmem_long_p(&stage, round, 0);
    }
    shmem_finalize();
    return 0;
}
