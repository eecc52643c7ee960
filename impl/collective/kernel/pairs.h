/* The sums and averages of two inputs that training does most, each in one pass and with the results of the general way. */
#pragma once
#include "loop.h"
#include "narrow.h"

/* Stores (a + b) * scale. */
typedef void pair_loop(void *out, const void *a, const void *b, size_t bytes, float scale);

CLONED static void pair_float(void *out, const void *a, const void *b, size_t bytes, float scale) { EACH(float, float, (A + B) * scale); }

/* Leaves the result in the upper half. A NaN needs no care, since its lower half is 0 as the operands' are. */
static inline uint32_t add_upper_bfloat16(uint32_t a, uint32_t b, float scale) {
    uint32_t bits = to_bits((from_bits(a) + from_bits(b)) * scale);
    return bits + 0x7fff + (bits >> 16 & 1);
}

/* Two elements to a word, so that vectors need no unpacking. */
static inline uint32_t add_two_bfloat16(uint32_t a, uint32_t b, float scale) {
    const uint32_t upper = 0xffff0000;
    return (add_upper_bfloat16(a & upper, b & upper, scale) & upper) | add_upper_bfloat16(a << 16, b << 16, scale) >> 16;
}

CLONED static void pair_bfloat16(void *out, const void *a, const void *b, size_t bytes, float scale) {
    EACH(uint32_t, uint32_t, add_two_bfloat16(A, B, scale));
    if (bytes % 4) {
        typedef uint16_t Loose __attribute__((aligned(1)));
        size_t last = bytes / 2 - 1;
        ((Loose *)out)[last] = add_two_bfloat16(((const Loose *)a)[last], ((const Loose *)b)[last], scale);
    }
}
