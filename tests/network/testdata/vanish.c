/* PE 1 runs the command in argv[1], in which $PPID is its process, and then both wait for what never comes. */
#include "common.h"

static long flag;

int main(int argc, char **argv) {
    int me = start_pair();
    printf("%d\n", getpid());
    fflush(stdout);
    shmem_barrier_all();
    CHECK(argc == 2 && (me == 0 || system(argv[1]) == 0));
    shmem_long_wait_until(&flag, SHMEM_CMP_NE, 0);
    return 0;
}
