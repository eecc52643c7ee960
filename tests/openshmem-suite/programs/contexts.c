/* The life of contexts, and their sessions. */
#include "suite.h"

enum { MANY = 100 };

static long slots[MANY], counter;

static void check_owner(shmem_ctx_t ctx, shmem_team_t want) {
    shmem_team_t team = SHMEM_TEAM_SHARED;
    CHECK_EQUAL(shmem_ctx_get_team(ctx, &team) != 0, want == SHMEM_TEAM_INVALID);
    CHECK(team == want);
}

/* Destroying a context completes its operations. */
static void try_options(long options) {
    shmem_ctx_t ctx = SHMEM_CTX_INVALID;
    long value = 100 * options + me;
    CHECK_EQUAL(shmem_ctx_create(options, &ctx), 0);
    CHECK(ctx != SHMEM_CTX_INVALID && ctx != SHMEM_CTX_DEFAULT);
    check_owner(ctx, SHMEM_TEAM_WORLD);
    shmem_ctx_long_put_nbi(ctx, &slots[options], &value, 1, right);
    shmem_ctx_destroy(ctx);
    shmem_sync_all();
    CHECK_EQUAL(slots[options], 100 * options + left);
}

/* Creation is local, so PEs may hold different numbers of contexts. */
static void try_many(void) {
    shmem_ctx_t contexts[MANY];
    int count = MANY - me;
    shmem_barrier_all();
    for (int i = 0; i < count; i++) CHECK_EQUAL(shmem_ctx_create(0, &contexts[i]), 0);
    for (int i = 0; i < count; i++) shmem_ctx_long_p(contexts[i], &slots[i], -i, right);
    for (int i = count; i-- > 0;) shmem_ctx_destroy(contexts[i]);
    shmem_sync_all();
    for (int i = 0; i < MANY - left; i++) CHECK_EQUAL(slots[i], -i);
}

static void try_invalid(void) {
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    check_owner(ctx, SHMEM_TEAM_INVALID);
    shmem_ctx_quiet(ctx);
    shmem_ctx_pe_quiet(ctx, &me, 1);
    shmem_ctx_fence(ctx);
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, NULL, 0);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_destroy(ctx);
}

/* PE numbers count in the context's team, and the team takes its shareable contexts with it. */
static void try_in_part_of_the_world(long round) {
    shmem_team_t odd_or_even, pair;
    shmem_team_config_t config = {.num_contexts = 1};
    shmem_ctx_t ctx;
    shmem_sync_all();
    CHECK_EQUAL(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &pair, &config, SHMEM_TEAM_NUM_CONTEXTS, &odd_or_even), 0);
    CHECK_EQUAL(shmem_team_create_ctx(odd_or_even, 0, &ctx), 0);
    check_owner(ctx, odd_or_even);
    int size = shmem_team_n_pes(odd_or_even), rank = me / 2;
    shmem_ctx_long_p(ctx, &slots[round], round * me, (rank + 1) % size);
    shmem_team_destroy(odd_or_even);
    shmem_team_destroy(pair);
    shmem_sync_all();
    CHECK_EQUAL(slots[round], round * ((rank + size - 1) % size * 2 + me % 2));
}

static void try_session(shmem_ctx_t ctx, int target) {
    shmem_ctx_session_config_t config = {.total_ops = 10};
    long before = counter;
    shmem_barrier_all();
    shmem_ctx_session_start(ctx, 0, NULL, 0);
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &config, SHMEM_CTX_SESSION_TOTAL_OPS);
    for (int i = 0; i < MANY; i++) shmem_ctx_long_atomic_add(ctx, &counter, i, target);
    shmem_ctx_fence(ctx);
    CHECK_EQUAL(shmem_ctx_long_atomic_fetch_inc(ctx, &counter, target), before + MANY * (MANY - 1) / 2);
    shmem_ctx_long_atomic_inc(ctx, &counter, target);
    shmem_ctx_session_stop(ctx);
    shmem_ctx_quiet(ctx);
    shmem_sync_all();
    CHECK_EQUAL(counter, before + MANY * (MANY - 1) / 2 + 2);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    check_owner(SHMEM_CTX_DEFAULT, SHMEM_TEAM_WORLD);
    check_owner(reversed_ctx, reversed_team);
    for (long options = 0; options <= (SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE); options++) try_options(options);
    try_many();
    try_invalid();
    for (long round = 1; round <= 5; round++) try_in_part_of_the_world(round);
    try_session(SHMEM_CTX_DEFAULT, right);
    try_session(reversed_ctx, reversed(right));
    return suite_end();
}
