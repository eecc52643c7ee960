/* Trials of waits and tests. WATCH calls a routine on values at rest, with every comparison and several masks, and
 * compares its answer with a model. A wait is then made to block until another PE releases it. */
#ifndef SUITE_WATCH_H
#define SUITE_WATCH_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

enum watch_form {
    ONE, ALL, ANY, SOME,
    QUORUM = 3,
    BLOCKING = 1 << 2,
    VECTOR = 1 << 3,
    UNTIL_CHANGED = 1 << 4,
};

/* The arguments of the present call, and where it leaves its result. */
extern struct watch {
    void *variables, *values;
    size_t count, *indices, result;
    const int *status;
    int comparison;
} watch;

void watch_start(int form, struct type type, const char *call);
bool watch_next(void);

#define WATCH(form, type, call) \
    for (watch_start(form, type, #call); watch_next();) call;

#ifdef __cplusplus
}
#endif

#endif
