/* Trials of collectives. COLLECTIVE calls a routine with nothing, with little and with much to move, in place too where
 * that is allowed, on groups chosen at random. It compares the destination and the bytes around it with a model. */
#ifndef SUITE_COLLECTIVE_H
#define SUITE_COLLECTIVE_H

#include "arithmetic.h"

#ifdef __cplusplus
extern "C" {
#endif

enum collective_form {
    BROADCAST, COLLECT, FCOLLECT, ALLTOALL, ALLTOALLS, ALLTOALLV, REDUCE, INCLUSIVE_SCAN, EXCLUSIVE_SCAN, REDUCE_SCATTER,
    PATTERN = 15,
    ACTIVE_SET = 1 << 4,
    MANY_SIZES = 1 << 5, /* which also makes one PE arrive late */
};

/* The arguments of the present call, and where a team routine leaves its result. */
extern struct collective {
    shmem_team_t team;
    void *dest, *source, *work;
    size_t count, dest_counts[MAX_PES], dest_offsets[MAX_PES], source_counts[MAX_PES], source_offsets[MAX_PES];
    ptrdiff_t dest_stride, source_stride;
    int root, start, log_stride, size, status;
    long *sync;
} call;

void collective_start(int form, enum reduction reduction, struct type type, const char *text);
bool collective_next(void);

#define COLLECTIVE(form, reduction, type, statement) \
    for (collective_start(form, reduction, type, #statement); collective_next();) statement;

#ifdef __cplusplus
}
#endif

#endif
