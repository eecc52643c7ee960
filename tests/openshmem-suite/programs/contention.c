/* Atomics and signals from every PE on the same words, by whatever route each PE has to them. */
#include "suite.h"

enum { TURNS = 200 };

static struct words {
    long tickets, by_comparison, token;
    uint64_t signal, bits;
    int narrow[2];
} *words;

static long totals[2], own_totals[2];

static void add_by_comparison(int owner) {
    for (long seen = 0, expected = -1; seen != expected;) {
        expected = seen;
        seen = shmem_long_atomic_compare_swap(&words->by_comparison, expected, expected + 1, owner);
    }
}

static void try_owner(int owner) {
    long last_ticket = -1, token = me + 1, ticket_sum = 0;
    uint64_t bit = (uint64_t)1 << me;
    for (int turn = 0; turn < TURNS; turn++) {
        long ticket = shmem_long_atomic_fetch_inc(&words->tickets, owner);
        CHECK(ticket > last_ticket);
        ticket_sum += last_ticket = ticket;
        token = shmem_long_atomic_swap(&words->token, token, owner);
        shmem_int_atomic_add(&words->narrow[0], -3, owner);
        shmem_ctx_int_atomic_inc(reversed_ctx, &words->narrow[1], reversed(owner));
        if (turn % 2) shmem_signal_add(&words->signal, 1, owner);
        else shmem_putmem_signal(NULL, NULL, 0, &words->signal, 1, SHMEM_SIGNAL_ADD, owner);
        if (turn % 10 != 0) continue;
        add_by_comparison(owner);
        CHECK_EQUAL(shmem_uint64_atomic_fetch_or(&words->bits, bit, owner) & bit, 0);
        CHECK_EQUAL(shmem_uint64_atomic_fetch_xor(&words->bits, bit, owner) & bit, bit);
    }
    shmem_ctx_quiet(reversed_ctx);
    own_totals[0] = ticket_sum, own_totals[1] = token;
    shmem_barrier_all();

    struct words got;
    long all = (long)TURNS * npes;
    shmem_getmem(&got, words, sizeof got, owner);
    CHECK_EQUAL(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, totals, own_totals, 2), 0);
    CHECK_EQUAL(got.tickets, all);
    CHECK_EQUAL(totals[0], all * (all - 1) / 2);
    CHECK_EQUAL(totals[1] + got.token, npes * (npes + 1) / 2);
    CHECK_EQUAL(got.by_comparison, all / 10);
    CHECK_EQUAL(got.signal, all);
    CHECK_EQUAL(got.bits, 0);
    CHECK_EQUAL(got.narrow[0], -3 * all);
    CHECK_EQUAL(got.narrow[1], all);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    for (int i = 0; i < 2; i++) {
        words = symmetric(sizeof *words);
        try_owner(i * (npes - 1));
    }
    return suite_end();
}
