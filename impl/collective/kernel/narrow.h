/* Conversions between float and the narrow floats. They round to the nearest, and ties to even. */
#pragma once
#include <stdint.h>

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

/* An 8-bit float with a sign. The four codes are without that bit, except where it is all of a NaN. */
struct float8 {
    uint32_t mantissa_bits, bias;
    uint32_t largest;  /* finite number */
    uint32_t overflow; /* what a larger one becomes: largest, an infinity or a NaN */
    uint32_t infinity; /* or NO_INFINITY */
    uint32_t nan;      /* NEGATIVE_ZERO in a format that has only one zero */
};
enum { NO_INFINITY = 0x100, NEGATIVE_ZERO = 0x80 };

static inline float from_float8(struct float8 format, uint32_t code) {
    uint32_t size = code & 0x7f;
    float unit = from_bits((128 - format.bias - format.mantissa_bits) << 23);
    uint32_t normal = (size << (23 - format.mantissa_bits)) + ((127 - format.bias) << 23);
    uint32_t bits = choose(size >> format.mantissa_bits == 0, to_bits((float)(int32_t)size * unit), normal);
    bits = choose((size > format.largest) | (code == format.nan), 0x7fc00000, bits);
    bits = choose(size == format.infinity, 0x7f800000, bits);
    return from_bits(bits | (code & 0x80) << 24);
}

static inline uint8_t to_float8(struct float8 format, float value) {
    uint32_t bits = to_bits(value), size = bits & 0x7fffffff, dropped = 23 - format.mantissa_bits;
    uint32_t anchor = (128 - format.bias + dropped) << 23; /* its last place is that of a subnormal */
    uint32_t tiny = to_bits(from_bits(size) + from_bits(anchor)) - anchor;
    uint32_t normal = (size - ((127 - format.bias) << 23) + (1u << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
    uint32_t code = choose(size < (128 - format.bias) << 23, tiny, normal);
    code = choose(code > format.largest, format.overflow, code);
    code = choose(size > 0x7f800000, format.nan, code);
    return code | choose((code == 0) & (format.nan == NEGATIVE_ZERO), 0, bits >> 24 & 0x80);
}

/* e8m0 is the powers of two from 2^-127, and a NaN. It has no sign and no zero. */
static inline float from_e8m0(uint32_t code) { return from_bits(code << 23 | choose((code == 0) | (code == 0xff), 0x400000, 0)); }

static inline uint8_t to_e8m0(float value) {
    uint32_t size = to_bits(value) & 0x7fffffff;
    uint32_t code = (size + 0x3fffff + (size >= 1u << 23)) >> 23; /* a tie goes by the implied bit */
    return choose(code > 0xff, 0xff, code);
}
