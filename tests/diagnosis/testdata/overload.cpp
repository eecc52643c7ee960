#include <shmem.h>

static long word;

int main() {
    shmem_init();
    if (shmem_my_pe() == 2) shmem_p(&word, 1L, shmem_n_pes());
    shmem_finalize();
}
