/* Every reduction and scan. */
#include "collective.h"

#define BUFFERS(TYPE) (TYPE *)call.dest, (const TYPE *)call.source
#define ON_TEAM(form, reduction, TYPE, category, routine) \
    COLLECTIVE(form, reduction, type_of(sizeof(TYPE), category), call.status = routine(call.team, BUFFERS(TYPE), call.count))
#define ON_SET(form, reduction, TYPE, category, routine) \
    COLLECTIVE(form | ACTIVE_SET, reduction, type_of(sizeof(TYPE), category), \
               routine(BUFFERS(TYPE), (int)call.count, call.start, call.log_stride, call.size, (TYPE *)call.work, call.sync))

#define REDUCES(T, TYPE, category, reduction, routine) \
    ON_TEAM(REDUCE, reduction, TYPE, category, TYPED(T, routine)) \
    ON_TEAM(REDUCE_SCATTER, reduction, TYPE, category, TYPED_EXTENSION(T, routine##_scatter))

#define BITWISE_CASES(T, TYPE, category) \
    REDUCES(T, TYPE, category, BIT_AND, and_reduce) REDUCES(T, TYPE, category, BIT_OR, or_reduce) REDUCES(T, TYPE, category, BIT_XOR, xor_reduce)
#define ORDERED_CASES(T, TYPE, category) REDUCES(T, TYPE, category, MAXIMUM, max_reduce) REDUCES(T, TYPE, category, MINIMUM, min_reduce)
#define ARITHMETIC_CASES(T, TYPE, category) \
    REDUCES(T, TYPE, category, SUM, sum_reduce) \
    REDUCES(T, TYPE, category, PRODUCT, prod_reduce) \
    ON_TEAM(INCLUSIVE_SCAN, SUM, TYPE, category, TYPED(T, sum_inscan)) \
    ON_TEAM(EXCLUSIVE_SCAN, SUM, TYPE, category, TYPED(T, sum_exscan))

static void try_bitwise(void) { BITWISE_REDUCE_TYPES(BITWISE_CASES) }
static void try_ordered(void) { RMA_TYPES(ORDERED_CASES) }
static void try_arithmetic(void) { RMA_TYPES(ARITHMETIC_CASES) COMPLEX_TYPES(ARITHMETIC_CASES) }

#ifndef SUITE_GENERIC
#define TO_ALL(T, TYPE, category, reduction, routine) ON_SET(REDUCE, reduction, TYPE, category, shmem_##T##_##routine)
#define BITWISE_TO_ALL(T, TYPE, category) \
    TO_ALL(T, TYPE, category, BIT_AND, and_to_all) TO_ALL(T, TYPE, category, BIT_OR, or_to_all) TO_ALL(T, TYPE, category, BIT_XOR, xor_to_all)
#define ORDERED_TO_ALL(T, TYPE, category) TO_ALL(T, TYPE, category, MAXIMUM, max_to_all) TO_ALL(T, TYPE, category, MINIMUM, min_to_all)
#define ARITHMETIC_TO_ALL(T, TYPE, category) TO_ALL(T, TYPE, category, SUM, sum_to_all) TO_ALL(T, TYPE, category, PRODUCT, prod_to_all)

static void try_active_sets(void) {
    SHORT_TO_LONGLONG_TYPES(BITWISE_TO_ALL)
    SHORT_TO_LONGLONG_TYPES(ORDERED_TO_ALL) REAL_TYPES(ORDERED_TO_ALL)
    SHORT_TO_LONGLONG_TYPES(ARITHMETIC_TO_ALL) REAL_TYPES(ARITHMETIC_TO_ALL) COMPLEX_TYPES(ARITHMETIC_TO_ALL)
}

#define HALF_REDUCES(T, TYPE, category, reduction, routine) \
    ON_TEAM(REDUCE, reduction, TYPE, category, shmemx_##T##_##routine) \
    ON_TEAM(REDUCE_SCATTER, reduction, TYPE, category, shmemx_##T##_##routine##_scatter)
#define HALF_CASES(T, TYPE, category) \
    HALF_REDUCES(T, TYPE, category, SUM, sum_reduce) \
    HALF_REDUCES(T, TYPE, category, MAXIMUM, max_reduce) \
    HALF_REDUCES(T, TYPE, category, MINIMUM, min_reduce)

static void try_halves(void) { HALF_TYPES(HALF_CASES) }

static void try_many_sizes(void) {
    ON_TEAM(MANY_SIZES | REDUCE, SUM, int, SIGNED, shmem_int_sum_reduce)
    ON_TEAM(MANY_SIZES | REDUCE, PRODUCT, double _Complex, COMPLEX, shmem_complexd_prod_reduce)
    ON_TEAM(MANY_SIZES | REDUCE, SUM, shmemx_float16_t, FLOAT16, shmemx_float16_sum_reduce)
    ON_TEAM(MANY_SIZES | REDUCE_SCATTER, SUM, double, REAL, shmemx_double_sum_reduce_scatter)
    ON_TEAM(MANY_SIZES | INCLUSIVE_SCAN, SUM, long, SIGNED, shmem_long_sum_inscan)
    ON_TEAM(MANY_SIZES | EXCLUSIVE_SCAN, SUM, uint64_t, UNSIGNED, shmem_uint64_sum_exscan)
    ON_SET(MANY_SIZES | REDUCE, MAXIMUM, long, SIGNED, shmem_long_max_to_all)
}
#endif

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    try_bitwise();
    try_ordered();
    try_arithmetic();
#ifndef SUITE_GENERIC
    try_active_sets();
    try_halves();
    try_many_sizes();
#endif
    return suite_end();
}
