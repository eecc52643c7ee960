// A program as CANN's users write it, built with --cann: C++ defaults, shmem_* aliases and nothing but shmem.h.
#include "shmem.h"

#include <cstdio>
#include <cstdlib>

int main() {
    int me = std::atoi(std::getenv("SHMEMRUN_RANK")), pes = std::atoi(std::getenv("SHMEMRUN_SIZE"));
    if (aclInit(nullptr) != 0 || aclrtSetDevice(me) != 0) return 1;
    shmem_init_attr_t attributes;
    attributes.my_pe = me;
    attributes.n_pes = pes;
    attributes.local_mem_size = ALIGN_TO(1, ACLSHMEM_PAGE_SIZE);
    if (attributes.option_attr.shm_init_timeout != DEFAULT_TIMEOUT) return 2;
    Result status = shmem_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes);
    if (status != ACLSHMEM_SUCCESS) return 3;

    auto *words = static_cast<int32_t *>(shmem_calloc(3, 4));
    auto *number = static_cast<double *>(aclshmemx_malloc(8));
    aclshmem_team_t team;
    if (shmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) != 0 || shmem_team_my_pe(team) != me) return 4;
    double half = 0.5;
    shmem_putmem_signal(words, &me, 4, words + 1, -1, ACLSHMEM_SIGNAL_SET, (me + 1) % pes);
    shmem_put_double_mem_signal(number, &half, 1, reinterpret_cast<uint8_t *>(words + 1), -1, ACLSHMEM_SIGNAL_ADD, (me + 1) % pes);
    aclshmem_signal_wait_until(words + 1, ACLSHMEM_CMP_EQ, -2);
    if (shmem_int32_g(words, me) != (me + pes - 1) % pes || shmem_int32_g(words + 2, me) != 0 || shmem_double_g(number, me) != half) return 5;
    aclshmemx_free(number);
    shmem_free(words);
    status = shmem_finalize();
    std::printf("PE %d of %d passed\n", me, pes);
    return status + aclrtResetDevice(me) + aclFinalize();
}
