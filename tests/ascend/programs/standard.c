/* OpenSHMEM's routines on the device heap. The argument is the order of the calls that start and end the library:
 * S and s for shmem_init and shmem_finalize, A and a for their aclshmem counterparts. */
#include "support.h"

static long global;

static void on_the_device_heap(void) {
    int32_t *counter = aclshmem_calloc(4 + (size_t)pes, 4), *guarded = counter + 1, *mine = counter + 2, *sum = counter + 3, *all = counter + 4;
    long *lock = aclshmem_calloc(1, sizeof *lock);
    CHECK(shmem_my_pe() == me && shmem_n_pes() == pes);
    CHECK(shmem_int32_atomic_fetch_add(counter, 1, 0) < pes);
    shmem_set_lock(lock);
    shmem_int32_p(guarded, shmem_int32_g(guarded, 0) + 1, 0);
    shmem_clear_lock(lock);
    shmem_int32_p(mine, next + 1, next);
    shmem_barrier_all();
    CHECK(shmem_int32_g(counter, 0) == pes && shmem_int32_g(guarded, 0) == pes);
    CHECK(shmem_int32_sum_reduce(SHMEM_TEAM_WORLD, sum, mine, 1) == 0 && load(sum) == pes * (pes + 1) / 2);
    CHECK(shmem_int32_fcollect(SHMEM_TEAM_WORLD, all, mine, 1) == 0 && load(all + next) == next + 1);

    /* Device memory as the local side of host memory, and CANN's routines on a global. */
    int32_t *on_host = shmem_malloc(4);
    shmem_int32_put(on_host, mine, 1, next);
    aclshmem_int64_p(&global, me + 1, next);
    aclshmem_barrier_all();
    CHECK(*on_host == previous + 1 && global == previous + 1);
    shmem_free(on_host);
    aclshmem_free(lock);
    aclshmem_free(counter);
}

static void on_the_host(void) {
    shmem_barrier_all();
    shmem_long_p(&global, -me, next);
    shmem_barrier_all();
    CHECK(global == -previous);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    find_place();
    int starts = 0;
    for (const char *step = argv[1]; *step; step++) {
        if (*step == 'S') shmem_init();
        if (*step == 's') shmem_finalize();
        if (*step == 'A') start(); /* with no device set, the library takes one */
        if (*step == 'a') CHECK(aclshmem_finalize() == 0);
        starts += *step == 'S' || *step == 'A' ? 1 : -1;
        int initialized;
        shmem_query_initialized(&initialized);
        CHECK(!initialized == !starts);
        if (aclshmemx_init_status() == ACLSHMEM_STATUS_IS_INITIALIZED) on_the_device_heap();
        if (starts) on_the_host();
    }
    printf("PE %d of %d passed\n", me, pes);
}
