/* Large puts are one-sided, and small ones, flags and signals take the stream. Each way of ordering must hold across the two. */
#include "common.h"

enum { WORDS = 1 << 15, ROUNDS = 12 };

static long block[WORDS], source[WORDS], flag, relayed;
static uint64_t signals;

static void put_block(long value, int pe) {
    for (int i = 0; i < WORDS; i++) source[i] = value;
    shmem_long_put_nbi(block, source, WORDS, pe);
}

/* From the end, which arrives last. */
static void check_block(long value) {
    for (int i = WORDS - 1; i >= 0; i--) CHECK(block[i] == value);
}

static void flag_behind_fence(long value) {
    if (shmem_my_pe() == 0) {
        put_block(value, 1);
        shmem_fence();
        shmem_long_p(&flag, value, 1);
    } else if (shmem_my_pe() == 1) {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, value);
        check_block(value);
    }
}

static void signal_behind_data(long value) {
    if (shmem_my_pe() == 0) {
        for (int i = 0; i < WORDS; i++) source[i] = value;
        shmem_long_put_signal_nbi(block, source, WORDS, &signals, (uint64_t)value, SHMEM_SIGNAL_SET, 1);
    } else if (shmem_my_pe() == 1) {
        shmem_signal_wait_until(&signals, SHMEM_CMP_EQ, (uint64_t)value);
        check_block(value);
    }
}

static void third_pe_behind_quiet(long value) {
    if (shmem_my_pe() == 0) {
        put_block(value, 1);
        shmem_quiet();
        shmem_long_p(&relayed, value, 2);
    } else if (shmem_my_pe() == 2) {
        shmem_long_wait_until(&relayed, SHMEM_CMP_EQ, value);
        CHECK(shmem_long_g(&block[WORDS - 1], 1) == value);
    }
}

/* The later put has to win, whichever path each takes. */
static void overwrite_behind_fence(long value) {
    if (shmem_my_pe() == 0) {
        shmem_long_p(&block[0], -1, 1);
        shmem_fence();
        put_block(value, 1);
        shmem_fence();
        shmem_long_p(&block[WORDS - 1], -2, 1);
    }
    shmem_barrier_all();
    if (shmem_my_pe() == 1) CHECK(block[0] == value && block[WORDS - 1] == -2);
}

/* Puts alone, for a count of the reads that confirm them. */
static void confirmed_puts(long value) {
    if (shmem_my_pe() == 0) put_block(value, 1);
}

int main(int argc, char **argv) {
    shmem_init();
    int only_puts = argc > 1 && strcmp(argv[1], "puts") == 0;
    void (*const orderings[])(long) = {confirmed_puts, flag_behind_fence, signal_behind_data, third_pe_behind_quiet, overwrite_behind_fence};
    size_t count = only_puts ? 1 : sizeof orderings / sizeof *orderings;
    long value = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            orderings[i](++value);
            shmem_barrier_all();
        }
    }
    if (only_puts && shmem_my_pe() == 1) check_block(value);
    return pass();
}
