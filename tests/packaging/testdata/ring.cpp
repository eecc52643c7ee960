#include <shmem.h>

#include <iostream>

int main() {
    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes();
    auto *cells = static_cast<long *>(shmem_calloc(2, sizeof(long)));
    shmem_p(&cells[0], long{me}, (me + 1) % n);
    shmem_barrier_all();
    shmem_sum_reduce(SHMEM_TEAM_WORLD, &cells[1], &cells[0], 1);
    if (me == 0) std::cout << n << " PEs, sum " << cells[1] << '\n';
    shmem_free(cells);
    shmem_finalize();
}
