/* The specification's tables of types, written out apart from the generator so that each checks the other.
 * A list calls X(name in routines, C type, category). */
#ifndef SUITE_TYPES_H
#define SUITE_TYPES_H

#include <limits.h>

#include "suite.h"

enum category { SIGNED, UNSIGNED, REAL, COMPLEX, FLOAT16, BFLOAT16 };

struct type {
    size_t width;
    enum category category;
};

static inline struct type type_of(size_t width, enum category category) {
    struct type type = {width, category};
    return type;
}

#define PLAIN_CHAR (CHAR_MIN < 0 ? SIGNED : UNSIGNED)

#define BITWISE_ATOMIC_TYPES(X) \
    X(uint, unsigned int, UNSIGNED) X(ulong, unsigned long, UNSIGNED) X(ulonglong, unsigned long long, UNSIGNED) \
    X(int32, int32_t, SIGNED) X(int64, int64_t, SIGNED) X(uint32, uint32_t, UNSIGNED) X(uint64, uint64_t, UNSIGNED)
#define INT_TYPES(X) X(int, int, SIGNED) X(long, long, SIGNED) X(longlong, long long, SIGNED)
#define STANDARD_ATOMIC_TYPES(X) INT_TYPES(X) BITWISE_ATOMIC_TYPES(X) X(size, size_t, UNSIGNED) X(ptrdiff, ptrdiff_t, SIGNED)
#define EXTENDED_ATOMIC_TYPES(X) STANDARD_ATOMIC_TYPES(X) X(float, float, REAL) X(double, double, REAL)

#define WAIT_TYPES(X) STANDARD_ATOMIC_TYPES(X) X(short, short, SIGNED) X(ushort, unsigned short, UNSIGNED)
#define SHORT_TO_LONGLONG_TYPES(X) X(short, short, SIGNED) INT_TYPES(X)

#define NARROW_TYPES(X) \
    X(uchar, unsigned char, UNSIGNED) X(int8, int8_t, SIGNED) X(int16, int16_t, SIGNED) X(uint8, uint8_t, UNSIGNED) X(uint16, uint16_t, UNSIGNED)
#define REAL_TYPES(X) X(float, float, REAL) X(double, double, REAL) X(longdouble, long double, REAL)
#define RMA_TYPES(X) WAIT_TYPES(X) NARROW_TYPES(X) REAL_TYPES(X) X(char, char, PLAIN_CHAR) X(schar, signed char, SIGNED)

/* The specification has no bitwise team reductions named short, int, long and longlong; this library adds them. */
#define BITWISE_REDUCE_TYPES(X) \
    BITWISE_ATOMIC_TYPES(X) NARROW_TYPES(X) SHORT_TO_LONGLONG_TYPES(X) X(ushort, unsigned short, UNSIGNED) X(size, size_t, UNSIGNED)
#define COMPLEX_TYPES(X) X(complexf, float _Complex, COMPLEX) X(complexd, double _Complex, COMPLEX)
#define HALF_TYPES(X) X(float16, shmemx_float16_t, FLOAT16) X(bfloat16, shmemx_bfloat16_t, BFLOAT16)

/* A typed program is compiled three times: with the typed names, with the C11 generics and with the C++ overloads. */
#ifdef SUITE_GENERIC
#define TYPED(T, routine) shmem_##routine
#define TYPED_CTX(T, routine) shmem_##routine
#define TYPED_EXTENSION(T, routine) shmemx_##routine
#else
#define TYPED(T, routine) shmem_##T##_##routine
#define TYPED_CTX(T, routine) shmem_ctx_##T##_##routine
#define TYPED_EXTENSION(T, routine) shmemx_##T##_##routine
#endif

#endif
