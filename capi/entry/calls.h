/* What the C side and the Go side of the library know of each other. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "enums.h"

#pragma GCC visibility push(hidden)

/* Names a call in messages. */
struct gs_site {
    const char *routine;
    uintptr_t caller;
};

enum { GS_CHAR = (char)-1 < 0 ? GS_INT8 : GS_UINT8 };
enum { GS_BARRIER = -1 }; /* a quiet, and then GS_SYNC */
enum { GS_FENCE, GS_QUIET, GS_QUIET_PES };

struct gs_signal {
    void *word;
    uint64_t value;
    int op, width;
};

struct gs_transfer {
    struct gs_site site;
    uintptr_t context;
    int direction, pe, completion;
    const void *dest, *source;
    ptrdiff_t dest_stride, source_stride;
    size_t block, blocks, width;
    struct gs_signal signal;
};

struct gs_atomic {
    struct gs_site site;
    uintptr_t context;
    int op, width, pe, completion;
    const void *word;
    uint64_t operand, compare;
    void *fetched;
};

struct gs_condition {
    struct gs_site site;
    const void *words, *values;
    size_t count, *indices;
    const int *status;
    int element, comparison, quorum, completion;
    bool vector;
    uint64_t seen;
};

struct gs_collective {
    struct gs_site site;
    int kind, root, element, reduction;
    uintptr_t team;
    bool active;
    int start, log_stride, size;
    const void *sync, *dest, *source;
    size_t width, count;
    ptrdiff_t dest_stride, source_stride;
    const size_t *dest_counts, *dest_offsets, *source_counts, *source_offsets;
    bool ran_in_go;
};

/* A collective on any buffer. */
struct gs_exchange {
    struct gs_site site;
    int pattern, type, op, root;
    uintptr_t team, after;
    const void *dest, *source, *dests, *sources;
    size_t count;
    const size_t *dest_counts, *source_counts;
    bool nonblocking;
    void *request;
};

/* The table that Go publishes. Whatever it does not allow goes to Go, so all zeroes is a safe state. */
enum { GS_HEAP, GS_GLOBALS, GS_SEGMENTS, GS_HANDLES = 1024, GS_ACTIVE_SETS = 64, GS_PLANS = 8 };

struct gs_range {
    uintptr_t base;
    size_t size;
};

struct gs_peer {
    uintptr_t base[GS_SEGMENTS]; /* 0 where it is not mapped */
};

struct gs_message {
    uint64_t sequence, signature;
    char payload[GS_PAYLOAD_CAPACITY];
};

struct gs_group_state {
    uint64_t entered, busy;
};

/* collective.Plan */
struct gs_plan {
    bool valid, in_place;
    int first_input, inputs;
    uint64_t signature;
    size_t source_bytes, dest_bytes, part_offset, part_bytes;
    void (*fold)(int element, int reduction, uintptr_t result, const uintptr_t *inputs, size_t input_count, size_t bytes);
};

/* A team or active set whose members all read each other's messages. What follows them belongs to the thread that has made it busy. */
struct gs_group {
    int rank, size;
    struct gs_group_state *state;
    struct gs_message **messages; /* by member, a pair */
    uintptr_t *inputs;            /* room for one of each member */
    uint64_t shapes[GS_PLANS];    /* of the calls that the plans are for, or 0 */
    struct gs_plan plans[GS_PLANS];
    unsigned next_plan; /* to be replaced */
    struct gs_group *next_withdrawn;
};

/* transport.Write */
struct gs_write {
    uint64_t offset, value;
    int32_t pe;
    uint8_t segment, op, width;
    bool is_put;
};

/* transport.Batch */
struct gs_batch {
    uint32_t room;
    struct gs_write writes[GS_BATCH_CAPACITY];
};

struct gs_table {
    struct gs_range segments[GS_SEGMENTS];
    bool open, host_buffers, complete, network, oversubscribed, one_program, sets_by_sync; /* impl.DirectPath */
    const uint64_t *sampling; /* likewise; valid while any segment is */
    const bool *remote;       /* the same */
    uint32_t lock_stamp;      /* likewise */
    struct gs_batch *batch;   /* of the default context, or NULL */
    bool initialized;
    struct gs_identity {
        int rank, size;
    } identity;
    struct gs_range heap; /* with its file, for a forked child */
    int heap_file;
    uint64_t heap_file_offset;
    struct gs_context {
        uintptr_t handle;
        unsigned size;
        struct gs_peer *peers;
        uint64_t *outstanding; /* 0 while a quiet has nothing to wait for */
    } contexts[GS_HANDLES];
    struct gs_team {
        uintptr_t handle;
        int rank, size;
        int start, stride;      /* of its members in the job; the stride is 0 if they are not evenly spaced */
        struct gs_group *group; /* or NULL */
    } teams[GS_HANDLES];
    unsigned active_set_count; /* entries are only added */
    struct gs_active_set {
        int start, log_stride, size;
        const void *sync; /* NULL unless sets_by_sync held */
        struct gs_group *group;
    } active_sets[GS_ACTIVE_SETS];
    struct gs_group *withdrawn; /* while they were busy */
};
extern struct gs_table gs_table;

/* The executable's data, as found at load. */
struct gs_program {
    struct gs_range globals, constants;
};
extern struct gs_program gs_program;
int gs_globals_file(void);

void gs_exit_now(int status);
int gs_await_global_exit(void);
void gs_confirm_global_exit(void);
void gs_hold_exit(bool held); /* while held, a process whose job is ending waits a few seconds after its exit handlers */
bool gs_handlers_have_run(void);

void go_prepare_thread(size_t thread_stack);
void go_exit(int status);
void go_require_pe(struct gs_site *site);
void go_transfer(struct gs_transfer *transfer);
void go_atomic(struct gs_atomic *atomic);
size_t go_await(struct gs_condition *condition);
void go_order(struct gs_site *site, uintptr_t context, int kind, void *pes, size_t count);
bool go_lock(struct gs_site *site, void *lock, int completion);
void go_unlock(struct gs_site *site, void *lock);
int go_collective(struct gs_collective *call);
int go_exchange(struct gs_exchange *call);
void go_plan(struct gs_collective *call, struct gs_plan *plan);
void go_note_collective(struct gs_collective *call);
int go_resume_round(struct gs_collective *call);

#pragma GCC visibility pop
