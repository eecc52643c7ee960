/* PE 0 sends 200 MiB in small puts, at first to a PE that is stopped for longer than SHMEM_PEER_TIMEOUT may be. */
#include "common.h"

enum { PUTS = 200000, WORDS = 128, ALLOWED_KIB = 16 << 10 };

static long last[WORDS], count;

int main(void) {
    int me = start_pair();
    shmem_barrier_all();
    long before = own_status("VmHWM:");
    if (me == 1) freeze(1200);
    for (long i = 1, words[WORDS] = {0}; me == 0 && i <= PUTS; i++) {
        words[0] = i;
        shmem_fence();
        shmem_long_put(last, words, WORDS, 1);
        shmem_long_atomic_inc(&count, 1);
    }
    shmem_barrier_all();
    CHECK(me == 0 || (last[0] == PUTS && count == PUTS));
    CHECK(own_status("VmHWM:") - before < ALLOWED_KIB);
    shmem_finalize();
    return 0;
}
