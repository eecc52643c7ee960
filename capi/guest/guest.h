/* The way into Go. Every call of a go_ function stands between gs_enter and gs_leave. */
#pragma once
#include <signal.h>

#include "../../impl/limits/rlimits.h"
#include "../entry/calls.h"
#include "fork_exit.h"

#pragma GCC visibility push(hidden)

#define GS_SITE(name) ((struct gs_site){name, (uintptr_t)__builtin_return_address(0)})

extern __thread struct gs_thread {
    bool prepared;
    unsigned depth;      /* of calls into Go */
    struct gs_site site; /* the outermost of them */
} gs_thread __attribute__((tls_model("initial-exec")));

void gs_prepare_thread(struct gs_site site);

static inline void gs_enter(struct gs_site site) {
    if (__builtin_expect(!gs_thread.prepared, 0)) gs_prepare_thread(site);
    if (!gs_thread.depth++) gs_thread.site = site;
}

static inline void gs_leave(void) { gs_thread.depth--; }

/* threads.c */
void gs_watch_main_thread(void);

#pragma GCC visibility pop
