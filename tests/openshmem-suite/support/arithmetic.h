/* A naive model of what reductions compute. */
#ifndef SUITE_ARITHMETIC_H
#define SUITE_ARITHMETIC_H

#include "types.h"

enum reduction { NO_REDUCTION, BIT_AND, BIT_OR, BIT_XOR, MAXIMUM, MINIMUM, SUM, PRODUCT };

/* Writes one of size PEs' operands. They use the type's whole range, yet no signed result overflows and no floating-point
 * result is rounded in any order of evaluation, except in the half-precision types, whose order is fixed. */
void make_operands(struct type type, enum reduction reduction, int rank, int size, uint64_t seed, void *to, size_t count);

/* Combines blocks arrays of count elements, which lie one after the other. No arrays give zeros. */
void combine(struct type type, enum reduction reduction, void *result, const void *operands, int blocks, size_t count);

/* Makes equal numbers equal in their bytes, by clearing padding and the sign of zero. */
void normalise(struct type type, void *elements, size_t count);

#endif
