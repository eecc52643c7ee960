/* Jobs that wait for PE 0, which stays in its own code until it reads a line. It prints one when the others are on their way. */
#include <signal.h>

#include "cases.h"

static long lock, flags[4];

static void dawdle(void) {
    puts("stuck");
    fflush(stdout);
    if (getchar() == EOF) for (;;) pause();
}

CASE(everywhere) {
    flags[1] = 5;
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 0) dawdle(), shmem_clear_lock(&lock), shmem_long_atomic_set(&flags[1], 9, 2);
    if (me == 1) shmem_set_lock(&lock), shmem_clear_lock(&lock);
    if (me == 2) shmem_long_wait_until(&flags[1], SHMEM_CMP_GE, 9);
}

CASE(in_line) {
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    if (me == 0) dawdle();
    shmem_set_lock(&lock);
}

CASE(in_a_team) {
    shmem_team_t team;
    long *array = shmem_calloc(3, sizeof *array);
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 3, NULL, 0, &team);
    if (me == 0) dawdle();
    if (me == 3) shmem_long_wait_until_any(array, 3, NULL, SHMEM_CMP_NE, 0);
    shmem_long_sum_reduce(team, flags, array, 1);
}

/* PE 3 is there to reach SHMEM_TIMEOUT. */
CASE(testing) {
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    while (me == 0 && !shmem_long_test(&flags[1], SHMEM_CMP_GE, 9)) {}
    while (me == 1 && shmem_test_lock(&lock)) usleep(20000);
    while (me == 2 && shmem_long_test_any(flags, 4, NULL, SHMEM_CMP_NE, 0) == SIZE_MAX) {}
}

CASE(fetching) {
    static uint64_t signal_word;
    while (me == 0 && !shmem_long_atomic_fetch(&flags[1], 1)) {}
    while (me == 1 && !shmem_long_g(&flags[2], 2)) {}
    while (me == 2 && !shmem_signal_fetch(&signal_word)) {}
}

CASE(fetching_otherwise) {
    long seen[2] = {0};
    while (me == 0 && !seen[0]) shmem_long_atomic_fetch_nbi(seen, &flags[1], 1), shmem_quiet();
    while (me == 1 && !seen[0]) shmem_long_get_nbi(seen, &flags[2], 1, 2), shmem_quiet();
    while (me == 2 && !seen[0]) shmem_long_get(seen, flags, 2, 0);
}

/* A PE that gets on with its work is not polling, nor is one that has stopped doing so. */
CASE(working) {
    while (me == 0) shmem_long_atomic_fetch_inc(&flags[0], 0);
    while (me == 1 && shmem_long_atomic_compare_swap(&flags[1], 1, 2, 2) != 1) {}
    for (int i = 0; me == 2 && i < 5; i++) shmem_long_test(flags, SHMEM_CMP_EQ, 1);
    if (me == 2) dawdle();
}

/* A stopped PE's kernel keeps its connections alive, so only SHMEM_TIMEOUT ends this. */
CASE(stopped) {
    if (me == 3) shmem_long_wait_until(flags, SHMEM_CMP_EQ, 1), raise(SIGSTOP);
    if (me == 1) shmem_long_atomic_set(flags, 1, 3);
    while (me == 1) shmem_long_g(flags, 3);
    pause();
}

static void put_to_stopped_pe(size_t size) {
    char *block = shmem_malloc(size);
    if (me == 3) shmem_long_wait_until(flags, SHMEM_CMP_EQ, 1), raise(SIGSTOP);
    if (me == 1) shmem_long_atomic_set(flags, 1, 3);
    while (me == 1) shmem_putmem(block, block, size, 3);
    pause();
}
CASE(full_queue) { put_to_stopped_pe(512); }
CASE(large_put) { put_to_stopped_pe(16 << 20); }

/* The whole takes longer than the limit, but no one wait does. */
CASE(legal_many_waits) {
    for (int i = 0; i < 25; i++) {
        if (me == i % PES) usleep(100000);
        shmem_barrier_all();
    }
}
