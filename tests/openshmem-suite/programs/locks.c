/* Locks exclude, publish what was written under them, and are granted in order of arrival. */
#include "suite.h"

enum { TURNS = 40 };

static long *locks, *counters, *ready;

static void increment(long *counter, int owner) { shmem_long_p(counter, shmem_long_g(counter, owner) + 1, owner); }

/* Two locks that are neighbours in memory, taken singly and one inside the other. Only the release completes the puts. */
static void try_exclusion(void) {
    for (int turn = 0; turn < TURNS; turn++) {
        if (turn % 4 == 0)
            while (shmem_test_lock(&locks[0]) != 0) sleep_microseconds(50);
        else shmem_set_lock(&locks[0]);
        increment(&counters[0], npes - 1);
        if (turn % 2) shmem_clear_lock(&locks[0]);
        shmem_set_lock(&locks[1]);
        increment(&counters[1], 0);
        if (turn % 2 == 0) shmem_clear_lock(&locks[0]);
        shmem_clear_lock(&locks[1]);
    }
    shmem_sync_all();
    CHECK_EQUAL(shmem_long_g(&counters[0], npes - 1), TURNS * npes);
    CHECK_EQUAL(shmem_long_g(&counters[1], 0), TURNS * npes);
}

/* A test that fails leaves no place in the queue, or the next holder's test would fail too. */
static void try_testing(void) {
    for (int holder = 0; holder < npes; holder++) {
        shmem_barrier_all();
        if (me == holder) CHECK_EQUAL(shmem_test_lock(locks), 0);
        shmem_barrier_all();
        if (me != holder) CHECK_EQUAL(shmem_test_lock(locks), 1);
        shmem_barrier_all();
        if (me == holder) shmem_clear_lock(locks);
    }
    shmem_barrier_all();
}

/* PE 0 holds the lock while the others queue up, the odd ones first. Returns whether all were served in that order. */
static bool served_in_order(long attempt, long pause) {
    static int in_order, all_in_order;
    int place = me % 2 ? me / 2 : npes / 2 + me / 2 - 1;
    store_long(&counters[2], 0);
    if (me == 0) shmem_set_lock(locks);
    shmem_barrier_all();
    in_order = true;
    if (me == 0) {
        for (int first = 1; first <= 2; first++)
            for (int pe = first; pe < npes; pe += 2) {
                shmem_long_atomic_set(ready, attempt, pe);
                shmem_quiet();
                sleep_microseconds(pause);
            }
    } else {
        shmem_long_wait_until(ready, SHMEM_CMP_EQ, attempt);
        shmem_set_lock(locks);
        in_order = shmem_long_atomic_fetch_inc(&counters[2], 0) == place;
    }
    shmem_clear_lock(locks);
    CHECK_EQUAL(shmem_int_min_reduce(SHMEM_TEAM_WORLD, &all_in_order, &in_order, 1), 0);
    return all_in_order;
}

/* No call tells that a PE has joined the queue, so the pauses grow until even a loaded machine has had time. */
static void try_order(void) {
    long attempt = 1;
    for (long pause = 4000; !served_in_order(attempt++, pause); pause *= 4)
        if (pause > 1000000) FAIL("the lock was not granted in order of arrival");
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    locks = symmetric(2 * sizeof(long)), counters = symmetric(3 * sizeof(long)), ready = symmetric(sizeof(long));
    try_exclusion();
    try_testing();
    /* A lock that nobody holds or awaits may be set to zero again. */
    store_long(locks, 0);
    shmem_barrier_all();
    try_order();
    return suite_end();
}
