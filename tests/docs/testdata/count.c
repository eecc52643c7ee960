/* Linked with each program of the manual, so that its job tells the number of PEs. */
#include <pshmem.h>
#include <shmem.h>
#include <stdio.h>

void shmem_finalize(void) {
    if (shmem_my_pe() == 0) fprintf(stderr, "%d PEs\n", shmem_n_pes());
    pshmem_finalize();
}
