/* Trials of puts and gets. TRANSFER makes one call for each of several shapes. Before each, every PE's buffers get fresh
 * data; after it, the destination and the bytes around and between its rows are compared with a model. */
#ifndef SUITE_TRANSFER_H
#define SUITE_TRANSFER_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

enum transfer_form {
    PUT = 0,
    GET = 1 << 0,
    NONBLOCKING = 1 << 1,
    SIGNALLING = 1 << 2,
    SCALAR = 1 << 3,
    STRIDED = 1 << 4,
    BLOCKS = 1 << 5,
    IN_CONTEXT = 1 << 6,
    MANY_SIZES = 1 << 7,
};

/* The arguments of the present call. */
extern struct transfer {
    shmem_ctx_t ctx;
    void *dest, *source;
    size_t count, rows;
    ptrdiff_t dest_stride, source_stride;
    uint64_t *signal_word, signal;
    int signal_op, pe;
} transfer;

void transfer_start(int form, struct type type, const char *call);
bool transfer_next(void);

#define TRANSFER(form, type, call) \
    for (transfer_start(form, type, #call); transfer_next();) call;

#ifdef __cplusplus
}
#endif

#endif
