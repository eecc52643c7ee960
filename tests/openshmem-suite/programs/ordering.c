/* What fence, quiet and signals promise about order, and progress at a PE that stays out of the library. */
#include "suite.h"

enum { ROUNDS = 40, WORDS = 3000 };

static long *data, *flag, *answer, epoch;
static uint64_t *signal_word;
static long outgoing[WORDS], incoming[WORDS], want[WORDS];

static size_t words_in(long round) { return (size_t[]){1, 9, 300, WORDS}[round % 4]; }
static void make_payload(long *to, int pe) { fill(to, sizeof outgoing, mix((uint64_t)epoch, (uint64_t)pe)); }

static void check_payload(const char *what, int pe) {
    make_payload(want, pe);
    check_bytes(what, incoming, want, words_in(epoch) * sizeof(long));
}

static void begin_round(void) {
    epoch++;
    make_payload(outgoing, me);
    shmem_barrier_all();
}

/* A fence keeps a large put, a small one to the same place and a flag in order. */
static void try_fence(bool in_context) {
    shmem_ctx_t ctx = in_context ? reversed_ctx : SHMEM_CTX_DEFAULT;
    int target = in_context ? reversed(right) : right;
    static const long stale[WORDS];
    begin_round();
    shmem_ctx_long_put_nbi(ctx, data, stale, WORDS, target);
    in_context ? shmem_ctx_fence(ctx) : shmem_fence();
    shmem_ctx_long_put_nbi(ctx, data, outgoing, words_in(epoch), target);
    in_context ? shmem_ctx_fence(ctx) : shmem_fence();
    shmem_ctx_long_atomic_set(ctx, flag, epoch, target);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, epoch);
    load(incoming, data, sizeof incoming);
    check_payload("after a fence", left);
    shmem_ctx_quiet(ctx);
}

static void quiet_towards(int way, int pe) {
    switch (way) {
    case 0: shmem_quiet(); break;
    case 1: shmem_pe_quiet((int[]){me, pe}, 2); break;
    case 2: shmem_ctx_quiet(reversed_ctx); break;
    default: shmem_ctx_pe_quiet(reversed_ctx, (int[]){reversed(pe)}, 1);
    }
}

/* After a quiet a third PE can see the put, and nonblocking reads have their values. */
static void try_quiet(int way) {
    shmem_ctx_t ctx = way >= 2 ? reversed_ctx : SHMEM_CTX_DEFAULT;
    begin_round();
    shmem_ctx_long_put_nbi(ctx, data, outgoing, words_in(epoch), way >= 2 ? reversed(right) : right);
    quiet_towards(way, right);
    shmem_long_atomic_set(flag, epoch, (me + 2) % npes);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, epoch);
    long fetched = -1;
    shmem_ctx_long_get_nbi(ctx, incoming, data, words_in(epoch), way >= 2 ? reversed(left) : left);
    shmem_ctx_long_atomic_fetch_nbi(ctx, &fetched, answer, way >= 2 ? reversed(left) : left);
    quiet_towards(way, left);
    check_payload("after a quiet", (left + npes - 1) % npes);
    CHECK_EQUAL(fetched, 1000 + left);
}

/* Quiet covers the PE's own stores as well. */
static void try_plain_stores(void) {
    begin_round();
    store(data, outgoing, sizeof outgoing);
    shmem_quiet();
    shmem_long_atomic_set(flag, epoch, right);
    shmem_long_wait_until(flag, SHMEM_CMP_EQ, epoch);
    shmem_long_get(incoming, data, words_in(epoch), left);
    check_payload("stored before a quiet", left);
}

/* The signal leaves with no further call, and a wait gives the value that satisfied it although that keeps rising. */
static void try_signal(void) {
    begin_round();
    uint64_t base = 10 * (uint64_t)epoch;
    shmem_long_put_signal_nbi(data, outgoing, words_in(epoch), signal_word, base, SHMEM_SIGNAL_SET, right);
    shmem_fence();
    for (int i = 0; i < 3; i++) shmem_signal_add(signal_word, 1, right);
    uint64_t seen = shmem_signal_wait_until(signal_word, SHMEM_CMP_GE, base);
    CHECK(base <= seen && seen <= base + 3);
    load(incoming, data, sizeof incoming);
    check_payload("after a signal", left);
    while (shmem_signal_fetch(signal_word) != base + 3) sleep_microseconds(20);
    shmem_quiet();
}

/* PE 0 works on all the others, which only watch their own memory. It then stays out of the library itself. */
static void try_progress(void) {
    begin_round();
    for (int pe = 1; me == 0 && pe < npes; pe++) {
        shmem_long_put(data, outgoing, WORDS, pe);
        shmem_quiet();
        shmem_long_get(incoming, data, WORDS, pe);
        check_payload("read back from a PE that computes", 0);
        CHECK_EQUAL(shmem_long_atomic_fetch_add(answer, 0, pe), 1000 + pe);
    }
    if (me == 0) shmem_long_atomic_set(flag, epoch, right);
    while (load_long(flag) != epoch) sleep_microseconds(100);
    if (me != 0) shmem_long_atomic_set(flag, epoch, right);
    shmem_barrier_all();
}

/* A flag that is put, seen and cleared stays clear. Only a rally between two cores catches a second store. */
#define RALLY(Type)                                                              \
    for (Type turn = 1, *ball = (Type *)flag; me < 2 && turn <= turns; turn++) { \
        if (me == 0) shmem_##Type##_put(ball, &turn, 1, 1);                      \
        shmem_##Type##_wait_until(ball, SHMEM_CMP_NE, 0);                        \
        CHECK_EQUAL(__atomic_exchange_n(ball, 0, __ATOMIC_SEQ_CST), turn);       \
        if (me == 1) shmem_##Type##_put(ball, &turn, 1, 0);                      \
    }

static void try_cleared_flags(void) {
    const int turns = 2000;
    if (npes != 2 || !shmem_ptr(flag, right)) return;
    shmem_barrier_all();
    store_long(flag, 0);
    shmem_barrier_all();
    RALLY(long)
    shmem_barrier_all();
    RALLY(int)
}

/* Repeated calls must come round to every element that matches. */
static void try_fairness(void) {
    enum { COUNT = 7, ALL_SEEN = (1 << COUNT) - 1 };
    long zeros[COUNT] = {0};
    unsigned seen[4] = {0};
    store(data, zeros, sizeof zeros);
    for (int i = 0; i < 1000 && (seen[0] & seen[1] & seen[2] & seen[3]) != ALL_SEEN; i++) {
        seen[0] |= 1u << shmem_long_test_any(data, COUNT, NULL, SHMEM_CMP_EQ, 0);
        seen[1] |= 1u << shmem_long_wait_until_any(data, COUNT, NULL, SHMEM_CMP_EQ, 0);
        seen[2] |= 1u << shmem_long_test_any_vector(data, COUNT, NULL, SHMEM_CMP_EQ, zeros);
        seen[3] |= 1u << shmem_long_wait_until_any_vector(data, COUNT, NULL, SHMEM_CMP_EQ, zeros);
        /* With seven calls a turn, a cursor that all calls share would give each the same answer for ever. */
        for (int extra = 0; extra < 3; extra++) CHECK(shmem_long_test_any(data, COUNT, NULL, SHMEM_CMP_EQ, 0) < COUNT);
    }
    for (size_t i = 0; i < LENGTH(seen); i++) CHECK_EQUAL(seen[i], ALL_SEEN);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    data = symmetric(sizeof outgoing), flag = symmetric(sizeof *flag);
    answer = symmetric(sizeof *answer), signal_word = symmetric(sizeof *signal_word);
    store_long(answer, 1000 + me);
    shmem_pe_quiet(NULL, 0);
    for (int round = 0; round < ROUNDS; round++) try_fence(round / 4 % 2);
    for (int round = 0; round < ROUNDS; round++) try_quiet(round / 4 % 4);
    for (int round = 0; round < ROUNDS / 4; round++) try_plain_stores();
    for (int round = 0; round < ROUNDS; round++) try_signal();
    try_progress();
    try_fairness();
    try_cleared_flags();
    return suite_end();
}
