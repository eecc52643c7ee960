#include "arithmetic.h"

#include <float.h>
#include <math.h>

/* Integers, which are little-endian and are widened by their own signedness. */

static uint64_t widen(struct type type, uint64_t bits) {
    unsigned spare = 64 - 8 * (unsigned)type.width;
    return type.category == SIGNED ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare;
}

static uint64_t read_integer(struct type type, const char *at) {
    uint64_t bits = 0;
    for (size_t i = 0; i < type.width; i++) bits |= (uint64_t)(unsigned char)at[i] << 8 * i;
    return widen(type, bits);
}

static void write_integer(struct type type, char *at, uint64_t bits) {
    for (size_t i = 0; i < type.width; i++) at[i] = (char)(bits >> 8 * i);
}

static uint64_t integer_operand(struct type type, enum reduction reduction, int rank, int size, size_t index, uint64_t random) {
    int64_t value = (int64_t)widen(type, random);
    switch (reduction) {
    case BIT_AND: return random | mix(random, 1) | mix(random, 2);
    case BIT_OR: return random & mix(random, 1) & mix(random, 2);
    case MAXIMUM:
    case MINIMUM: return index > 0 ? random : rank % 2 ? 200 : 100;
    case SUM: return type.category == SIGNED ? (uint64_t)(value / size) : random;
    case PRODUCT:
        if (type.category == UNSIGNED) return random | 1;
        size_t turn = (index + (size_t)rank) % (size_t)size;
        return (uint64_t)(turn == 0 ? value / 4 : (turn == 1 ? 3 : 1) * (value < 0 ? -1 : 1));
    default: return random;
    }
}

static uint64_t combine_integers(struct type type, enum reduction reduction, uint64_t a, uint64_t b) {
    bool less = type.category == SIGNED ? (int64_t)a < (int64_t)b : a < b;
    switch (reduction) {
    case BIT_AND: return a & b;
    case BIT_OR: return a | b;
    case BIT_XOR: return a ^ b;
    case MAXIMUM: return less ? b : a;
    case MINIMUM: return less ? a : b;
    case SUM: return a + b;
    default: return a * b;
    }
}

/* Real and complex numbers, which are one or two parts of float, double or long double. */

struct number {
    long double re, im;
};

static size_t part_width(struct type type) { return type.category == COMPLEX ? type.width / 2 : type.width; }

static long double read_part(size_t width, const char *at) {
    return width == sizeof(float) ? *(const float *)at : width == sizeof(double) ? *(const double *)at : *(const long double *)at;
}

static void write_part(size_t width, char *at, long double value) {
    if (value == 0) value = 0;
    if (width == sizeof(float)) *(float *)at = (float)value;
    else if (width == sizeof(double)) *(double *)at = (double)value;
    else *(long double *)at = value;
    if (width > sizeof(double) && LDBL_MANT_DIG == 64) memset(at + 10, 0, width - 10);
}

static struct number read_number(struct type type, const char *at) {
    size_t width = part_width(type);
    return (struct number){read_part(width, at), type.category == COMPLEX ? read_part(width, at + width) : 0};
}

static void write_number(struct type type, char *at, struct number value) {
    size_t width = part_width(type);
    write_part(width, at, value.re);
    if (type.category == COMPLEX) write_part(width, at + width, value.im);
}

/* A number with more digits than the next narrower type holds, and room for sums over size PEs. */
static long double wide_part(struct type type, int size, uint64_t random) {
    int digits = part_width(type) == sizeof(float) ? FLT_MANT_DIG : part_width(type) == sizeof(double) ? DBL_MANT_DIG : 63;
    return (long double)(((int64_t)random >> (65 - digits)) / size) / 8;
}

static struct number number_operand(struct type type, enum reduction reduction, int rank, int size, size_t index, uint64_t random) {
    static const struct number factors[] = {{1, 0}, {-1, 0}, {2, 0}, {-0.5, 0}, {0, 1}, {0, -1}, {1, 1}, {0.5, -0.5}};
    if (reduction == PRODUCT && (index + (size_t)rank) % (size_t)size != 0) return factors[random % (type.category == COMPLEX ? 8 : 4)];
    return (struct number){wide_part(type, size, random), wide_part(type, size, mix(random, 1))};
}

static struct number combine_numbers(enum reduction reduction, struct number a, struct number b) {
    switch (reduction) {
    case MAXIMUM: return a.re < b.re ? b : a;
    case MINIMUM: return a.re < b.re ? a : b;
    case SUM: return (struct number){a.re + b.re, a.im + b.im};
    default: return (struct number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }
}

/* Half precision, worked out from the formats' definitions with no bit tricks. */

static int fraction_bits(struct type type) { return type.category == FLOAT16 ? 10 : 7; }
static int exponent_bias(struct type type) { return type.category == FLOAT16 ? 15 : 127; }

static float decode_half(struct type type, uint16_t bits) {
    int fraction = fraction_bits(type), exponent = (bits & 0x7fff) >> fraction, digits = bits & ((1 << fraction) - 1);
    float magnitude = ldexpf((float)(exponent ? digits + (1 << fraction) : digits), (exponent ? exponent : 1) - exponent_bias(type) - fraction);
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_half(struct type type, float value) {
    int fraction = fraction_bits(type), bias = exponent_bias(type), infinity = (2 * bias + 1) << fraction;
    int exponent = value == 0 || ilogbf(value) < 1 - bias ? 1 - bias : ilogbf(value);
    int bits = ((exponent + bias - 1) << fraction) + (int)rintf(ldexpf(fabsf(value), fraction - exponent));
    return (uint16_t)((bits < infinity ? bits : infinity) | (signbit(value) ? 0x8000 : 0));
}

/* Exponents lie close together, so that sums round and tie. For float16 they reach subnormals and overflow. */
static uint16_t half_operand(struct type type, size_t index, uint64_t random) {
    int fraction = fraction_bits(type), lowest = (type.category == FLOAT16 ? 0 : 113) + (int)(index % 28);
    unsigned magnitude = (unsigned)(lowest + (int)(random >> 32 & 3)) << fraction | (random & ((1u << fraction) - 1));
    return (uint16_t)((magnitude ? magnitude : 1) | (random >> 63) << 15);
}

static uint16_t combine_halves(struct type type, enum reduction reduction, const uint16_t *first, int blocks, size_t count) {
    float total = decode_half(type, *first);
    for (int block = 1; block < blocks; block++) {
        float value = decode_half(type, first[(size_t)block * count]);
        total = reduction == SUM ? total + value : reduction == MAXIMUM ? fmaxf(total, value) : fminf(total, value);
    }
    return encode_half(type, total);
}

static bool is_integer(struct type type) { return type.category == SIGNED || type.category == UNSIGNED; }
static bool is_number(struct type type) { return type.category == REAL || type.category == COMPLEX; }

void make_operands(struct type type, enum reduction reduction, int rank, int size, uint64_t seed, void *to, size_t count) {
    for (size_t i = 0; i < count; i++) {
        char *at = (char *)to + i * type.width;
        uint64_t random = mix(seed, i);
        if (is_integer(type)) write_integer(type, at, integer_operand(type, reduction, rank, size, i, random));
        else if (is_number(type)) write_number(type, at, number_operand(type, reduction, rank, size, i, random));
        else *(uint16_t *)at = half_operand(type, i, random);
    }
}

void combine(struct type type, enum reduction reduction, void *result, const void *operands, int blocks, size_t count) {
    size_t block_bytes = count * type.width;
    memset(result, 0, block_bytes);
    for (size_t i = 0; i < count && blocks > 0; i++) {
        const char *first = (const char *)operands + i * type.width;
        char *at = (char *)result + i * type.width;
        if (is_integer(type)) {
            uint64_t total = read_integer(type, first);
            for (int block = 1; block < blocks; block++)
                total = combine_integers(type, reduction, total, read_integer(type, first + (size_t)block * block_bytes));
            write_integer(type, at, total);
        } else if (is_number(type)) {
            struct number total = read_number(type, first);
            for (int block = 1; block < blocks; block++) total = combine_numbers(reduction, total, read_number(type, first + (size_t)block * block_bytes));
            write_number(type, at, total);
        } else {
            *(uint16_t *)at = combine_halves(type, reduction, (const uint16_t *)first, blocks, count);
        }
    }
}

void normalise(struct type type, void *elements, size_t count) {
    for (size_t i = 0; i < count && is_number(type); i++) {
        char *at = (char *)elements + i * type.width;
        write_number(type, at, read_number(type, at));
    }
}
