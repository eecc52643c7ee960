/* Every barrier and sync, and collectives that follow each other with nothing between them. */
#include "group.h"

enum { ROUNDS = 60, CHAIN = 90, MOST = 700 };
enum way { BARRIER_ALL, SYNC_ALL, TEAM_SYNC, TEAM_GENERIC, SET_BARRIER, SET_SYNC, WAYS };

static long *pushed, *stored, *sync_array;

static int member(struct group group, int rank) {
    rank = (rank + group.size) % group.size;
    return group.team == SHMEM_TEAM_INVALID ? group.start + (rank << group.log_stride) : shmem_team_translate_pe(group.team, rank, SHMEM_TEAM_WORLD);
}

static void meet(enum way way, struct group group) {
    switch (way) {
    case BARRIER_ALL: shmem_barrier_all(); break;
    case SYNC_ALL: shmem_sync_all(); break;
    case TEAM_SYNC: CHECK_EQUAL(shmem_team_sync(group.team), 0); break;
    case TEAM_GENERIC: CHECK_EQUAL(shmem_sync(group.team), 0); break;
    case SET_BARRIER: shmem_barrier(group.start, group.log_stride, group.size, sync_array); break;
    default: shmem_sync(group.start, group.log_stride, group.size, sync_array);
    }
}

/* A barrier completes puts, and a sync only stores. Both may use their pSync again at once. */
static void try_barrier(enum way way, struct group group, long round) {
    for (long value = 4 * round; group.rank >= 0 && value < 4 * round + 4; value++) {
        if (value % 8 == 0) lag(member(group, (int)round / 2));
        store_long(stored, value);
        shmem_long_p(pushed, value, member(group, group.rank + 1));
        if (way != BARRIER_ALL && way != SET_BARRIER) shmem_quiet();
        meet(way, group);
        CHECK_EQUAL(load_long(pushed), value);
        CHECK_EQUAL(shmem_long_g(stored, member(group, group.rank + group.size / 2)), value);
        meet(way, group);
    }
    shmem_sync_all();
    for (int i = 0; i < SHMEM_BARRIER_SYNC_SIZE; i++) CHECK_EQUAL(load_long(sync_array + i), SHMEM_SYNC_VALUE);
    shmem_sync_all();
}

static long term(int step, int pe, size_t index) { return (long)(mix(mix((uint64_t)step, (uint64_t)pe), index) >> 8); }

/* A step has a destination of its own, but all share one source, which is rewritten as soon as a call returns. */
static void try_step(int step, long *dest, long *source) {
    static long values[MOST];
    struct group group = choose_team(mix((uint64_t)step / 6, 0));
    size_t count = (size_t[]){1, 1, 3, 40, MOST}[step % 5];
    int root = step / 9;
    if (group.rank < 0) return;
    if (step % 10 == 0) lag(member(group, step / 10));
    for (size_t i = 0; i < count; i++) values[i] = term(step, me, i);
    store(source, values, count * sizeof(long));
    int kind = step / 3 % 3, first = kind == 0 ? root : 0, last = kind == 0 ? root : kind == 1 ? group.size - 1 : group.rank;
    if (kind == 0) CHECK_EQUAL(shmem_long_broadcast(group.team, dest, source, count, root % group.size), 0);
    else CHECK_EQUAL((kind == 1 ? shmem_long_sum_reduce : shmem_long_sum_inscan)(group.team, dest, source, count), 0);
    load(values, dest, count * sizeof(long));
    for (int rank = first; rank <= last; rank++) {
        int pe = member(group, rank);
        for (size_t i = 0; i < count; i++) values[i] -= term(step, pe, i);
    }
    for (size_t i = 0; i < count; i++) CHECK_EQUAL(values[i], 0);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    pushed = symmetric(sizeof(long)), stored = symmetric(sizeof(long)), sync_array = symmetric(SHMEM_BARRIER_SYNC_SIZE * sizeof(long));
    for (int i = 0; i < SHMEM_BARRIER_SYNC_SIZE; i++) store_long(sync_array + i, SHMEM_SYNC_VALUE);
    shmem_barrier_all();
    for (long round = 1; round <= ROUNDS; round++) {
        enum way way = (enum way)(round % WAYS);
        uint64_t choice = (uint64_t)round / WAYS;
        try_barrier(way, way >= SET_BARRIER ? choose_active_set(choice) : choose_team(way <= SYNC_ALL ? 0 : choice), round);
    }
    long *dests = symmetric(CHAIN * MOST * sizeof(long)), *source = symmetric(MOST * sizeof(long));
    for (int step = 0; step < CHAIN; step++) try_step(step, dests + step * MOST, source);
    return suite_end();
}
