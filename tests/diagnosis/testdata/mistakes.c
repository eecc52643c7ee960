/* Mistakes that the normal build explains. Where one PE makes it, that is PE 2. */
#include <pthread.h>
#include <signal.h>

#include "cases.h"

static long word, lock, in[4096], out[4096], work[4096], psync[SHMEM_SYNC_SIZE];
static uint64_t signal_word;

#define WORLD SHMEM_TEAM_WORLD
#define ON_2(name, ...) CASE(name) { if (me == 2) { __VA_ARGS__; } }

static shmem_team_t split(int start, int stride, int size) {
    shmem_team_t team;
    EXPECT(shmem_team_split_strided(WORLD, start, stride, size, NULL, 0, &team) == 0);
    return team;
}

BARE_CASE(barrier_before_init) { shmem_barrier_all(); }
BARE_CASE(malloc_before_init) { shmem_malloc(8); }
BARE_CASE(get_after_finalize) { start(), shmem_finalize(), shmem_long_g(&word, 0); }
BARE_CASE(small_put_after_finalize) {
    start();
    long *block = shmem_malloc(64);
    shmem_finalize();
    shmem_putmem(block, block + 1, 8, 0);
}

ON_2(pe_too_high, shmem_long_g(&word, PES))
ON_2(pe_negative, shmem_putmem_nbi(out, in, 8, -3))
ON_2(deprecated_name, shmem_long_finc(&word, 7))
CASE(all_at_once) { shmem_long_p(&word, 1, 12); }
CASE(pe_outside_team) {
    shmem_ctx_t context;
    if (shmem_team_create_ctx(split(2, 1, 2), 0, &context) == 0 && me == 2) shmem_ctx_long_p(context, &word, 1, 3);
}
CASE(team_invalid) {
    shmem_team_t team = split(0, 1, 2);
    if (me != 3) shmem_team_sync(team);
}
CASE(team_destroyed) {
    shmem_team_t team = split(0, 1, PES);
    shmem_team_destroy(team);
    if (me == 2) shmem_long_sum_reduce(team, out, in, 1);
}
ON_2(context_invalid, shmem_ctx_long_p(SHMEM_CTX_INVALID, &word, 1, 0))
ON_2(context_destroyed, shmem_ctx_t context; shmem_ctx_create(0, &context); shmem_ctx_destroy(context); shmem_ctx_quiet(context))
ON_2(comparison, shmem_long_test_any(in, 4, NULL, 99, 0))
ON_2(signal_operation, shmem_long_put_signal(out, in, 1, &signal_word, 1, 55, 0))

ON_2(stack_target, long local = 0; shmem_long_atomic_add(&local, 1, 0))
ON_2(stack_psync, long local[SHMEM_SYNC_SIZE] = {0}; shmem_barrier(0, 0, PES, local))
ON_2(null_psync, shmem_long_max_to_all(out, in, 1, 1, 0, 2, work, NULL))
ON_2(null_source, shmem_long_put(out, NULL, 2, 0))
ON_2(null_target, shmem_long_p(NULL, 1, 0))
ON_2(constant_target, static const long fixed = 1; shmem_long_p((long *)&fixed, 2, 0))
ON_2(misaligned_wait, shmem_int_wait_until((int *)((char *)in + 2), SHMEM_CMP_EQ, 1))
ON_2(negative_count, shmem_long_get(out, in, (size_t)-2, 0))
CASE(beyond_the_heap) {
    char *block = shmem_malloc(64);
    if (me == 2) shmem_putmem(block, in, (size_t)1 << 40, 0);
}

CASE(free_twice) {
    void *block = shmem_malloc(64);
    shmem_free(block), shmem_free(block);
}
CASE(free_inside) { shmem_free((char *)shmem_malloc(64) + 16); }
CASE(free_private) { shmem_free(malloc(64)); }
CASE(free_different) {
    void *first = shmem_malloc(64), *second = shmem_malloc(64);
    shmem_free(me == 2 ? first : second);
}

ON_2(unlock_free, shmem_clear_lock(&lock))
ON_2(lock_twice, shmem_set_lock(&lock); shmem_set_lock(&lock))
CASE(lock_not_zeroed) {
    lock = 1;
    shmem_barrier_all();
    if (me == 2) shmem_set_lock(&lock);
}
CASE(unlock_of_another) {
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 2) shmem_clear_lock(&lock);
}

CASE(sizes) { shmem_malloc(me == 2 ? 100 : 200); }
CASE(alignments) { shmem_align(me == 2 ? 128 : 256, 64); }
CASE(realloc_to_nothing) { shmem_realloc(shmem_malloc(8), me == 2 ? 0 : 16); }
CASE(negative_size) { if (!shmem_malloc((size_t)-8)) shmem_global_exit(1); }
ON_2(lone_malloc, shmem_malloc(64))
CASE(counts) { shmem_long_sum_reduce(WORLD, out, in, me == 2 ? 3 : 5); }
CASE(counts_across_algorithms) { shmem_long_sum_reduce(WORLD, out, in, me == 2 ? 4096 : 5); }
CASE(counts_on_active_set) { shmem_long_max_to_all(out, in, me == 2 ? 3 : 5, 0, 0, PES, work, psync); }
CASE(roots) { shmem_long_broadcast(WORLD, out, in, 1, me == 2); }
CASE(types) {
    if (me == 2) shmem_double_sum_reduce(WORLD, (double *)out, (double *)in, 1);
    else shmem_long_sum_reduce(WORLD, out, in, 1);
}
CASE(operations) {
    if (me == 2) shmem_long_min_reduce(WORLD, out, in, 1);
    else shmem_long_max_reduce(WORLD, out, in, 1);
}
CASE(kinds) {
    if (me == 2) shmem_long_fcollect(WORLD, out, in, 1);
    else shmem_long_alltoall(WORLD, out, in, 1);
}
static const size_t ones[PES] = {1, 1, 1, 1}, evens[PES] = {0, 2, 4, 6}, odds[PES] = {1, 3, 5, 7};
CASE(alltoallv_in_place) { shmemx_long_alltoallv(WORLD, me == 2 ? in : out, ones, evens, in, ones, evens); }
CASE(broadcast_overlap) { shmem_long_broadcast(WORLD, in + 1, in, 4000, 2); }
CASE(legal_interleaved_parts) { shmemx_long_alltoallv(WORLD, in, ones, odds, in, ones, evens); }
CASE(early_finalize) {
    if (me == 2) shmem_finalize();
}

CASE(one_init_more) {
    if (me == 2) shmem_init();
    shmem_finalize();
}
static void *await_word(void *unused) { return shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1), unused; }
BARE_CASE(finalize_under_a_wait) {
    pthread_t thread;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}), start(), shmem_finalize();
    if (me == 2) pthread_create(&thread, NULL, await_word, NULL), usleep(600000);
    shmem_finalize();
}

static void allow_threads(void) { shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}); }
static void *meet(void *kind) { return kind ? shmem_barrier_all() : (void)shmem_long_sum_reduce(WORLD, out, in, 1), kind; }
static void meet_beside(void *kind) {
    allow_threads();
    if (me != 2) for (;;) pause();
    pthread_create(&(pthread_t){0}, NULL, meet, kind);
    usleep(600000);
}
CASE(threads_in_barriers) { meet_beside("barrier"), shmem_barrier_all(); }
CASE(threads_in_barrier_and_reduction) { meet_beside("barrier"), shmem_long_sum_reduce(WORLD, out, in, 1); }
CASE(threads_in_reduction_and_sync) { meet_beside(NULL), shmem_sync_all(); }
CASE(uneven_thread_levels) {
    if (me == 2) allow_threads();
    shmem_barrier(0, 0, PES, psync);
}

CASE(teams_in_other_order) {
    shmem_team_t first = split(0, 1, PES), second = split(0, 1, PES);
    shmem_team_sync(me == 2 ? second : first);
}
CASE(teams_in_a_ring) {
    shmem_team_t pairs[] = {split(0, 1, 2), split(1, 1, 2), split(0, 2, 2)};
    if (me < 3) shmem_team_sync(pairs[me]);
}

CASE(large_sends_in_a_ring) { shmemx_send(WORLD, in, 4096, SHMEMX_TYPE_INT64, right, 7); }

CASE(receive_with_other_tag) {
    if (me == 1) shmemx_send(WORLD, in, 1, SHMEMX_TYPE_INT64, 2, 6);
    if (me == 2) shmemx_recv(WORLD, out, 1, SHMEMX_TYPE_INT64, 1, 7, NULL);
}

CASE(too_many_small_sends) {
    while (me == 2) shmemx_send(WORLD, in, 1, SHMEMX_TYPE_INT64, 1, 7);
}

CASE(message_too_long) {
    if (me == 1) shmemx_send(WORLD, in, 5, SHMEMX_TYPE_INT64, 2, 7);
    if (me == 2) shmemx_recv(WORLD, out, 4, SHMEMX_TYPE_INT64, SHMEMX_ANY_SOURCE, SHMEMX_ANY_TAG, NULL);
}

CASE(lists_in_other_order) {
    shmem_team_t team;
    if (me >= 2) shmemx_team_create(WORLD, (int[]){me, 5 - me}, 2, 0, &team);
}

CASE(lists_with_other_leaders) {
    shmem_team_t team;
    if (me >= 1) shmemx_team_create(WORLD, (int[]){3, 2, 1}, me == 2 ? 2 : 3, 0, &team);
}

CASE(lock_into_barrier) {
    if (me == 2) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me != 2) shmem_set_lock(&lock);
}
CASE(locks_in_other_order) {
    if (me < 2) shmem_set_lock(&work[me]);
    shmem_barrier_all();
    if (me < 2) shmem_set_lock(&work[1 - me]);
}

static void cancel(int number) { (void)number, shmemx_cancel(); }
ON_2(cancelled, signal(SIGALRM, cancel); ualarm(20000, 20000); shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1))

ON_2(exit_before_barrier, exit(0))
CASE(exit_before_signal) {
    if (me != 2) exit(0);
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
}
CASE(exit_with_lock) {
    if (me == 2) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 2) exit(0);
    shmem_set_lock(&lock);
}

/* Each of these lasts for longer than the search for deadlocks waits. */
CASE(legal_slow_pe) {
    if (me == 2) usleep(700000);
}
CASE(legal_chain_of_teams) {
    shmem_team_t low = split(0, 1, 2), middle = split(1, 1, 2), high = split(2, 1, 2);
    if (me == 3) usleep(700000);
    if (me >= 2) shmem_team_sync(high);
    if (me == 1 || me == 2) shmem_team_sync(middle);
    if (me <= 1) shmem_team_sync(low);
}
static void stall(int number) { (void)number, usleep(me == 0 ? 400000 : 900000); }
/* PE 1 is held up in its last wait on the team, while PE 0 leaves and waits for it in the next call. */
CASE(legal_stall_in_destroy) {
    shmem_team_t pair = split(0, 1, 2);
    signal(SIGALRM, stall);
    if (me == 1) usleep(200000);
    if (me < 2) ualarm(100000, 0), shmem_team_destroy(pair);
}
CASE(legal_slow_holders) {
    shmem_set_lock(&lock);
    usleep(250000);
    shmem_clear_lock(&lock);
}
CASE(legal_use_of_exited_pe) {
    if (me == 0) usleep(700000), shmem_long_atomic_inc(&word, 2), shmem_long_atomic_inc(&word, 1);
    if (me == 1) shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    exit(0);
}
CASE(legal_exit_after_unlock) {
    shmem_set_lock(&lock);
    usleep(200000);
    shmem_clear_lock(&lock);
    exit(0);
}
CASE(legal_equivalent_calls) {
    if (me == 2) shmem_sync_all(), shmem_int64_sum_reduce(WORLD, out, in, 2), shmem_broadcastmem(WORLD, out, in, 16, 0);
    else shmem_barrier_all(), shmem_long_sum_reduce(WORLD, out, in, 2), shmem_long_broadcast(WORLD, out, in, 2, 0);
    shmem_long_collect(WORLD, out, in, me);
}
static void *meet_often(void *own_psync) {
    for (int i = 0; i < 100; i++) shmem_barrier(0, 0, PES, own_psync);
    return NULL;
}
CASE(legal_threads_after_nested_init) {
    pthread_t thread;
    meet_often(psync);
    allow_threads();
    pthread_create(&thread, NULL, meet_often, work);
    meet_often(psync);
    pthread_join(thread, NULL);
    shmem_finalize();
}
CASE(legal_nothing_to_move) {
    shmem_putmem(NULL, NULL, 0, right), shmem_free(NULL), shmem_ctx_quiet(SHMEM_CTX_INVALID), shmem_team_destroy(SHMEM_TEAM_INVALID);
    if (me == 2) shmem_malloc(0);
}
