/* PE 0 comes SIZE milliseconds late to a barrier. The figure is the percentage of a core that the last PE, with all its
 * threads, uses meanwhile. */
#include "bench.h"

static long arrival;

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), n = shmem_n_pes();
    expect(argc == 4 && n >= 2, "set-up");
    long ms = atol(argv[3]);
    shmem_barrier_all();
    double start = now(), used = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (me == 0) {
        struct timespec rest = {ms / 1000, ms % 1000 * 1000000};
        while (nanosleep(&rest, &rest)) continue;
        shmem_long_p(&arrival, 1, n - 1);
    }
    shmem_barrier_all();
    if (me == n - 1) {
        report(argv + 2, 100 * (clock_ns(CLOCK_PROCESS_CPUTIME_ID) - used) / (now() - start));
        expect(arrival == 1, "barrier");
    }
    shmem_finalize();
    return 0;
}
