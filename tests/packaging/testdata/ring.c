#include <shmem.h>
#include <stdio.h>

static int received, total;

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes();
    shmem_int_p(&received, me, (me + 1) % n);
    shmem_barrier_all();
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &total, &received, 1);
    if (me == 0) printf("%d PEs, sum %d\n", n, total);
    shmem_finalize();
}
