/* PE 0 waits in a barrier while PE 1 sleeps. Each prints the share of a core, in percent, that it used. */
#include "common.h"

#include <time.h>

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    int me = start_pair();
    shmem_barrier_all();
    double start = seconds(CLOCK_MONOTONIC), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (me == 1) sleep(argc > 1 ? atoi(argv[1]) : 1);
    shmem_barrier_all();
    printf("%.2f\n", 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (seconds(CLOCK_MONOTONIC) - start));
    shmem_finalize();
    return 0;
}
