/* Every collective that moves data without combining it. */
#include "collective.h"

#define BUFFERS(TYPE) (TYPE *)call.dest, (const TYPE *)call.source
#define STRIDES call.dest_stride, call.source_stride
#define ON_TEAM(form, routine, ...) COLLECTIVE(form, NO_REDUCTION, type, call.status = routine(call.team, __VA_ARGS__))

#define TEAM_CASES(TYPE, sizes, broadcast, collect, fcollect, alltoall, alltoalls, alltoallv) \
    ON_TEAM(sizes | BROADCAST, broadcast, BUFFERS(TYPE), call.count, call.root) \
    ON_TEAM(sizes | COLLECT, collect, BUFFERS(TYPE), call.count) \
    ON_TEAM(sizes | FCOLLECT, fcollect, BUFFERS(TYPE), call.count) \
    ON_TEAM(sizes | ALLTOALL, alltoall, BUFFERS(TYPE), call.count) \
    ON_TEAM(sizes | ALLTOALLS, alltoalls, BUFFERS(TYPE), STRIDES, call.count) \
    ON_TEAM(sizes | ALLTOALLV, alltoallv, (TYPE *)call.dest, call.dest_counts, call.dest_offsets, (const TYPE *)call.source, call.source_counts, \
            call.source_offsets)

#define TYPED_CASES(T, TYPE, category) \
    type = type_of(sizeof(TYPE), category); \
    TEAM_CASES(TYPE, 0, TYPED(T, broadcast), TYPED(T, collect), TYPED(T, fcollect), TYPED(T, alltoall), TYPED(T, alltoalls), \
               TYPED_EXTENSION(T, alltoallv))

#define ON_SET(form, routine, ...) \
    COLLECTIVE(form | ACTIVE_SET, NO_REDUCTION, type, routine(BUFFERS(void), __VA_ARGS__, call.start, call.log_stride, call.size, call.sync))

#define ACTIVE_SET_CASES(B, sizes) \
    type = type_of(B / 8, UNSIGNED); \
    ON_SET(sizes | BROADCAST, shmem_broadcast##B, call.count, call.root) \
    ON_SET(sizes | COLLECT, shmem_collect##B, call.count) \
    ON_SET(sizes | FCOLLECT, shmem_fcollect##B, call.count) \
    ON_SET(sizes | ALLTOALL, shmem_alltoall##B, call.count) \
    ON_SET(sizes | ALLTOALLS, shmem_alltoalls##B, STRIDES, call.count)

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    struct type type;
    RMA_TYPES(TYPED_CASES)
#ifndef SUITE_GENERIC
    type = type_of(1, UNSIGNED);
    TEAM_CASES(void, MANY_SIZES, shmem_broadcastmem, shmem_collectmem, shmem_fcollectmem, shmem_alltoallmem, shmem_alltoallsmem, shmemx_alltoallvmem)
    ACTIVE_SET_CASES(32, 0)
    ACTIVE_SET_CASES(64, MANY_SIZES)
#endif
    return suite_end();
}
