/* Every PE reads from the last, whose address most of them have had no use for until then. */
#include <shmem.h>
#include <stdio.h>

int main(void) {
    static int word;
    shmem_init();
    shmem_int_g(&word, shmem_n_pes() - 1);
    shmem_barrier_all();
    printf("PE %d of %d\n", shmem_my_pe(), shmem_n_pes());
    shmem_finalize();
    return 0;
}
