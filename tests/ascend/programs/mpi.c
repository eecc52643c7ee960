/* Initialises by the world communicator, and then two jobs at once by its halves. */
#include "support.h"

#include <mpi.h>

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &pes);
    CHECK(aclInit(NULL) == 0 && aclrtSetDevice(me) == 0);
    aclshmemx_init_attr_t attr = attributes();
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_MPI, &attr) == 0);
    CHECK(aclshmem_my_pe() == me && aclshmem_n_pes() == pes);
    check_ring();
    CHECK(aclshmem_finalize() == 0);

    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, me % 2, me, &half);
    attr.comm_args = &half;
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_MPI, &attr) == ACLSHMEM_INVALID_PARAM);
    MPI_Comm_rank(half, &attr.my_pe);
    MPI_Comm_size(half, &attr.n_pes);
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_MPI, &attr) == 0 && aclshmem_my_pe() == me / 2);
    check_ring();
    end();
    MPI_Finalize();
}
