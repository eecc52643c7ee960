/* A signal handler calls exit in the middle of a flood of small writes. */
#include "common.h"

static long count;

static void leave(int signal) {
    (void)signal;
    exit(0);
}

int main(void) {
    if (start_pair() == 1) return 0;
    puts("2 PEs");
    fflush(stdout);
    shmem_long_atomic_fetch(&count, 1);
    signal(SIGALRM, leave);
    ualarm(2000 + getpid() * 137 % 3000, 0);
    for (;;) shmem_long_atomic_inc(&count, 1);
}
