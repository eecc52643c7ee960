/* The direct path as the entry points see it. Under a profile, each of its functions gives way to one that watches it. */
#pragma once
#include "direct.h"
#include "watch.h"

#pragma GCC visibility push(hidden)

/* Values are passed as they are, since a pointer would keep them in memory without a profile too. */
struct gs_value {
    uint64_t bits[2];
};
void gs_watched_p(struct gs_site site, uintptr_t context, void *dest, int pe, size_t width, uint64_t low, uint64_t high);
struct gs_value gs_watched_g(struct gs_site site, uintptr_t context, const void *source, int pe, size_t width);
uint64_t gs_watched_amo(struct gs_site site, uintptr_t context, const void *target, int pe, int op, size_t width, uint64_t operand,
                        uint64_t compare, bool fetches, int completion, void *later);

GS_INLINE void gs_watched_put_value(struct gs_site site, uintptr_t context, void *dest, const void *value, size_t width, int pe) {
    uint64_t bits[2] = {0};
    memcpy(bits, value, width);
    gs_watched_p(site, context, dest, pe, width, bits[0], bits[1]);
}

GS_INLINE void gs_watched_get_value(struct gs_site site, uintptr_t context, void *value, const void *source, size_t width, int pe) {
    struct gs_value got = gs_watched_g(site, context, source, pe, width);
    memcpy(value, got.bits, width);
}

GS_INLINE void gs_watched_atomic(struct gs_site site, uintptr_t context, int op, const void *target, const void *operand,
                                 const void *compare, void *fetched, size_t width, int pe, int completion) {
    bool later = completion == GS_NONBLOCKING, fetches = fetched && !later;
    uint64_t old = gs_watched_amo(site, context, target, pe, op, width, gs_bits(operand, width), gs_bits(compare, width), fetches,
                                  completion, later ? fetched : NULL);
    if (fetches) memcpy(fetched, &old, width);
}

#define GS_DECLARE_WATCHED(name) __typeof__(gs_##name) gs_watched_##name
GS_DECLARE_WATCHED(put);
GS_DECLARE_WATCHED(get);
GS_DECLARE_WATCHED(put_signal);
GS_DECLARE_WATCHED(put_rows);
GS_DECLARE_WATCHED(get_rows);
GS_DECLARE_WATCHED(signal_fetch);
GS_DECLARE_WATCHED(wait);
GS_DECLARE_WATCHED(test);
GS_DECLARE_WATCHED(await);
GS_DECLARE_WATCHED(fence);
GS_DECLARE_WATCHED(quiet);
GS_DECLARE_WATCHED(quiet_pes);
GS_DECLARE_WATCHED(lock);
GS_DECLARE_WATCHED(unlock);
GS_DECLARE_WATCHED(barrier);
GS_DECLARE_WATCHED(collective);
GS_DECLARE_WATCHED(identity);

#ifndef GS_DEFINING_WATCHED
#define GS_CHOOSE(name, ...) (GS_WATCHED ? gs_watched_##name(__VA_ARGS__) : gs_##name(__VA_ARGS__))
/* The same, for functions that are not inline, so that their arguments are built once. */
#define GS_CHOOSE_CALL(name, ...) (GS_WATCHED ? gs_watched_##name : gs_##name)(__VA_ARGS__)

#define gs_put_value(...) GS_CHOOSE(put_value, __VA_ARGS__)
#define gs_get_value(...) GS_CHOOSE(get_value, __VA_ARGS__)
#define gs_atomic(...) GS_CHOOSE(atomic, __VA_ARGS__)
#define gs_put(...) GS_CHOOSE(put, __VA_ARGS__)
#define gs_get(...) GS_CHOOSE(get, __VA_ARGS__)
#define gs_put_signal(...) GS_CHOOSE(put_signal, __VA_ARGS__)
#define gs_put_rows(...) GS_CHOOSE(put_rows, __VA_ARGS__)
#define gs_get_rows(...) GS_CHOOSE(get_rows, __VA_ARGS__)
#define gs_signal_fetch(...) GS_CHOOSE(signal_fetch, __VA_ARGS__)
#define gs_wait(...) GS_CHOOSE(wait, __VA_ARGS__)
#define gs_test(...) GS_CHOOSE(test, __VA_ARGS__)
#define gs_await(...) GS_CHOOSE_CALL(await, __VA_ARGS__)
#define gs_fence(...) GS_CHOOSE(fence, __VA_ARGS__)
#define gs_quiet(...) GS_CHOOSE(quiet, __VA_ARGS__)
#define gs_quiet_pes(...) GS_CHOOSE(quiet_pes, __VA_ARGS__)
#define gs_lock(...) GS_CHOOSE(lock, __VA_ARGS__)
#define gs_unlock(...) GS_CHOOSE(unlock, __VA_ARGS__)
#define gs_barrier(...) GS_CHOOSE(barrier, __VA_ARGS__)
#define gs_collective(...) GS_CHOOSE_CALL(collective, __VA_ARGS__)
#define gs_identity(...) GS_CHOOSE(identity, __VA_ARGS__)
#endif

#pragma GCC visibility pop
