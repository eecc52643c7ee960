/* What a profile keeps of each thread's calls. The direct path stays open under a profile, so C has to count them, and
 * shows where each thread is to a sampler that looks every few milliseconds. impl/profile makes sense of both. */
#pragma once
#include <setjmp.h>

#include "thread.h"

#pragma GCC visibility push(hidden)

enum {
    GS_PLACED_SITES = 2048,                /* those of a thread that have their caller */
    GS_SITES = GS_PLACED_SITES + 4096,     /* the others are one for each routine */
    GS_TRACES = 4096,                      /* in a thread's ring */
    GS_SIZE_CLASSES = 64,
};

/* The calls of one kind from one place. Bytes are those of the direct path, since Go counts what it serves. */
struct gs_watched_site {
    struct gs_site site;
    uint64_t calls, bytes;
    int kind;
};

struct gs_watched_peer {
    uint64_t put, got, atomics;
};

/* One call in detail; profile.Trace describes the fields. */
struct gs_trace {
    int64_t start, end, cpu;
    uint64_t number, synchronisations;
    uint64_t bytes, addresses;
    uint64_t word, value;
    int site, pe, effect;
    bool reading, blocking;
};

/* Only the thread writes this, but for the fields that the sampler sets. */
struct gs_watch {
    unsigned profile;                /* the value of gs_watching to which the rest belongs */
    int place;                       /* GS_IN_PROGRAM, GS_IN_PROFILE or the index of a site */
    bool reached_go, began_in_enter; /* of the call in progress */
    struct gs_trace *trace;          /* likewise, if it is traced */
    uint64_t calls, actions, synchronisations, flags, traced; /* see profile.Sample */
    enum { GS_NO_DATA, GS_DATA_PUT, GS_DATA_ORDERED } sent;   /* since the last flag */
    uint64_t may_trace; /* the sampler's limit for traced */
    uint64_t read;      /* the traces that the sampler will have read when it next looks */
    bool sampled;       /* set by the sampler, and cleared by the next traced call */
    int thread;         /* its id, or 0 once it has ended and another may take this over */
    struct gs_watch *next;
    uintptr_t probed;   /* the frames for which the next field holds; cleared by the sampler, since stacks come and go */
    bool stack_goes_on; /* beyond their page */
    jmp_buf registers;
    struct gs_watched_peer *peers;
    size_t peer_count;
    uint64_t sizes[GS_SIZE_CLASSES];
    struct gs_watched_site sites[GS_SITES];
    struct gs_trace traces[GS_TRACES];
};

/* Where a thread was at one moment. */
struct gs_sample {
    struct gs_watch *watch;
    int place, thread;
    bool tracing;
    uint64_t calls, actions, flags, traced;
    int64_t cpu;
};

/* The world's numbers of the PEs of each context in gs_table. */
extern struct gs_members {
    uintptr_t context;
    unsigned size;
    int *ranks;
} gs_members[GS_HANDLES];

unsigned gs_watch_start(size_t pes);
void gs_watch_stop(void);
/* Sleeps unless the profile has stopped, fills in as many samples as there is room for, and lets each thread trace some more calls. */
size_t gs_watch_sample(unsigned profile, int64_t sleep, uint64_t more_traces, struct gs_sample *samples, size_t room, int64_t *time);
/* Returns the trace of a call for which the direct path has no part, so that Go can say what it did. */
struct gs_trace *gs_watch_undescribed(bool *direct);

extern __thread struct gs_watch *gs_own_watch __attribute__((tls_model("initial-exec")));

struct gs_watch *gs_watch_join(void);
struct gs_watched_site *gs_watch_add_site(struct gs_watch *watch, struct gs_site site, int kind);
void gs_watch_begin_trace(struct gs_watch *watch, int index, bool may_be_idle);
void gs_watch_end_trace(struct gs_watch *watch);

/* The compiler must leave the work on its side of this. A sampler on another core may see it a little late. */
static inline void gs_watch_move(struct gs_watch *watch, int place) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(&watch->place, place, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline size_t gs_site_hash(struct gs_site site, int kind) { return (site.caller + (unsigned)kind * 521) % GS_PLACED_SITES; }

static inline bool gs_is_site(const struct gs_watched_site *known, struct gs_site site, int kind) {
    return known->site.caller == site.caller && known->site.routine == site.routine && known->kind == kind;
}

static inline bool gs_watch_may_trace(const struct gs_watch *watch) { return watch->traced < __atomic_load_n(&watch->may_trace, __ATOMIC_ACQUIRE); }

/* A call that is being watched. Its watch is NULL for one inside another, whose time is the outer one's. */
struct gs_watched_call {
    struct gs_watch *watch;
    struct gs_watched_site *site;
};

static inline __attribute__((always_inline)) struct gs_watched_call gs_watch_begin(struct gs_site site, int kind) {
    struct gs_watch *watch = gs_own_watch;
    if (__builtin_expect(!watch || watch->profile != gs_watching, 0)) watch = gs_watch_join();
    if (__builtin_expect(!watch || watch->place != GS_IN_PROGRAM, 0)) return (struct gs_watched_call){0};
    gs_watch_move(watch, GS_IN_PROFILE);
    struct gs_watched_site *known = &watch->sites[gs_site_hash(site, kind)];
    if (__builtin_expect(!gs_is_site(known, site, kind), 0)) known = gs_watch_add_site(watch, site, kind);
    known->calls++;
    watch->calls++;
    watch->reached_go = false;
    bool may_be_idle = kind == GS_KIND_QUERY || kind == GS_KIND_COMPLETION;
    if (!may_be_idle) watch->actions++;
    if (kind >= GS_KIND_BARRIER && kind != GS_KIND_QUERY) watch->synchronisations++;
    int index = (int)(known - watch->sites);
    if (__builtin_expect(gs_watch_may_trace(watch), 0)) gs_watch_begin_trace(watch, index, may_be_idle);
    gs_watch_move(watch, index);
    return (struct gs_watched_call){watch, known};
}

/* What follows this, up to gs_watch_end, is the profile's own time. Returns whether the call is watched. */
static inline __attribute__((always_inline)) bool gs_watch_returned(struct gs_watched_call call) {
    if (call.watch) gs_watch_move(call.watch, GS_IN_PROFILE);
    return call.watch;
}

static inline __attribute__((always_inline)) void gs_watch_end(struct gs_watched_call call) {
    if (!call.watch) return;
    if (__builtin_expect(!!call.watch->trace, 0)) gs_watch_end_trace(call.watch);
    gs_watch_move(call.watch, GS_IN_PROGRAM);
}

/* Programs make queries in their innermost loops, so those get a shorter watch, whose few instructions count as the query's.
 * It is false, and has counted nothing, if the table has no answer or the call needs GS_WATCH. */
#define GS_WATCH_QUERY(site, answered)                                                                                      \
    ({                                                                                                                      \
        struct gs_watch *watch = gs_own_watch;                                                                              \
        bool counted = false;                                                                                               \
        if (__builtin_expect(watch && watch->place == GS_IN_PROGRAM, 1)) {                                                  \
            size_t index = gs_site_hash(site, GS_KIND_QUERY);                                                               \
            gs_watch_move(watch, (int)index);                                                                               \
            counted = watch->profile == gs_watching && gs_is_site(&watch->sites[index], site, GS_KIND_QUERY) &&             \
                      !gs_watch_may_trace(watch) && (answered);                                                             \
            watch->sites[index].calls += counted;                                                                           \
            watch->calls += counted;                                                                                        \
            gs_watch_move(watch, GS_IN_PROGRAM);                                                                            \
        }                                                                                                                   \
        __builtin_expect(counted, 1);                                                                                       \
    })

/* Runs a statement as a call of some kind. Then, in the profile's own time, it runs those that note its effect. */
#define GS_WATCH(site, kind, statement, ...)                      \
    do {                                                          \
        struct gs_watched_call call = gs_watch_begin(site, kind); \
        statement;                                                \
        if (gs_watch_returned(call)) {                            \
            __VA_ARGS__;                                          \
        }                                                         \
        gs_watch_end(call);                                       \
    } while (0)

#pragma GCC visibility pop
