/* Errors that come back to the program. Every case ends with a job that still works, and prints nothing. */
#include <pthread.h>
#include <signal.h>

#include "cases.h"

#define WORLD SHMEM_TEAM_WORLD

static long word, lock, psync[SHMEM_SYNC_SIZE];
static int in[64], out[64], work[64];

__attribute__((constructor)) static void take_errors_back(void) { shmemx_set_error_mode(SHMEMX_ERRORS_RETURN); }

/* Takes this thread's error, and reports whether it has a code and its message holds a text. */
static bool got(int code, const char *text) {
    char message[2048];
    int found = shmemx_get_error(message, sizeof message);
    if (found != code || !strstr(message, text)) fprintf(stderr, "code %d: %s\n", found, message);
    return found == code && strstr(message, text) && !shmemx_get_error(NULL, 0);
}

static void expect_working(shmem_team_t team) {
    static int one = 1, sum;
    static long passed;
    EXPECT(shmem_int_sum_reduce(team, &sum, &one, 1) == 0 && sum == shmem_team_n_pes(team));
    long before = shmem_long_atomic_fetch_inc(&passed, right);
    shmem_long_wait_until(&passed, SHMEM_CMP_GT, before);
    EXPECT(shmemx_get_error(NULL, 0) == 0);
}

/* The world also has to be able to allocate, at the same offset on every PE. */
static void expect_world_working(void) {
    long *block = shmem_calloc(1, sizeof *block);
    shmem_long_p(block, me + 1, right);
    shmem_barrier_all();
    EXPECT(*block == left + 1);
    shmem_free(block);
    expect_working(WORLD);
}

static shmem_team_t copy_of_world(void) {
    shmem_team_t team;
    EXPECT(shmem_team_split_strided(WORLD, 0, 1, PES, NULL, 0, &team) == 0);
    return team;
}

BARE_CASE(before_init) {
    shmem_long_p(&word, 1, 0);
    EXPECT(got(SHMEMX_ERR_ARGUMENT, "called before shmem_init"));
    EXPECT(!shmem_malloc(8) && got(SHMEMX_ERR_ARGUMENT, "shmem_malloc"));
    EXPECT(shmem_n_pes() == 0 && got(SHMEMX_ERR_ARGUMENT, "shmem_n_pes"));
    EXPECT(shmem_init_thread(99, NULL) != 0 && got(SHMEMX_ERR_ARGUMENT, "99 is not a thread level"));
    start();
    EXPECT(word == 0);
    expect_world_working();
    shmem_finalize();
}

BARE_CASE(after_finalize) {
    start();
    shmem_finalize();
    shmem_long_p(&word, 1, 0);
    EXPECT(got(SHMEMX_ERR_ARGUMENT, "called after shmem_finalize"));
    start();
    expect_world_working();
    shmem_finalize();
}

/* PE 1 makes a mistake with a zeroed block, which must stay as it is on every PE. */
#define BAD_ARGUMENT(name, text, ...)                                                  \
    CASE(name) {                                                                       \
        long *block = shmem_calloc(512, sizeof(long)), private_block[512] = {7};       \
        if (me == 1) {                                                                 \
            __VA_ARGS__;                                                               \
            EXPECT(got(SHMEMX_ERR_ARGUMENT, text));                                    \
        }                                                                              \
        expect_world_working();                                                        \
        for (int i = 0; i < 512; i++) EXPECT(block[i] == 0);                           \
        EXPECT(private_block[0] == 7);                                                 \
    }
BAD_ARGUMENT(pe_too_high, "shmem_long_p: PE 1: target PE 9", shmem_long_p(block, 1, 9))
BAD_ARGUMENT(pe_negative, "shmem_long_atomic_inc: PE 1: target PE -1", shmem_long_atomic_inc(block, -1))
BAD_ARGUMENT(private_target, "not a symmetric address", shmem_putmem(private_block, block, 64, 0))
BAD_ARGUMENT(length_overflow, "2305843009213693953", shmem_long_put(block, private_block, ((size_t)1 << 61) + 1, 0))
BAD_ARGUMENT(misaligned_atomic, "not aligned", EXPECT(shmem_long_atomic_fetch_add((long *)((char *)block + 61), 1, 0) == 0))
BAD_ARGUMENT(bad_comparison, "4242 is not a comparison", shmem_long_wait_until(block, 4242, 0))
BAD_ARGUMENT(unlock_unheld, "does not hold the lock at &lock", shmem_clear_lock(&lock))
BAD_ARGUMENT(get_gives_zero, "target PE 9", EXPECT(shmem_longdouble_g((long double *)block, 9) == 0))
BAD_ARGUMENT(any_gives_no_index, "is not a comparison", EXPECT(shmem_long_wait_until_any(block, 4, NULL, 99, 0) == SIZE_MAX))
BAD_ARGUMENT(lock_is_not_taken, "not a symmetric address", EXPECT(shmem_test_lock(private_block) != 0))
BAD_ARGUMENT(collective_not_entered, "the root 9", EXPECT(shmem_long_broadcast(WORLD, block, block, 1, 9) != 0))
BAD_ARGUMENT(bad_signal_moves_nothing, "55", shmem_long_put_signal(block, private_block, 1, (uint64_t *)block + 1, 1, 55, 0))
BAD_ARGUMENT(bad_mode, "7 is not an error mode", shmemx_set_error_mode(7))
BAD_ARGUMENT(first_error_counts, "target PE 8", shmem_long_p(block, 1, 8), shmem_long_p(block, 1, 9))

CASE(double_free) {
    void *block = shmem_malloc(64);
    shmem_free(block);
    shmem_free(block);
    EXPECT(got(SHMEMX_ERR_ARGUMENT, "is not allocated"));
    expect_world_working();
}

/* Every PE gets the error, with the same account of who did what. */
#define MISMATCH(name, text, ...)                 \
    CASE(name) {                                  \
        for (int turn = 0; turn < 3; turn++) {    \
            __VA_ARGS__;                          \
            EXPECT(got(SHMEMX_ERR_MISMATCH, text)); \
            expect_world_working();               \
        }                                         \
    }
MISMATCH(malloc_sizes_differ, "PE 1 asked for 2048 bytes, PEs 0,2-3 asked for 4096", EXPECT(!shmem_malloc(me == 1 ? 2048 : 4096)))
MISMATCH(counts_differ, "PE 1 passed 24, PEs 0,2-3 passed 48", shmem_int_sum_to_all(out, in, me == 1 ? 24 : 48, 0, 0, PES, work, psync))
MISMATCH(roots_differ, "PE 1 passed 3, PEs 0,2-3 passed 2", shmem_broadcast32(out, in, 8, me == 1 ? 3 : 2, 0, 0, PES, psync))
MISMATCH(collective_skipped, "PE 1 called shmem_barrier_all",
         me == 1 ? shmem_barrier_all() : shmem_int_sum_to_all(out, in, 8, 0, 0, PES, work, psync))
MISMATCH(lone_malloc, "PE 1 called shmem_malloc", shmem_free(shmem_malloc(64)); me == 1 ? (void)shmem_malloc(64) : shmem_barrier_all())
MISMATCH(early_finalize, "PE 1 called shmem_finalize", me == 1 ? shmem_finalize() : (void)(work[0] = shmem_team_sync(WORLD)); EXPECT(me == 1 || work[0]))
MISMATCH(splits_differ, "triplets differ", shmem_team_t team; EXPECT(shmem_team_split_strided(WORLD, 0, 1, me ? 2 : 3, NULL, 0, &team) && !team))

CASE(failed_calls_keep_their_objects) {
    shmem_team_t team = copy_of_world();
    shmem_ctx_t context;
    EXPECT(shmem_team_create_ctx(team, 0, &context) == 0);
    me == 1 ? shmem_team_destroy(team) : (void)shmem_team_sync(team);
    EXPECT(got(SHMEMX_ERR_MISMATCH, "PE 1 called shmem_team_destroy"));
    long *first = shmem_calloc(1, sizeof(long)), *second = shmem_calloc(1, sizeof(long));
    shmem_free(me == 1 ? first : second);
    EXPECT(got(SHMEMX_ERR_MISMATCH, "pointers differ"));
    EXPECT(!shmem_realloc(first, me == 1 ? 1 << 20 : 2 << 20) && got(SHMEMX_ERR_MISMATCH, "sizes differ"));
    shmem_ctx_long_p(context, first, 5, right);
    shmem_ctx_quiet(context);
    expect_working(team);
    EXPECT(*first == 5);
    shmem_free(first), shmem_free(second), shmem_team_destroy(team);
    expect_world_working();
}

CASE(no_memory) {
    EXPECT(!shmem_malloc((size_t)1 << 50) && got(SHMEMX_ERR_SYSTEM, "shmem_malloc: PE 0: returns NULL for 1125899906842624 bytes"));
    shmem_team_t team;
    EXPECT(shmem_team_split_strided(WORLD, 0, 1, 9, NULL, 0, &team) != 0 && got(SHMEMX_ERR_ARGUMENT, "no team was made"));
    expect_world_working();
}

CASE(message_is_cut) {
    char message[12];
    memset(message, 'x', sizeof message);
    shmem_long_p(&word, 1, 9);
    EXPECT(shmemx_get_error(message, 8) == SHMEMX_ERR_ARGUMENT && !memcmp(message, "shmem_l\0x", 9));
    shmem_long_p(&word, 1, 9);
    EXPECT(shmemx_get_error(message, 0) == SHMEMX_ERR_ARGUMENT && *message == 's');
    EXPECT(shmemx_get_error(message, sizeof message) == 0 && !*message);
}

static void *err_and_ask(void *asks) {
    EXPECT(shmemx_get_error(NULL, 0) == 0);
    shmem_long_p(&word, 1, 8);
    EXPECT(!asks || got(SHMEMX_ERR_ARGUMENT, "target PE 8"));
    return NULL;
}
CASE(each_thread_has_its_own) {
    shmem_long_p(&word, 1, 9);
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, err_and_ask, i % 2 ? &thread : NULL);
        pthread_join(thread, NULL);
    }
    EXPECT(got(SHMEMX_ERR_ARGUMENT, "target PE 9"));
}

/* The cases whose names start so run under a short SHMEM_TIMEOUT. They wait for each other by tests, which have no limit. */
static void sync_without_limit(void) {
    static long arrivals, rounds;
    for (int pe = 0; pe < PES; pe++) shmem_long_atomic_inc(&arrivals, pe);
    rounds++;
    while (!shmem_long_test(&arrivals, SHMEM_CMP_GE, rounds * PES)) usleep(1000);
}

CASE(timed_signal_never_sent) {
    if (me == 1) {
        shmem_long_wait_until(&word, SHMEM_CMP_EQ, 77);
        EXPECT(got(SHMEMX_ERR_TIMEOUT, "PE 1: in shmem_long_wait_until (returning.c:"));
    }
    sync_without_limit();
    expect_world_working();
}

CASE(timed_team_fails_at_once) {
    shmem_team_t team = copy_of_world();
    if (me != 1) {
        EXPECT(shmem_team_sync(team) != 0 && got(SHMEMX_ERR_TIMEOUT, "the team of PEs 0-3"));
        EXPECT(shmem_team_sync(team) != 0 && got(SHMEMX_ERR_TIMEOUT, "is out of step"));
        EXPECT(shmem_int_sum_reduce(team, out, in, 1) != 0 && got(SHMEMX_ERR_TIMEOUT, "is out of step"));
    }
    sync_without_limit();
    if (me == 1) EXPECT(shmem_int_sum_reduce(team, out, in, 1) != 0 && got(SHMEMX_ERR_TIMEOUT, ""));
    shmem_team_destroy(team);
    sync_without_limit();
    expect_working(copy_of_world());
    expect_world_working();
}

BARE_CASE(timed_world_can_still_end) {
    start();
    shmem_team_t team = copy_of_world();
    if (me != 1) {
        shmem_barrier_all();
        EXPECT(got(SHMEMX_ERR_TIMEOUT, ""));
    }
    sync_without_limit();
    expect_working(team);
    shmem_finalize();
    EXPECT(got(SHMEMX_ERR_TIMEOUT, ""));
    start();
    expect_world_working();
    shmem_finalize();
}

/* Over a network, PE 0's get from a stopped PE times out. Its buffer must stay untouched when the answer comes at last. */
CASE(timed_get_from_a_stopped_pe) {
    static pid_t pid;
    pid = getpid(), word = 5;
    sync_without_limit();
    if (me == 0 && !shmem_ptr(&word, 1)) {
        pid_t stopped = shmem_int_g(&pid, 1);
        kill(stopped, SIGSTOP);
        usleep(200000);
        volatile long into = 0;
        shmem_long_get((long *)&into, &word, 1, 1);
        EXPECT(got(SHMEMX_ERR_TIMEOUT, "waiting for an answer from PE 1"));
        kill(stopped, SIGCONT);
        EXPECT(shmem_long_g(&word, 1) == 5 && into == 0);
    }
    sync_without_limit();
    expect_world_working();
}

/* The barrier fails in its quiet, before its round. The next one must not pass for the others' first. */
CASE(timed_quiet_in_a_barrier) {
    static pid_t pid;
    shmem_team_t team = copy_of_world();
    pid = getpid();
    sync_without_limit();
    if (me == 0 && !shmem_ptr(&word, 1)) {
        pid_t stopped = shmem_int_g(&pid, 1);
        kill(stopped, SIGSTOP);
        usleep(200000);
        shmem_long_p(&word, 1, 1);
        shmem_barrier(0, 0, 2, psync);
        EXPECT(got(SHMEMX_ERR_TIMEOUT, "waiting for transfers over the network"));
        kill(stopped, SIGCONT);
        shmem_barrier(0, 0, 2, psync);
        EXPECT(got(SHMEMX_ERR_TIMEOUT, "the active set of PEs 0-1 is out of step"));
    }
    sync_without_limit();
    expect_working(team);
}

/* Whichever PE finds the deadlock, both are told that the team is revoked. */
CASE(deadlock_through_a_lock) {
    shmem_team_t pair;
    shmem_team_split_strided(WORLD, 0, 1, 2, NULL, 0, &pair);
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 0) {
        EXPECT(shmem_team_sync(pair) != 0 && got(SHMEMX_ERR_TIMEOUT, ""));
        shmem_clear_lock(&lock);
    } else if (me == 1) {
        shmem_set_lock(&lock);
        if (!shmemx_get_error(NULL, 0)) {
            shmem_clear_lock(&lock);
            shmem_team_sync(pair); /* which may find that PE 0 did arrive */
            shmemx_get_error(NULL, 0);
        }
        EXPECT(shmem_team_sync(pair) != 0 && got(SHMEMX_ERR_TIMEOUT, "is out of step"));
    }
    sync_without_limit();
    expect_world_working();
}

CASE(deadlock_is_a_timeout) {
    shmem_team_t first = copy_of_world(), second = copy_of_world();
    EXPECT(shmem_team_sync(me == 2 ? second : first) != 0 && got(SHMEMX_ERR_TIMEOUT, ""));
    expect_world_working();
}

static _Atomic bool waiting;
static void *cancel_while_waiting(void *unused) {
    for (; waiting; usleep(20000)) shmemx_cancel();
    return unused;
}
#define CANCELLED(...)                                             \
    do {                                                           \
        pthread_t thread;                                          \
        waiting = true;                                            \
        pthread_create(&thread, NULL, cancel_while_waiting, NULL); \
        __VA_ARGS__;                                               \
        waiting = false;                                           \
        pthread_join(thread, NULL);                                \
        EXPECT(got(SHMEMX_ERR_CANCELLED, "cancelled"));            \
    } while (0)

CASE(cancel_from_a_thread) {
    shmem_team_t team = copy_of_world();
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 1) CANCELLED(shmem_long_wait_until(&word, SHMEM_CMP_EQ, 77));
    if (me == 2) CANCELLED(shmem_set_lock(&lock));
    if (me == 3) CANCELLED(shmem_team_sync(team));
    sync_without_limit();
    if (me == 0) shmem_clear_lock(&lock);
    shmem_set_lock(&lock);
    shmem_clear_lock(&lock);
    expect_world_working();
}

/* The turn of a PE that has given up comes while it tries to release the lock, which it never holds. */
CASE(a_cancelled_pe_never_holds_the_lock) {
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 1) CANCELLED(shmem_set_lock(&lock));
    sync_without_limit();
    if (me == 0) {
        usleep(50000);
        shmem_clear_lock(&lock);
        shmem_set_lock(&lock);
        shmem_long_atomic_set(&word, 1, 1);
        shmem_clear_lock(&lock);
    }
    while (me == 1 && !shmem_long_test(&word, SHMEM_CMP_EQ, 1)) {
        shmem_clear_lock(&lock);
        EXPECT(shmemx_get_error(NULL, 0) == SHMEMX_ERR_ARGUMENT);
    }
    sync_without_limit();
    expect_world_working();
}

/* The late members complete a split that PE 0 has given up. That team must share nothing with PE 0's next one. */
CASE(a_cancelled_split_keeps_its_slot) {
    shmem_team_t parent = copy_of_world(), half_made = SHMEM_TEAM_INVALID;
    if (me == 0) CANCELLED(shmem_team_split_strided(parent, 0, 1, PES, NULL, 0, &half_made));
    sync_without_limit();
    if (me != 0 && shmem_team_split_strided(parent, 0, 1, PES, NULL, 0, &half_made)) EXPECT(got(SHMEMX_ERR_CANCELLED, "is out of step"));
    shmem_team_t sound = copy_of_world();
    for (int i = 0; i < 4; i++) expect_working(sound);
    if (half_made != SHMEM_TEAM_INVALID) CANCELLED(shmem_int_sum_reduce(half_made, out, in, 1));
    sync_without_limit();
    expect_working(sound);
}

static void on_alarm(int number) { (void)number, shmemx_cancel(); }
CASE(cancel_from_a_handler) {
    signal(SIGALRM, on_alarm);
    ualarm(20000, 20000);
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 77);
    ualarm(0, 0);
    EXPECT(got(SHMEMX_ERR_CANCELLED, "shmem_long_wait_until"));
    if (me == 2) usleep(200000); /* the others' wait for it is a later one */
    expect_world_working();
}

/* The second PE of this job never comes. */
BARE_CASE(cancel_a_start) {
    shmemx_uniqueid_t id;
    EXPECT(shmemx_get_uniqueid(&id) == 0);
    CANCELLED(shmemx_init_uniqueid(&id, 0, 2, SHMEM_THREAD_SINGLE, NULL));
    start();
    expect_world_working();
    shmem_finalize();
}

static void *await_word(void *unused) {
    shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1);
    EXPECT(got(SHMEMX_ERR_CANCELLED, "another thread has called shmem_finalize"));
    return unused;
}
BARE_CASE(finalize_under_a_wait) {
    pthread_t thread;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}), start(), shmem_finalize();
    pthread_create(&thread, NULL, await_word, NULL);
    usleep(600000);
    shmem_finalize();
    EXPECT(got(SHMEMX_ERR_ARGUMENT, "another thread is still in shmem_long_wait_until"));
    pthread_join(thread, NULL);
}
