/* Builds with any OpenSHMEM library. With an argument, it runs until it is killed. */
#include <shmem.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argv;
    shmem_init();
    printf("PE %d of %d\n", shmem_my_pe(), shmem_n_pes());
    while (argc > 1) pause();
    shmem_finalize();
}
