/* One template for every reduction. A block of accumulators stays in the first-level cache while all inputs pass. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "enums.h"

/* The loader picks a clone for the CPU. NEON needs none: every aarch64 CPU has it. */
#ifdef __x86_64__
#define CLONED __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
#else
#define CLONED
#endif

enum { BLOCK_BYTES = 4096 }; /* on the caller's stack, of which a thread may have only 16 KiB */

static inline float from_bits(uint32_t bits) { return (union { uint32_t bits; float value; }){.bits = bits}.value; }
static inline uint32_t to_bits(float value) { return (union { uint32_t bits; float value; }){.value = value}.bits; }

/* Masks in place of branches, so that the conversions vectorise. */
static inline uint32_t choose(int condition, uint32_t yes, uint32_t no) { return (yes & -(uint32_t)condition) | (no & ((uint32_t)condition - 1)); }

static inline float from_bfloat16(uint16_t half) { return from_bits((uint32_t)half << 16); }

static inline uint16_t to_bfloat16(float value) {
    uint32_t bits = to_bits(value);
    return choose((bits & 0x7fffffff) > 0x7f800000, bits | 0x400000, bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline float from_float16(uint16_t half) {
    int32_t size = half & 0x7fff;
    uint32_t normal = ((uint32_t)size << 13) + choose(size >= 0x7c00, 224u << 23, 112u << 23);
    return from_bits(choose(size < 0x400, to_bits((float)size * 0x1p-24f), normal) | (uint32_t)(half & 0x8000) << 16);
}

static inline uint16_t to_float16(float value) {
    uint32_t bits = to_bits(value), size = bits & 0x7fffffff;
    uint32_t tiny = to_bits(from_bits(size) + 0.5f) - to_bits(0.5f); /* the last place of 0.5f is that of a subnormal */
    uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t huge = choose(size > 0x7f800000, 0x7e00, 0x7c00);
    return choose(size >= 143u << 23, huge, choose(size < 113u << 23, tiny, normal)) | (bits >> 16 & 0x8000);
}

#define SUM(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#define UNSIGNED_TIMES(a, b) (1u * (a) * (b)) /* narrow integers would overflow as int */
#define MIN(a, b) ((b) < (a) ? (b) : (a))
#define MAX(a, b) ((b) > (a) ? (b) : (a))
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))

/* A loop's output may be one of its inputs, and no buffer needs alignment. */
#define LOOP(name, Out, In, value)                                              \
    CLONED static void name(void *out, const void *a, const void *b, size_t bytes) { \
        typedef Out LooseOut __attribute__((aligned(1)));                       \
        typedef In LooseIn __attribute__((aligned(1)));                         \
        _Pragma("GCC ivdep") for (size_t i = 0; i < bytes / sizeof(In); i++) ((LooseOut *)out)[i] = value; \
    }
#define A ((const LooseIn *)a)[i]
#define B ((const LooseIn *)b)[i]
typedef void loop(void *out, const void *a, const void *b, size_t bytes);

/* Sums and products of integers have the same bits with either sign, and bitwise operations with any width. */
#define RING(name, T, TIMES) LOOP(sum_##name, T, T, SUM(A, B)) LOOP(product_##name, T, T, TIMES(A, B))
#define ORDER(name, T) LOOP(min_##name, T, T, MIN(A, B)) LOOP(max_##name, T, T, MAX(A, B))
#define INTEGERS(bits) RING(bits, uint##bits##_t, UNSIGNED_TIMES) ORDER(int##bits, int##bits##_t) ORDER(uint##bits, uint##bits##_t)
#define REALS(name, T) RING(name, T, TIMES) ORDER(name, T)
INTEGERS(8) INTEGERS(16) INTEGERS(32) INTEGERS(64)
REALS(float, float) REALS(double, double) REALS(long_double, long double)
RING(complex64, float _Complex, TIMES) RING(complex128, double _Complex, TIMES)
LOOP(and_bytes, uint8_t, uint8_t, AND(A, B)) LOOP(or_bytes, uint8_t, uint8_t, OR(A, B)) LOOP(xor_bytes, uint8_t, uint8_t, XOR(A, B))
LOOP(widen_float16, float, uint16_t, from_float16(A)) LOOP(narrow_float16, uint16_t, float, to_float16(A))
LOOP(widen_bfloat16, float, uint16_t, from_bfloat16(A)) LOOP(narrow_bfloat16, uint16_t, float, to_bfloat16(A))

#define SUM_AND_PRODUCT(name) [GS_SUM] = sum_##name, [GS_PRODUCT] = product_##name
#define MIN_AND_MAX(name) [GS_MIN] = min_##name, [GS_MAX] = max_##name
#define BITWISE [GS_BIT_AND] = and_bytes, [GS_BIT_OR] = or_bytes, [GS_BIT_XOR] = xor_bytes
#define INTEGER(sign, bits) {.combine = {SUM_AND_PRODUCT(bits), MIN_AND_MAX(sign##bits), BITWISE}}
#define REAL(name) .combine = {SUM_AND_PRODUCT(name), MIN_AND_MAX(name)}
static const struct kernels {
    loop *combine[GS_BIT_XOR + 1], *widen, *narrow;
} kernels[] = {
    [GS_INT8] = INTEGER(int, 8), [GS_UINT8] = INTEGER(uint, 8), [GS_INT16] = INTEGER(int, 16), [GS_UINT16] = INTEGER(uint, 16),
    [GS_INT32] = INTEGER(int, 32), [GS_UINT32] = INTEGER(uint, 32), [GS_INT64] = INTEGER(int, 64), [GS_UINT64] = INTEGER(uint, 64),
    [GS_FLOAT32] = {REAL(float)}, [GS_FLOAT64] = {REAL(double)}, [GS_LONG_DOUBLE] = {REAL(long_double)},
    [GS_COMPLEX64] = {.combine = {SUM_AND_PRODUCT(complex64)}}, [GS_COMPLEX128] = {.combine = {SUM_AND_PRODUCT(complex128)}},
    [GS_FLOAT16] = {REAL(float), .widen = widen_float16, .narrow = narrow_float16},
    [GS_BFLOAT16] = {REAL(float), .widen = widen_bfloat16, .narrow = narrow_bfloat16},
};

void gs_fold(int element, int reduction, uintptr_t result, const uintptr_t *inputs, size_t input_count, size_t bytes) {
    const struct kernels *k = &kernels[element];
    loop *combine = k->combine[reduction];
    if (input_count == 1) {
        memmove((void *)result, (const void *)inputs[0], bytes);
        return;
    }
    _Alignas(64) char sum[BLOCK_BYTES];
    char *wide = sum + BLOCK_BYTES / 2;
    size_t step = k->widen ? BLOCK_BYTES / 4 : BLOCK_BYTES;
    for (size_t done = 0; done < bytes; done += step) {
        size_t n = bytes - done < step ? bytes - done : step;
        const void *so_far = (const char *)inputs[0] + done;
        void *out = (char *)result + done;
        if (k->widen) k->widen(sum, so_far, NULL, n);
        for (size_t i = 1; i < input_count; i++, so_far = sum) {
            const void *next = (const char *)inputs[i] + done;
            if (k->widen) k->widen(wide, next, NULL, n), combine(sum, sum, wide, 2 * n);
            else combine(i + 1 < input_count ? sum : out, so_far, next, n);
        }
        if (k->narrow) k->narrow(out, sum, NULL, 2 * n);
    }
}
