/* Collectives of one round, which follow plans where the PEs map each other: more shapes than are kept, in every way to pass
 * the buffers, with a member that is late. */
#include "suite.h"

enum { SHAPES = 13, PASSES = 3, MOST = 64 };

static long *source, *dest, *sync_array, *work;
static const long constants[SHAPES] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13};

static long value(int pe, int i, int pass) { return 1000L * pe + 10L * i + pass; }

static long sum_of(int first, int pes, int stride, int i, int pass) {
    long sum = 0;
    for (int member = 0; member < pes; member++) sum += value(first + member * stride, i, pass);
    return sum;
}

static void prepare(int pass) {
    shmem_sync_all();
    for (int i = 0; i < MOST * npes; i++) {
        source[i] = value(me, i, pass);
        dest[i] = -1;
    }
    shmem_sync_all();
}

static void move(int count, int pass) {
    prepare(pass);
    CHECK_EQUAL(shmem_long_fcollect(reversed_team, dest, source, (size_t)count), 0);
    for (int i = 0; i < count * npes; i++) CHECK_EQUAL(dest[i], value(reversed(i / count), i % count, pass));
    CHECK_EQUAL(dest[count * npes], -1);

    prepare(pass);
    CHECK_EQUAL(shmem_long_alltoall(SHMEM_TEAM_WORLD, dest, source, (size_t)count), 0);
    for (int i = 0; i < count * npes; i++) CHECK_EQUAL(dest[i], value(i / count, me * count + i % count, pass));
}

/* The same shape means another thing on a team and on an active set. */
static void broadcast(int count, int pass) {
    int root = count % npes;
    prepare(pass);
    CHECK_EQUAL(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, source, (size_t)count, root), 0);
    for (int i = 0; i < count; i++) CHECK_EQUAL(dest[i], value(root, i, pass));

    prepare(pass);
    shmem_broadcast64(dest, source, (size_t)count, root, 0, 0, npes, sync_array);
    for (int i = 0; i < count; i++) CHECK_EQUAL(dest[i], me == root ? -1 : value(root, i, pass));

    prepare(pass);
    CHECK_EQUAL(shmem_long_broadcast(SHMEM_TEAM_WORLD, dest, constants, (size_t)count, root), 0);
    check_bytes("a constant that only the root passes to Go", dest, constants, (size_t)count * sizeof(long));
}

static void fold(int count, int pass) {
    long *result = pass == 1 ? source : dest;
    prepare(pass);
    if (count == pass + 1) lag(count % npes);
    CHECK_EQUAL(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, result, source, (size_t)count), 0);
    for (int i = 0; i < count; i++) CHECK_EQUAL(result[i], sum_of(0, npes, 1, i, pass));

    prepare(pass);
    CHECK_EQUAL(shmem_long_sum_inscan(SHMEM_TEAM_WORLD, result, source, (size_t)count), 0);
    for (int i = 0; i < count; i++) CHECK_EQUAL(result[i], sum_of(0, me + 1, 1, i, pass));

    prepare(pass);
    CHECK_EQUAL(shmem_long_sum_exscan(SHMEM_TEAM_WORLD, result, source, (size_t)count), 0);
    for (int i = 0; i < count; i++) CHECK_EQUAL(result[i], sum_of(0, me, 1, i, pass));

    prepare(pass);
    int first = me % 2, members = (npes - first + 1) / 2;
    shmem_long_sum_to_all(result, source, count, first, 1, members, work, sync_array);
    for (int i = 0; i < count; i++) CHECK_EQUAL(result[i], sum_of(first, members, 2, i, pass));
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    source = shmem_malloc(MOST * MAX_PES * sizeof(long));
    dest = shmem_malloc(MOST * MAX_PES * sizeof(long));
    work = shmem_malloc((MOST + SHMEM_REDUCE_MIN_WRKDATA_SIZE) * sizeof(long));
    sync_array = shmem_malloc(SHMEM_SYNC_SIZE * sizeof(long));
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++) sync_array[i] = SHMEM_SYNC_VALUE;
    for (int count = 1; count <= SHAPES; count++) {
        for (int pass = 0; pass < PASSES; pass++) move(count, pass);
        for (int pass = 0; pass < PASSES; pass++) broadcast(count, pass);
        for (int pass = 0; pass < PASSES; pass++) fold(count, pass);
    }
    return suite_end();
}
