/* All PEs share one core, and each needs it for a while before it can write its last line. The last PE ends the job. */
#define _GNU_SOURCE
#include <sched.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int me, n, core;

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void write_late(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
    for (double start = cpu_seconds(); cpu_seconds() - start < 0.1;) continue;
    printf("PE %d of %d\n", me, n);
}

int main(void) {
    shmem_init();
    me = shmem_my_pe();
    n = shmem_n_pes();
    if (me == 0) core = sched_getcpu();
    shmem_barrier_all();
    core = shmem_int_g(&core, 0);
    atexit(write_late);
    shmem_barrier_all();
    if (me == n - 1) shmem_global_exit(0);
    shmem_barrier_all();
    return 99;
}
