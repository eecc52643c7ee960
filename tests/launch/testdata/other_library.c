/* Stands for another OpenSHMEM library, which finds no launcher of its own and so starts a job of one PE. */
#include <stdio.h>
#include <stdlib.h>

void shmem_init(void) {
    if (getenv("SHMEM_SYMMETRIC_SIZE")) puts("shmem_init: the heap's size is set");
}
void shmem_finalize(void) {}
int shmem_my_pe(void) { return 0; }
int shmem_n_pes(void) { return 1; }
