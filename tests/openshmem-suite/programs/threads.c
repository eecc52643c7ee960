/* SHMEM_THREAD_MULTIPLE. */
#include <pthread.h>

#include "suite.h"

enum { THREADS = 4, TURNS = 60, WORDS = 600 };

static shmem_team_t teams[THREADS];
static long counter, flags[THREADS], locks[THREADS], guarded[THREADS], mail[THREADS][WORDS], sums[THREADS][2][WORDS];

static void in_threads(void *(*body)(void *)) {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) CHECK_EQUAL(pthread_create(&threads[i], NULL, body, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    shmem_barrier_all();
}

static void communicate(shmem_ctx_t ctx, intptr_t thread) {
    long sent[WORDS], got[WORDS];
    for (int turn = 0; turn < TURNS; turn++) {
        size_t count = turn % 3 ? 2 : WORDS;
        fill(sent, sizeof sent, mix((uint64_t)thread, (uint64_t)turn));
        shmem_ctx_long_put_nbi(ctx, mail[thread], sent, count, right);
        shmem_ctx_long_atomic_inc(ctx, &counter, 0);
        shmem_ctx_quiet(ctx);
        shmem_ctx_long_get_nbi(ctx, got, mail[thread], count, right);
        shmem_ctx_quiet(ctx);
        check_bytes("a thread's put, read back", got, sent, count * sizeof(long));
    }
}

static void *share_the_default_context(void *thread) {
    communicate(SHMEM_CTX_DEFAULT, (intptr_t)thread);
    return NULL;
}

static void *use_own_context(void *thread) {
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_ctx_create((intptr_t)thread % 2 ? SHMEM_CTX_PRIVATE : SHMEM_CTX_SERIALIZED, &ctx), 0);
    communicate(ctx, (intptr_t)thread);
    shmem_ctx_destroy(ctx);
    return NULL;
}

static void *run_collectives(void *argument) {
    intptr_t thread = (intptr_t)argument;
    long *source = mail[thread];
    for (int turn = 0; turn < TURNS / 2; turn++) {
        size_t count = turn % 4 ? 1 + (size_t)thread : WORDS;
        long *dest = sums[thread][turn % 2];
        for (size_t i = 0; i < count; i++) source[i] = (thread + 1) * (turn + (long)i) + me;
        CHECK_EQUAL(shmem_long_sum_reduce(teams[thread], dest, source, count), 0);
        for (size_t i = 0; i < count; i++) CHECK_EQUAL(dest[i], npes * (thread + 1) * (turn + (long)i) + npes * (npes - 1) / 2);
        if (turn % 5 == 0) CHECK_EQUAL(shmem_team_sync(teams[thread]), 0);
    }
    return NULL;
}

/* Teams may be created at the same time if their parents differ. */
static void *split_and_run_collectives(void *argument) {
    shmem_team_t *team = &teams[(intptr_t)argument], parent = *team;
    CHECK_EQUAL(shmem_team_split_strided(parent, npes - 1, -1, npes, NULL, 0, team), 0);
    run_collectives(argument);
    shmem_team_destroy(*team);
    *team = parent;
    return NULL;
}

/* Each thread is released by the one before it, so the others' waits and syncs must not hold up the first. */
static void *block_one_thread_only(void *argument) {
    intptr_t thread = (intptr_t)argument;
    if (thread > 0 && (me != 0 || thread % 2)) shmem_long_wait_until(&flags[thread], SHMEM_CMP_EQ, 1);
    if (thread == 0) lag(npes - 1);
    CHECK_EQUAL(shmem_team_sync(teams[thread]), 0);
    if (thread + 1 < THREADS) shmem_long_atomic_set(&flags[thread + 1], 1, thread % 2 ? right : me);
    shmem_quiet();
    return NULL;
}

static void *use_own_lock(void *argument) {
    intptr_t thread = (intptr_t)argument;
    for (int turn = 0; turn < TURNS / 6; turn++) {
        shmem_set_lock(&locks[thread]);
        shmem_long_p(&guarded[thread], shmem_long_g(&guarded[thread], 0) + 1, 0);
        shmem_clear_lock(&locks[thread]);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int provided = -1, queried = -1;
    CHECK_EQUAL(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided), 0);
    shmem_query_thread(&queried);
    CHECK(provided == SHMEM_THREAD_MULTIPLE && queried == provided);
    suite_join(argc, argv);
    for (int i = 0; i < THREADS; i++) CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &teams[i]), 0);
    in_threads(share_the_default_context);
    in_threads(use_own_context);
    CHECK_EQUAL(shmem_long_g(&counter, 0), 2 * THREADS * TURNS * npes);
    in_threads(run_collectives);
    in_threads(split_and_run_collectives);
    in_threads(block_one_thread_only);
    in_threads(use_own_lock);
    for (int i = 0; i < THREADS; i++) CHECK_EQUAL(shmem_long_g(&guarded[i], 0), TURNS / 6 * npes);
    return suite_end();
}
