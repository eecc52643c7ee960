/* What only the checking mode catches, and legal programs that it must leave alone. */
#include "cases.h"

static long table[8], wide[64];
static long *block(size_t count) { return shmem_calloc(count, sizeof(long)); }

CASE(put_too_long) {
    long *small = block(5);
    if (me == 2) shmem_long_put(small, wide, 6, 0);
}

CASE(index_past_end) {
    long *first = block(8);
    block(8);
    if (me == 2) shmem_long_p(first + 8, 1, 0);
}

CASE(get_into_small_buffer) {
    long *small = block(5);
    if (me == 2) shmem_long_get(small, wide, 7, 0);
}

CASE(stride_too_wide) {
    long *small = block(8);
    if (me == 2) shmem_long_iput(small, wide, 3, 1, 4, 0);
}

CASE(global_too_small) {
    long *source = block(16);
    if (me == 2) shmem_long_put(table, source, 9, 0);
}

CASE(atomic_after_free) {
    long *gone = block(8);
    shmem_free(gone);
    block(8);
    if (me == 2) shmem_long_atomic_inc(gone + 1, 0);
}

CASE(get_after_realloc) {
    long *old = block(8);
    block(8);
    shmem_realloc(old, 4096);
    if (me == 2) shmem_long_g(old, 0);
}

CASE(wait_too_long) {
    long *small = block(3);
    if (me == 2) shmem_long_wait_until_all(small, 4, NULL, SHMEM_CMP_EQ, 0);
}

CASE(reduce_too_long) { shmem_long_sum_reduce(SHMEM_TEAM_WORLD, block(5), wide, 6); }

CASE(collect_too_long) { shmem_long_collect(SHMEM_TEAM_WORLD, block(5), wide, me); }

CASE(legal_edges) {
    long *exact = block(5);
    shmem_long_put(exact, wide, 5, right);
    shmem_long_put(exact + 5, wide, 0, right);
    shmem_long_iput(table, wide, 7, 1, 2, right);
}

/* Run with a heap of 4 MiB. */
CASE(legal_whole_heap) {
    for (int i = 0; i < 3; i++) {
        char *all = shmem_malloc(4 << 20);
        EXPECT(all);
        shmem_char_p(all + (4 << 20) - 1, 1, right);
        shmem_free(all);
    }
    for (int i = 0; i < 4; i++) {
        char *quarter = shmem_align(1 << 20, 1 << 20);
        EXPECT(quarter);
        shmem_char_p(quarter + (1 << 20) - 1, 1, right);
    }
}

CASE(legal_polling_without_calls) {
    shmem_long_atomic_set(table, 1, right);
    while (!__atomic_load_n(table, __ATOMIC_ACQUIRE)) usleep(1000);
}

CASE(legal_store_after_fence) {
    long *flag = shmem_ptr(&table[1], right);
    shmem_long_p(&table[0], 1, right);
    shmem_fence();
    if (flag) __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    else shmem_long_atomic_set(&table[1], 1, right);
    shmem_long_wait_until(&table[1], SHMEM_CMP_EQ, 1);
    EXPECT(table[0] == 1);
}

CASE(legal_fetch_after_fence) {
    shmem_long_atomic_set(table, 7, right);
    shmem_fence();
    EXPECT(shmem_long_atomic_fetch_inc(table, right) == 7);
}

/* With the first round's delay every time, this would take minutes. */
CASE(legal_long_relay) {
    for (long lap = 1; lap <= 300; lap++) {
        if (me != 0) shmem_long_wait_until(table, SHMEM_CMP_GE, lap);
        shmem_long_atomic_inc(table, right);
        if (me == 0) shmem_long_wait_until(table, SHMEM_CMP_GE, lap);
    }
}

CASE(legal_flood) {
    for (int i = 0; i < 5000; i++) shmem_long_atomic_inc(table, right);
    shmem_barrier_all();
    EXPECT(table[0] == 5000);
}
