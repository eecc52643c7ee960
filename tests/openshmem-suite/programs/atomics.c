/* Every atomic operation, under its present and its deprecated name, and the signal updates. */
#include "atomic.h"

#define TARGET(TYPE) (TYPE *)amo.target
#define WITH_OPERAND(TYPE) (TYPE *)amo.target, *(TYPE *)amo.operand
#define WITH_CONDITION(TYPE) (TYPE *)amo.target, *(TYPE *)amo.condition, *(TYPE *)amo.operand

#define UPDATE(T, TYPE, form, routine, ...) \
    ATOMIC(form, sizeof(TYPE), TYPED(T, routine)(__VA_ARGS__, amo.pe)) \
    ATOMIC(form | IN_CONTEXT, sizeof(TYPE), TYPED_CTX(T, routine)(amo.ctx, __VA_ARGS__, amo.pe))

#define FETCHES(T, TYPE, form, routine, ...) \
    ATOMIC(form | FETCHING, sizeof(TYPE), *(TYPE *)amo.fetched = TYPED(T, routine)(__VA_ARGS__, amo.pe)) \
    ATOMIC(form | FETCHING | IN_CONTEXT, sizeof(TYPE), *(TYPE *)amo.fetched = TYPED_CTX(T, routine)(amo.ctx, __VA_ARGS__, amo.pe)) \
    UPDATE(T, TYPE, form | FETCHING | NONBLOCKING, routine##_nbi, (TYPE *)amo.fetched, __VA_ARGS__)

#define OLD_UPDATE(T, TYPE, form, routine, ...) ATOMIC(form, sizeof(TYPE), TYPED(T, routine)(__VA_ARGS__, amo.pe))
#define OLD_FETCH(T, TYPE, form, routine, ...) \
    ATOMIC(form | FETCHING, sizeof(TYPE), *(TYPE *)amo.fetched = TYPED(T, routine)(__VA_ARGS__, amo.pe))

#define EXTENDED_CASES(T, TYPE, category) \
    FETCHES(T, TYPE, FETCH, atomic_fetch, TARGET(TYPE)) \
    FETCHES(T, TYPE, FETCH, atomic_fetch, TARGET(const TYPE)) \
    UPDATE(T, TYPE, SET, atomic_set, WITH_OPERAND(TYPE)) \
    FETCHES(T, TYPE, SET, atomic_swap, WITH_OPERAND(TYPE)) \
    OLD_FETCH(T, TYPE, FETCH, fetch, TARGET(TYPE)) \
    OLD_FETCH(T, TYPE, FETCH, fetch, TARGET(const TYPE)) \
    OLD_UPDATE(T, TYPE, SET, set, WITH_OPERAND(TYPE)) \
    OLD_FETCH(T, TYPE, SET, swap, WITH_OPERAND(TYPE))

#define STANDARD_CASES(T, TYPE, category) \
    FETCHES(T, TYPE, COMPARE_SWAP, atomic_compare_swap, WITH_CONDITION(TYPE)) \
    UPDATE(T, TYPE, INCREMENT, atomic_inc, TARGET(TYPE)) \
    FETCHES(T, TYPE, INCREMENT, atomic_fetch_inc, TARGET(TYPE)) \
    UPDATE(T, TYPE, ADD, atomic_add, WITH_OPERAND(TYPE)) \
    FETCHES(T, TYPE, ADD, atomic_fetch_add, WITH_OPERAND(TYPE)) \
    OLD_FETCH(T, TYPE, COMPARE_SWAP, cswap, WITH_CONDITION(TYPE)) \
    OLD_UPDATE(T, TYPE, INCREMENT, inc, TARGET(TYPE)) \
    OLD_FETCH(T, TYPE, INCREMENT, finc, TARGET(TYPE)) \
    OLD_UPDATE(T, TYPE, ADD, add, WITH_OPERAND(TYPE)) \
    OLD_FETCH(T, TYPE, ADD, fadd, WITH_OPERAND(TYPE))

#define BITWISE_CASES(T, TYPE, category) \
    UPDATE(T, TYPE, AND, atomic_and, WITH_OPERAND(TYPE)) \
    FETCHES(T, TYPE, AND, atomic_fetch_and, WITH_OPERAND(TYPE)) \
    UPDATE(T, TYPE, OR, atomic_or, WITH_OPERAND(TYPE)) \
    FETCHES(T, TYPE, OR, atomic_fetch_or, WITH_OPERAND(TYPE)) \
    UPDATE(T, TYPE, XOR, atomic_xor, WITH_OPERAND(TYPE)) \
    FETCHES(T, TYPE, XOR, atomic_fetch_xor, WITH_OPERAND(TYPE))

static void try_extended(void) { EXTENDED_ATOMIC_TYPES(EXTENDED_CASES) }
static void try_standard(void) { STANDARD_ATOMIC_TYPES(STANDARD_CASES) }
static void try_bitwise(void) { BITWISE_ATOMIC_TYPES(BITWISE_CASES) }

#ifdef SUITE_GENERIC
#define SIGNAL_CTX(routine) shmem_##routine
#else
#define SIGNAL_CTX(routine) shmem_ctx_##routine
#endif

static void try_signals(void) {
    ATOMIC(SET, 8, shmem_signal_set(WITH_OPERAND(uint64_t), amo.pe))
    ATOMIC(ADD, 8, shmem_signal_add(WITH_OPERAND(uint64_t), amo.pe))
    ATOMIC(SET | IN_CONTEXT, 8, SIGNAL_CTX(signal_set)(amo.ctx, WITH_OPERAND(uint64_t), amo.pe))
    ATOMIC(ADD | IN_CONTEXT, 8, SIGNAL_CTX(signal_add)(amo.ctx, WITH_OPERAND(uint64_t), amo.pe))
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    try_extended();
    try_standard();
    try_bitwise();
    try_signals();
    return suite_end();
}
