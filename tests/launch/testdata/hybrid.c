/* Uses MPI and OpenSHMEM together. The argument gives the order: m and s initialise them, M and S finalise them. */
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const char *order = argv[1];
    static int one = 1, pes;
    int rank, ranks;
    for (int step = 0; step < 4; step++) {
        if (step == 2) {
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &pes, &one, 1);
            if (rank != shmem_my_pe() || ranks != pes) return 99;
            printf("PE %d of %d\n", rank, pes);
        }
        if (order[step] == 'm') MPI_Init(&argc, &argv);
        if (order[step] == 's') shmem_init();
        if (order[step] == 'M') MPI_Finalize();
        if (order[step] == 'S') shmem_finalize();
    }
    return 0;
}
