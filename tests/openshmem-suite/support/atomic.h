/* Trials of atomic operations. ATOMIC makes one call for each of several awkward pairs of old value and operand, then
 * compares the fetched values, the targets and the neighbours of both with a model. */
#ifndef SUITE_ATOMIC_H
#define SUITE_ATOMIC_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

enum atomic_form {
    FETCH, SET, COMPARE_SWAP, INCREMENT, ADD, AND, OR, XOR,
    OPERATION = 7,
    FETCHING = 1 << 3,
    NONBLOCKING = 1 << 4,
    IN_CONTEXT = 1 << 5,
};

/* The arguments of the present call. */
extern struct atomic_call {
    shmem_ctx_t ctx;
    void *target, *operand, *condition, *fetched;
    int pe;
} amo;

void atomic_start(int form, size_t width, const char *call);
bool atomic_next(void);

#define ATOMIC(form, width, call) \
    for (atomic_start(form, width, #call); atomic_next();) call;

#ifdef __cplusplus
}
#endif

#endif
