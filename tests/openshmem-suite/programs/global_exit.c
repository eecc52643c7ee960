/* The last PE ends the job while the others are busy in different ways. EXIT_STATUS gives the status. */
#include <stdio.h>

#include "suite.h"

static long lock, never, arrived;

int main(int argc, char **argv) {
    if (getenv("USE_START_PES")) start_pes(0);
    else shmem_init();
    suite_join(argc, argv);
    if (me == npes - 1) shmem_set_lock(&lock);
    shmem_barrier_all();
    shmem_long_atomic_inc(&arrived, npes - 1);
    shmem_quiet();
    if (me == npes - 1) {
        shmem_long_wait_until(&arrived, SHMEM_CMP_EQ, npes);
        printf("PE %d of %d ends the job", me, npes);
        shmem_global_exit(atoi(getenv("EXIT_STATUS")));
    }
    switch (me % 5) {
    case 0: shmem_barrier_all(); break;
    case 1: shmem_long_wait_until(&never, SHMEM_CMP_NE, 0); break;
    case 2: shmem_set_lock(&lock); break;
    case 3: for (;;) sleep_microseconds(1000000);
    default: for (;;) CHECK_EQUAL(shmem_long_g(&never, npes - 1), 0);
    }
    FAIL("a call that nothing could satisfy returned");
}
