/* The loops of float16. Compilers do not vectorise its conversions with the CPU's instructions for them on x86-64. */
#pragma once
#include "loop.h"
#include "narrow.h"

#ifdef __x86_64__
#include <immintrin.h>

#define F16C __attribute__((target("avx,f16c")))
#define WITH_F16C(call) (__builtin_cpu_supports("avx") && __builtin_cpu_supports("f16c") ? call : 0)
enum { LANES = 8 };

F16C static inline __m256 load_float16(const void *from, size_t i) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)((const char *)from + 2 * i)));
}

F16C static inline void store_float16(void *to, size_t i, __m256 values) {
    _mm_storeu_si128((void *)((char *)to + 2 * i), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

/* Each of these three does the whole vectors, and returns how many elements that is. */

F16C static size_t widen_vectors(float *out, const void *a, size_t count) {
    for (size_t i = 0; i + LANES <= count; i += LANES) _mm256_storeu_ps(out + i, load_float16(a, i));
    return count - count % LANES;
}

F16C static size_t narrow_vectors(void *out, const float *a, size_t count) {
    for (size_t i = 0; i + LANES <= count; i += LANES) store_float16(out, i, _mm256_loadu_ps(a + i));
    return count - count % LANES;
}

F16C static size_t add_vectors(void *out, const void *a, const void *b, size_t count, float scale) {
#pragma GCC unroll 4
    for (size_t i = 0; i + LANES <= count; i += LANES) store_float16(out, i, (load_float16(a, i) + load_float16(b, i)) * scale);
    return count - count % LANES;
}
#else
#define WITH_F16C(call) 0
#endif

typedef uint16_t loose_half __attribute__((aligned(1)));

static void widen_float16(void *out, const void *a, const void *b, size_t bytes) {
    size_t count = bytes / 2, done = WITH_F16C(widen_vectors(out, a, count));
#pragma GCC ivdep
    for (size_t i = done; i < count; i++) ((float *)out)[i] = from_float16(((const loose_half *)a)[i]);
}

static void narrow_float16(void *out, const void *a, const void *b, size_t bytes) {
    size_t count = bytes / 4, done = WITH_F16C(narrow_vectors(out, a, count));
#pragma GCC ivdep
    for (size_t i = done; i < count; i++) ((loose_half *)out)[i] = to_float16(((const float *)a)[i]);
}

static void pair_float16(void *out, const void *a, const void *b, size_t bytes, float scale) {
    size_t count = bytes / 2, done = WITH_F16C(add_vectors(out, a, b, count, scale));
#pragma GCC ivdep
    for (size_t i = done; i < count; i++) {
        float sum = from_float16(((const loose_half *)a)[i]) + from_float16(((const loose_half *)b)[i]);
        ((loose_half *)out)[i] = to_float16(sum * scale);
    }
}
