/* The way into Go. Every call of a go_ function stands between gs_enter and gs_leave. */
#pragma once
#include "calls.h"

#pragma GCC visibility push(hidden)

#define GS_SITE(name) ((struct gs_site){name, (uintptr_t)__builtin_return_address(0)})

/* What the routines about errors need without Go: before its runtime has started, and in signal handlers. */
extern struct gs_errors {
    int32_t returned;       /* the mode is SHMEMX_ERRORS_RETURN */
    int64_t unread;         /* errors that wait for shmemx_get_error, on any thread */
    uint64_t cancellations; /* calls of shmemx_cancel */
} gs_errors;

/* Set by shmemx_leave, which does not enter Go, since a signal handler may call it. */
extern int32_t gs_leaving;

extern __thread struct gs_thread {
    bool prepared;
    unsigned depth;         /* of calls into Go */
    struct gs_site site;    /* the outermost of them */
    uint64_t cancellations; /* when that began */
} gs_thread __attribute__((tls_model("initial-exec")));

void gs_prepare_thread(struct gs_site site);

/* The number of the profile that is being made, or 0. See watch.h. */
extern unsigned gs_watching;
#define GS_WATCHED __builtin_expect(gs_watching != 0, 0)
void gs_watch_enter(struct gs_site site);
void gs_watch_leave(void);

static inline void gs_enter(struct gs_site site) {
    uint64_t cancellations = __atomic_load_n(&gs_errors.cancellations, __ATOMIC_RELAXED);
    if (__builtin_expect(!gs_thread.prepared, 0)) gs_prepare_thread(site);
    if (gs_thread.depth++) return;
    gs_thread.site = site;
    gs_thread.cancellations = cancellations;
    if (GS_WATCHED) gs_watch_enter(site);
}

static inline void gs_leave(void) {
    if (!--gs_thread.depth && GS_WATCHED) gs_watch_leave();
}

#pragma GCC visibility pop
