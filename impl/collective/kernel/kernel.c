/* One template for every reduction. A block of accumulators stays in the first-level cache while all inputs pass. */
#include <stdbool.h>
#include <string.h>

#include "enums.h"
#include "float16.h"
#include "loop.h"
#include "narrow.h"
#include "pairs.h"

enum { BLOCK_BYTES = 4096 }; /* on the caller's stack, of which a thread may have only 16 KiB */

#define SUM(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define UNSIGNED_TIMES(a, b) (1u * (a) * (b)) /* narrow integers would overflow as int */
#define MIN(a, b) ((b) < (a) ? (b) : (a))
#define MAX(a, b) ((b) > (a) ? (b) : (a))
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))

/* Sums and products of integers have the same bits with either sign, and bitwise operations with any width. */
#define RING(name, T, TIMES) LOOP(sum_##name, T, T, SUM(A, B)) LOOP(product_##name, T, T, TIMES(A, B))
#define ORDER(name, T) LOOP(min_##name, T, T, MIN(A, B)) LOOP(max_##name, T, T, MAX(A, B))
#define INTEGERS(bits) RING(bits, uint##bits##_t, UNSIGNED_TIMES) ORDER(int##bits, int##bits##_t) ORDER(uint##bits, uint##bits##_t)
#define DIVIDE(name, T)                                                                      \
    CLONED static void divide_##name(void *out, const void *a, const void *b, size_t bytes) { \
        T count = *(const size_t *)b;                                                        \
        EACH(T, T, A / count);                                                               \
    }
#define REALS(name, T) RING(name, T, TIMES) ORDER(name, T) DIVIDE(name, T)
INTEGERS(8) INTEGERS(16) INTEGERS(32) INTEGERS(64)
REALS(float, float) REALS(double, double) REALS(long_double, long double)
LOOP(product_complex64, float _Complex, float _Complex, TIMES(A, B))
LOOP(product_complex128, double _Complex, double _Complex, TIMES(A, B))
LOOP(and_bytes, uint8_t, uint8_t, AND(A, B)) LOOP(or_bytes, uint8_t, uint8_t, OR(A, B)) LOOP(xor_bytes, uint8_t, uint8_t, XOR(A, B))
LOOP(and_bool, uint8_t, uint8_t, AND(!!A, !!B)) LOOP(or_bool, uint8_t, uint8_t, !!OR(A, B)) LOOP(xor_bool, uint8_t, uint8_t, XOR(!A, !B))
LOOP(widen_bfloat16, float, uint16_t, from_bfloat16(A)) LOOP(narrow_bfloat16, uint16_t, float, to_bfloat16(A))

/* Sums of scale factors are too rare to be worth clones. */
static void widen_e8m0(void *out, const void *a, const void *b, size_t bytes) { EACH(float, uint8_t, from_e8m0(A)); }
static void narrow_e8m0(void *out, const void *a, const void *b, size_t bytes) { EACH(uint8_t, float, to_e8m0(A)); }

CLONED static void widen_float8(void *out, const void *a, const void *b, size_t bytes) {
    struct float8 format = *(const struct float8 *)b;
    EACH(float, uint8_t, from_float8(format, A));
}

CLONED static void narrow_float8(void *out, const void *a, const void *b, size_t bytes) {
    struct float8 format = *(const struct float8 *)b;
    EACH(uint8_t, float, to_float8(format, A));
}

/* The average of integers. Its sum is wide enough for any team, and the division truncates. */
typedef void average(void *out, const uintptr_t *inputs, size_t input_count, size_t bytes);
#define AVERAGE(name, T, Wide)                                                                    \
    static void average_##name(void *out, const uintptr_t *inputs, size_t input_count, size_t bytes) { \
        typedef T Loose __attribute__((aligned(1)));                                              \
        for (size_t i = 0; i < bytes / sizeof(T); i++) {                                          \
            Wide sum = 0;                                                                         \
            for (size_t k = 0; k < input_count; k++) sum += ((const Loose *)inputs[k])[i];        \
            ((Loose *)out)[i] = sum / (Wide)input_count;                                          \
        }                                                                                         \
    }
#define AVERAGES(bits, Wide) AVERAGE(int##bits, int##bits##_t, Wide) AVERAGE(uint##bits, uint##bits##_t, Wide)
AVERAGES(8, int64_t) AVERAGES(16, int64_t) AVERAGES(32, int64_t) AVERAGES(64, __int128)

#define MIN_AND_MAX(name) [GS_MIN] = min_##name, [GS_MAX] = max_##name
#define BITWISE [GS_BIT_AND] = and_bytes, [GS_BIT_OR] = or_bytes, [GS_BIT_XOR] = xor_bytes
#define INTEGER(sign, bits) \
    {.combine = {[GS_SUM] = sum_##bits, [GS_PRODUCT] = product_##bits, MIN_AND_MAX(sign##bits), BITWISE}, .average = average_##sign##bits}
#define REAL(name) .combine = {[GS_SUM] = sum_##name, [GS_PRODUCT] = product_##name, MIN_AND_MAX(name)}, .divide = divide_##name
#define COMPLEX(name, part) .combine = {[GS_SUM] = sum_##part, [GS_PRODUCT] = product_##name}, .divide = divide_##part
#define NARROW(name, bytes) .widen = widen_##name, .narrow = narrow_##name, .widening = sizeof(float) / bytes
#define FLOAT8(...) {REAL(float), NARROW(float8, 1), .format = {__VA_ARGS__}}
static const struct kernels {
    loop *combine[GS_BIT_XOR + 1];
    loop *divide;     /* ends the average of floats */
    average *average; /* of integers */
    pair_loop *pair;
    loop *widen, *narrow;
    size_t widening; /* by how many times */
    struct float8 format;
} kernels[] = {
    [GS_INT8] = INTEGER(int, 8), [GS_UINT8] = INTEGER(uint, 8), [GS_INT16] = INTEGER(int, 16), [GS_UINT16] = INTEGER(uint, 16),
    [GS_INT32] = INTEGER(int, 32), [GS_UINT32] = INTEGER(uint, 32), [GS_INT64] = INTEGER(int, 64), [GS_UINT64] = INTEGER(uint, 64),
    [GS_BOOL] = {.combine = {[GS_SUM] = or_bool, [GS_MAX] = or_bool, [GS_BIT_OR] = or_bool, [GS_BIT_XOR] = xor_bool,
                             [GS_PRODUCT] = and_bool, [GS_MIN] = and_bool, [GS_BIT_AND] = and_bool}},
    [GS_FLOAT32] = {REAL(float), .pair = pair_float},
    [GS_FLOAT64] = {REAL(double)},
    [GS_LONG_DOUBLE] = {REAL(long_double)},
    [GS_COMPLEX32] = {COMPLEX(complex64, float), NARROW(float16, 2), .pair = pair_float16},
    [GS_COMPLEX64] = {COMPLEX(complex64, float), .pair = pair_float},
    [GS_COMPLEX128] = {COMPLEX(complex128, double)},
    [GS_FLOAT16] = {REAL(float), NARROW(float16, 2), .pair = pair_float16},
    [GS_BFLOAT16] = {REAL(float), NARROW(bfloat16, 2), .pair = pair_bfloat16},
    [GS_FLOAT8E4M3FN] = FLOAT8(.mantissa_bits = 3, .bias = 7, .largest = 0x7e, .overflow = 0x7e, .infinity = NO_INFINITY, .nan = 0x7f),
    [GS_FLOAT8E5M2] = FLOAT8(.mantissa_bits = 2, .bias = 15, .largest = 0x7b, .overflow = 0x7c, .infinity = 0x7c, .nan = 0x7f),
    [GS_FLOAT8E4M3FNUZ] = FLOAT8(.mantissa_bits = 3, .bias = 8, .largest = 0x7f, .overflow = 0x80, .infinity = NO_INFINITY, .nan = 0x80),
    [GS_FLOAT8E5M2FNUZ] = FLOAT8(.mantissa_bits = 2, .bias = 16, .largest = 0x7f, .overflow = 0x80, .infinity = NO_INFINITY, .nan = 0x80),
    [GS_FLOAT8E8M0FNU] = {REAL(float), NARROW(e8m0, 1)},
};

static void fold_blocks(const struct kernels *k, loop *combine, bool divides, char *result, const uintptr_t *inputs, size_t input_count,
                        size_t bytes) {
    _Alignas(64) char sum[BLOCK_BYTES];
    for (size_t done = 0; done < bytes; done += BLOCK_BYTES) {
        size_t n = MIN(bytes - done, BLOCK_BYTES);
        const void *so_far = (const char *)inputs[0] + done;
        for (size_t i = 1; i < input_count; i++, so_far = sum)
            combine(divides || i + 1 < input_count ? sum : result + done, so_far, (const char *)inputs[i] + done, n);
        if (divides) k->divide(result + done, sum, &input_count, n);
    }
}

static void fold_widened(const struct kernels *k, loop *combine, bool divides, char *result, const uintptr_t *inputs, size_t input_count,
                         size_t bytes) {
    _Alignas(64) float sum[BLOCK_BYTES / 2 / sizeof(float)], next[BLOCK_BYTES / 2 / sizeof(float)];
    size_t step = sizeof sum / k->widening;
    for (size_t done = 0; done < bytes; done += step) {
        size_t n = MIN(bytes - done, step), wide = n * k->widening;
        k->widen(sum, (const char *)inputs[0] + done, &k->format, n);
        for (size_t i = 1; i < input_count; i++) {
            k->widen(next, (const char *)inputs[i] + done, &k->format, n);
            combine(sum, sum, next, wide);
        }
        if (divides) k->divide(sum, sum, &input_count, wide);
        k->narrow(result + done, sum, &k->format, wide);
    }
}

void gs_fold(int element, int reduction, uintptr_t result, const uintptr_t *inputs, size_t input_count, size_t bytes) {
    const struct kernels *k = &kernels[element];
    bool divides = reduction == GS_AVERAGE;
    loop *combine = k->combine[divides ? GS_SUM : reduction];
    void *out = (void *)result;
    if (input_count == 1) memmove(out, (const void *)inputs[0], bytes);
    else if (input_count == 2 && k->pair && (divides || reduction == GS_SUM))
        k->pair(out, (const void *)inputs[0], (const void *)inputs[1], bytes, divides ? 0.5f : 1.0f);
    else if (divides && k->average) k->average(out, inputs, input_count, bytes);
    else if (k->widen) fold_widened(k, combine, divides, out, inputs, input_count, bytes);
    else fold_blocks(k, combine, divides, out, inputs, input_count, bytes);
}
