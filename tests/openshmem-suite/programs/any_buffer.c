/* The collectives on any buffer, and their requests. Members differ in their kinds of memory, and in whether they block. */
#include "group.h"

enum { MOST = 70001, LIST_SLACK = 3 };
enum pattern { ALLREDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALLGATHER, ALLTOALL, ALLGATHERV, GATHERV, SCATTERV, REDUCE_SCATTERV, ALLTOALLV, PATTERNS };

struct trial {
    enum pattern pattern;
    struct group group;
    size_t count;
    int root;
    bool blocking, is_symmetric;
};

static int32_t *symmetric_dest, *symmetric_source, *own_dest, *own_source;

static bool reduces(enum pattern p) { return p == ALLREDUCE || p == REDUCE || p == REDUCE_SCATTER || p == REDUCE_SCATTERV; }
static bool has_blocks(enum pattern p) { return p == REDUCE_SCATTER || p == ALLTOALL || p >= SCATTERV; }

static size_t count_of(struct trial t, int from, int to) {
    int varies = t.pattern == ALLTOALLV ? from + 2 * to : t.pattern >= SCATTERV ? to : t.pattern >= ALLGATHERV ? from : 0;
    return t.count - t.count * (size_t)(varies % LIST_SLACK) / (LIST_SLACK - 1);
}

static int32_t term(struct trial t, int from, int to, size_t i) { return (int32_t)(i % 9973) * (from + 1) + (has_blocks(t.pattern) ? 17 * to : 0) - 50; }

#define CALL(name, ...) (t.blocking ? shmemx_team_##name(team, __VA_ARGS__) : shmemx_team_##name##_nb(team, __VA_ARGS__, SHMEMX_NO_STREAM, request))

static int start(struct trial t, int32_t *dest, int32_t *source, shmemx_request_t *request) {
    void *dests[MAX_PES];
    const void *sources[MAX_PES];
    size_t dest_counts[MAX_PES], source_counts[MAX_PES], received = 0, sent = 0;
    int rank = t.group.rank;
    for (int member = 0; member < t.group.size; member++) {
        dests[member] = dest + received;
        sources[member] = source + sent;
        received += dest_counts[member] = count_of(t, member, rank);
        sent += source_counts[member] = count_of(t, rank, member);
    }
    const shmem_team_t team = t.group.team;
    const size_t count = count_of(t, rank, rank);
    const shmemx_type_t type = SHMEMX_TYPE_INT32;
    const bool is_root = rank == t.root;
    switch (t.pattern) {
    case ALLREDUCE: return CALL(allreduce, dest, source, count, type, SHMEMX_OP_SUM);
    case REDUCE: return CALL(reduce, is_root ? dest : NULL, source, count, type, SHMEMX_OP_SUM, t.root);
    case REDUCE_SCATTER: return CALL(reduce_scatter, dest, source, count, type, SHMEMX_OP_SUM);
    case BROADCAST: return CALL(broadcast, source, count, type, t.root);
    case ALLGATHER: return CALL(allgather, dest, source, count, type);
    case ALLTOALL: return CALL(alltoall, dest, source, count, type);
    case ALLGATHERV: return CALL(allgatherv, dests, dest_counts, source, count, type);
    case GATHERV: return CALL(gatherv, is_root ? dests : NULL, is_root ? dest_counts : NULL, source, count, type, t.root);
    case SCATTERV: return CALL(scatterv, dest, count, is_root ? sources : NULL, is_root ? source_counts : NULL, type, t.root);
    case REDUCE_SCATTERV: return CALL(reduce_scatterv, dest, sources, source_counts, type, SHMEMX_OP_SUM);
    default: return CALL(alltoallv, dests, dest_counts, sources, source_counts, type);
    }
}

/* Takes away what each member has brought, so that only zeroes are left. */
static void check_result(struct trial t, int32_t *result) {
    int rank = t.group.rank;
    size_t end = 0;
    if ((t.pattern == REDUCE || t.pattern == GATHERV) && rank != t.root) return;
    for (int from = 0; from < t.group.size; from++) {
        if ((t.pattern == BROADCAST || t.pattern == SCATTERV) && from != t.root) continue;
        size_t first = reduces(t.pattern) ? 0 : end;
        end = first + count_of(t, from, rank);
        for (size_t i = first; i < end; i++) result[i] -= term(t, from, rank, i - first);
    }
    for (size_t i = 0; i < end; i++)
        if (result[i]) FAIL("pattern %d of %zu elements on %s is wrong at %zu", t.pattern, t.count, t.group.name, i);
}

static void try_pattern(struct trial t) {
    size_t length = 0, room = t.count * (size_t)t.group.size * sizeof(int32_t);
    for (int to = 0; to < (has_blocks(t.pattern) ? t.group.size : 1); to++)
        for (size_t i = 0; i < count_of(t, t.group.rank, to); i++) own_source[length++] = term(t, t.group.rank, to, i);
    int32_t *dest = own_dest, *source = own_source;
    memset(own_dest, 0, room);
    if (t.is_symmetric) {
        store(dest = symmetric_dest, own_dest, room);
        store(source = symmetric_source, own_source, length * sizeof(int32_t));
    }
    shmemx_request_t request = SHMEMX_REQUEST_NULL;
    CHECK_EQUAL(start(t, dest, source, &request), 0);
    CHECK_EQUAL(request == SHMEMX_REQUEST_NULL, t.blocking);
    CHECK_EQUAL(shmemx_request_wait(&request, NULL), 0);
    CHECK(request == SHMEMX_REQUEST_NULL);
    int32_t *result = t.pattern == BROADCAST ? source : dest;
    if (t.is_symmetric) load(own_dest, result, room);
    check_result(t, t.is_symmetric ? own_dest : result);
}

static void try_patterns(void) {
    const size_t counts[] = {0, 3, 1500, MOST};
    for (uint64_t step = 0; step < PATTERNS * LENGTH(counts) * 3; step++) {
        int symmetric_members = (int)(step % 3); /* none, all or some */
        struct trial t = {.pattern = (enum pattern)(step / 3 % PATTERNS), .group = choose_team(mix(step, 1)), .count = counts[step / 3 / PATTERNS]};
        if (t.group.rank < 0) continue;
        t.root = (int)(step % (uint64_t)t.group.size);
        t.blocking = (step + (uint64_t)me) % 2;
        t.is_symmetric = symmetric_members == 1 || (symmetric_members == 2 && me % 2);
        try_pattern(t);
    }
}

/* PE 0 starts its calls while the others wait for it to say so. A standard collective then comes after them. */
static void try_order(void) {
    long *go = symmetric(sizeof(long));
    double mean = me, twice = 0;
    shmemx_request_t requests[3];
    if (me > 0) shmem_long_wait_until(go, SHMEM_CMP_EQ, 1);
    CHECK_EQUAL(shmemx_team_allreduce_nb(SHMEM_TEAM_WORLD, &mean, &mean, 1, SHMEMX_TYPE_FLOAT64, SHMEMX_OP_AVG, SHMEMX_NO_STREAM, &requests[0]), 0);
    CHECK_EQUAL(shmemx_team_allreduce_nb(SHMEM_TEAM_WORLD, &twice, &mean, 1, SHMEMX_TYPE_FLOAT64, SHMEMX_OP_SUM, SHMEMX_NO_STREAM, &requests[1]), 0);
    CHECK_EQUAL(shmemx_team_sync_nb(SHMEM_TEAM_WORLD, SHMEMX_NO_STREAM, &requests[2]), 0);
    if (me == 0 && npes > 1) CHECK(!shmemx_request_test(requests[0], 0) && !shmemx_request_test(requests[0], 0.002));
    for (int pe = 1; me == 0 && pe < npes; pe++) shmem_long_atomic_set(go, 1, pe);
    shmem_barrier_all();
    for (size_t i = 0; i < LENGTH(requests); i++) {
        CHECK(shmemx_request_test(requests[i], 0));
        CHECK_EQUAL(shmemx_request_wait(&requests[i], NULL), 0);
    }
    CHECK(mean == (npes - 1) / 2.0 && twice == npes * mean);
}

/* Neither a cancelled request nor a destruction that never ends is an error of the job. */
static void try_endings(void) {
    shmem_team_t teams[3];
    shmemx_request_t request;
    for (size_t i = 0; i < LENGTH(teams); i++) CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &teams[i]), 0);
    CHECK_EQUAL(shmemx_team_set_timeout(teams[0], 60), 0);
    if (me == 0) CHECK_EQUAL(shmemx_team_destroy_nb(teams[0], &request), 0);
    CHECK_EQUAL(shmemx_team_sync(SHMEM_TEAM_WORLD), 0);
    if (me > 0) shmem_team_destroy(teams[0]);
    if (me > 0 || npes == 1) return;
    CHECK(shmemx_request_test(request, -1));
    CHECK_EQUAL(shmemx_request_wait(&request, NULL), 0);
    shmemx_request_t earlier;
    CHECK_EQUAL(shmemx_team_sync_nb(teams[1], SHMEMX_NO_STREAM, &earlier), 0);
    CHECK_EQUAL(shmemx_team_sync_nb(teams[1], SHMEMX_NO_STREAM, &request), 0);
    shmemx_request_cancel(request);
    CHECK_EQUAL(shmemx_request_wait(&earlier, NULL), SHMEMX_ERR_CANCELLED);
    CHECK_EQUAL(shmemx_request_wait(&request, NULL), SHMEMX_ERR_CANCELLED);
    CHECK_EQUAL(shmemx_team_destroy_nb(teams[2], &request), 0);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    size_t room = (size_t)npes * MOST * sizeof(int32_t);
    symmetric_dest = symmetric(room);
    symmetric_source = symmetric(room);
    own_dest = malloc(room);
    own_source = malloc(room);
    try_patterns();
    try_order();
    try_endings();
    return suite_end();
}
