/* Runs each function of the direct path under a thread's watch, and notes what it did. */
#define GS_DEFINING_WATCHED
#include "watched.h"

#include "internal.h"

/* Returns -1 for a PE that is none, and for a context beyond the table. */
GS_INLINE int world_rank(struct gs_watched_call call, uintptr_t context, int pe) {
    const struct gs_members *members = &gs_members[context % GS_HANDLES];
    if (members->context != context || (unsigned)pe >= members->size) return -1;
    return (size_t)members->ranks[pe] < call.watch->peer_count ? members->ranks[pe] : -1;
}

GS_INLINE void note_read(struct gs_watched_call call, const void *word, uint64_t value) {
    struct gs_trace *trace = call.watch->trace;
    if (!trace) return;
    trace->effect = GS_EFFECT_READ;
    trace->word = (uintptr_t)word;
    trace->value = value;
}

GS_INLINE void note_miss(struct gs_watched_call call, bool missed) {
    if (call.watch->trace && missed) call.watch->trace->effect = GS_EFFECT_MISS;
}

/* A flag is a word that is stored behind data and a fence or quiet, for the other PE to wait for. */
GS_INLINE void note_store(struct gs_watch *watch, size_t bytes) {
    if (bytes > sizeof(uint64_t)) {
        watch->sent = GS_DATA_PUT;
    } else if (watch->sent == GS_DATA_ORDERED) {
        watch->flags++;
        watch->sent = GS_NO_DATA;
    }
}

/* For a completion, a trace's blocking tells a quiet from a fence. */
GS_INLINE void note_order(struct gs_watched_call call, bool quiet) {
    if (call.watch->sent == GS_DATA_PUT) call.watch->sent = GS_DATA_ORDERED;
    if (call.watch->trace) call.watch->trace->blocking = quiet;
}

GS_INLINE void note_move(struct gs_watched_call call, uintptr_t context, int pe, bool reading, int completion, const void *dest,
                         const void *source, size_t bytes) {
    struct gs_watch *watch = call.watch;
    int rank = world_rank(call, context, pe);
    if (!watch->reached_go && rank >= 0 && bytes) {
        call.site->bytes += bytes;
        watch->sizes[bytes == 1 ? 0 : 64 - __builtin_clzll(bytes - 1)]++;
        *(reading ? &watch->peers[rank].got : &watch->peers[rank].put) += bytes;
    }
    if (!reading) note_store(watch, bytes);
    struct gs_trace *trace = watch->trace;
    if (GS_LIKELY(!trace)) return;
    trace->pe = rank;
    trace->bytes = bytes;
    trace->addresses = (uintptr_t)dest | (uintptr_t)source;
    trace->reading = reading;
    trace->blocking = completion == GS_BLOCKING;
}

/* Runs a statement with a constant width, as an entry point has. */
#define WITH_WIDTH(statement)                                     \
    switch (width) {                                              \
    case 8: { enum { WIDTH = 8 }; statement; break; }             \
    case 4: { enum { WIDTH = 4 }; statement; break; }             \
    case 2: { enum { WIDTH = 2 }; statement; break; }             \
    case 1: { enum { WIDTH = 1 }; statement; break; }             \
    default: { enum { WIDTH = 16 }; statement; break; }           \
    }

void gs_watched_p(struct gs_site site, uintptr_t context, void *dest, int pe, size_t width, uint64_t low, uint64_t high) {
    uint64_t bits[2] = {low, high};
    GS_WATCH(site, GS_KIND_TRANSFER, WITH_WIDTH(gs_put_value(site, context, dest, bits, WIDTH, pe)),
          note_move(call, context, pe, false, GS_BLOCKING, dest, NULL, width));
}

struct gs_value gs_watched_g(struct gs_site site, uintptr_t context, const void *source, int pe, size_t width) {
    struct gs_value got = {{0}};
    GS_WATCH(site, GS_KIND_TRANSFER, WITH_WIDTH(gs_get_value(site, context, got.bits, source, WIDTH, pe)),
          note_move(call, context, pe, true, GS_BLOCKING, NULL, source, width), note_read(call, source, got.bits[0]));
    return got;
}

GS_INLINE bool leaves_unchanged(int op, uint64_t operand, uint64_t compare, uint64_t old) {
    switch (op) {
    case GS_FETCH: return true;
    case GS_SET: return old == operand;
    case GS_COMPARE_SWAP: return old != compare || old == operand;
    case GS_AND: return (old & operand) == old;
    case GS_OR: return (old | operand) == old;
    default: return operand == 0;
    }
}

GS_INLINE void note_atomic(struct gs_watched_call call, uintptr_t context, int pe, const void *word, bool only_read, uint64_t old) {
    int rank = world_rank(call, context, pe);
    if (!call.watch->reached_go && rank >= 0) call.watch->peers[rank].atomics++;
    if (!only_read) note_store(call.watch, sizeof old);
    if (GS_LIKELY(!call.watch->trace)) return;
    call.watch->trace->pe = rank;
    if (only_read) note_read(call, word, old);
}

/* Spells out the cases that an entry point has as constants, since they choose the instruction. */
GS_INLINE uint64_t perform(struct gs_site site, uintptr_t context, const void *target, int pe, int op, size_t width, uint64_t operand,
                           uint64_t compare, bool fetches, int completion, void *later) {
    uint64_t old = 0;
    if (completion == GS_NONBLOCKING) gs_atomic(site, context, op, target, &operand, &compare, later, width, pe, GS_NONBLOCKING);
    else if (fetches) gs_atomic(site, context, op, target, &operand, &compare, &old, width, pe, GS_BLOCKING);
    else gs_atomic(site, context, op, target, &operand, &compare, NULL, width, pe, GS_BLOCKING);
    return old;
}

uint64_t gs_watched_amo(struct gs_site site, uintptr_t context, const void *target, int pe, int op, size_t width, uint64_t operand,
                        uint64_t compare, bool fetches, int completion, void *later) {
    uint64_t old;
    GS_WATCH(site, GS_KIND_ATOMIC,
          old = width == 4 ? perform(site, context, target, pe, op, 4, operand, compare, fetches, completion, later)
                           : perform(site, context, target, pe, op, 8, operand, compare, fetches, completion, later),
          note_atomic(call, context, pe, target, fetches && leaves_unchanged(op, operand, compare, old), old));
    return old;
}

uint64_t gs_watched_signal_fetch(struct gs_site site, const void *word) {
    uint64_t value;
    GS_WATCH(site, GS_KIND_ATOMIC, value = gs_signal_fetch(site, word),
          note_atomic(call, DEFAULT, gs_table.identity.rank, word, true, value));
    return value;
}

void gs_watched_put(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe, int completion) {
    GS_WATCH(site, GS_KIND_TRANSFER, gs_put(site, context, dest, source, count, width, pe, completion),
          note_move(call, context, pe, false, completion, dest, source, count * width));
}

/* A get of one word may be a poll. Its dest can be read only if the get has succeeded, and on the host. */
GS_INLINE void note_word_got(struct gs_watched_call call, const void *dest, const void *source, size_t bytes, int completion) {
    if (!call.watch->trace || bytes == 0 || bytes > sizeof(uint64_t)) return;
    bool succeeded = completion == GS_BLOCKING && !__atomic_load_n(&gs_errors.unread, __ATOMIC_RELAXED);
    if (!call.watch->reached_go || (succeeded && gs_table.host_buffers)) note_read(call, source, gs_bits(dest, bytes));
}

void gs_watched_get(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe, int completion) {
    GS_WATCH(site, GS_KIND_TRANSFER, gs_get(site, context, dest, source, count, width, pe, completion),
          note_move(call, context, pe, true, completion, dest, source, count * width),
          note_word_got(call, dest, source, count * width, completion));
}

void gs_watched_put_signal(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width,
                           struct gs_signal signal, int pe, int completion) {
    GS_WATCH(site, GS_KIND_TRANSFER, gs_put_signal(site, context, dest, source, count, width, signal, pe, completion),
          note_move(call, context, pe, false, completion, dest, source, count * width), call.watch->flags++, call.watch->sent = GS_NO_DATA);
}

#define DEFINE_ROWS(name, reading)                                                                                              \
    void gs_watched_##name(struct gs_site site, uintptr_t context, void *dest, const void *source, ptrdiff_t dest_stride,       \
                           ptrdiff_t source_stride, size_t block, size_t blocks, size_t width, int pe, int completion) {        \
        GS_WATCH(site, GS_KIND_TRANSFER,                                                                                           \
              gs_##name(site, context, dest, source, dest_stride, source_stride, block, blocks, width, pe, completion),         \
              note_move(call, context, pe, reading, completion, dest, source, block * blocks * width));                         \
    }
DEFINE_ROWS(put_rows, false)
DEFINE_ROWS(get_rows, true)

uint64_t gs_watched_wait(struct gs_site site, const void *word, int element, int comparison, uint64_t value) {
    uint64_t seen;
    GS_WATCH(site, GS_KIND_SIGNAL, seen = gs_wait(site, word, element, comparison, value));
    return seen;
}

int gs_watched_test(struct gs_site site, const void *word, int element, int comparison, uint64_t value) {
    int met;
    GS_WATCH(site, GS_KIND_SIGNAL, met = gs_test(site, word, element, comparison, value), note_miss(call, !met));
    return met;
}

size_t gs_watched_await(struct gs_site site, const void *words, size_t count, int element, size_t *indices, const int *status,
                        int comparison, const void *values, bool vector, int quorum, int completion) {
    size_t result;
    GS_WATCH(site, GS_KIND_SIGNAL, result = gs_await(site, words, count, element, indices, status, comparison, values, vector, quorum, completion),
          note_miss(call, completion == GS_NONBLOCKING && result == (quorum == GS_ANY ? SIZE_MAX : 0)));
    return result;
}

void gs_watched_fence(struct gs_site site, uintptr_t context) { GS_WATCH(site, GS_KIND_COMPLETION, gs_fence(site, context), note_order(call, false)); }

void gs_watched_quiet(struct gs_site site, uintptr_t context) { GS_WATCH(site, GS_KIND_COMPLETION, gs_quiet(site, context), note_order(call, true)); }

void gs_watched_quiet_pes(struct gs_site site, uintptr_t context, const int *pes, size_t count) {
    GS_WATCH(site, GS_KIND_COMPLETION, gs_quiet_pes(site, context, pes, count), note_order(call, true));
}

int gs_watched_lock(struct gs_site site, long *lock, int completion) {
    int acquired;
    GS_WATCH(site, GS_KIND_LOCK, acquired = gs_lock(site, lock, completion), note_miss(call, !acquired));
    return acquired;
}

void gs_watched_unlock(struct gs_site site, long *lock) { GS_WATCH(site, GS_KIND_LOCK, gs_unlock(site, lock)); }

int gs_watched_barrier(struct gs_site site, uintptr_t team, int kind) {
    int result;
    GS_WATCH(site, GS_KIND_BARRIER, result = gs_barrier(site, team, kind));
    return result;
}

int gs_watched_collective(struct gs_collective *collective) {
    int result;
    bool moves_data = collective->kind > GS_SYNC;
    GS_WATCH(collective->site, moves_data ? GS_KIND_COLLECTIVE : GS_KIND_BARRIER, result = gs_collective(collective),
          if (moves_data && !result && !collective->ran_in_go) IN_GO(collective->site, go_note_collective(collective)));
    return result;
}

__attribute__((noinline)) static const struct gs_identity *watch_identity(struct gs_site site) {
    const struct gs_identity *identity;
    GS_WATCH(site, GS_KIND_QUERY, identity = gs_identity(site));
    return identity;
}

const struct gs_identity *gs_watched_identity(struct gs_site site) { return GS_WATCH_QUERY(site, true) ? &gs_table.identity : watch_identity(site); }
