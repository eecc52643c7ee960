/* The direct path: where the table says that a target is mapped, an entry point does the load, store or atomic
 * itself. Everything else, every mistake included, goes to Go. */
#pragma once
#include <string.h>

#include "../guest/fork_exit.h"
#include "thread.h"

#pragma GCC visibility push(hidden)

#define GS_INLINE static inline __attribute__((always_inline))
#define GS_COLD __attribute__((noinline, cold))
#define GS_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* Returns where n bytes at a symmetric address of a context's PE are mapped, or NULL. */
GS_INLINE void *gs_mapped(uintptr_t handle, const void *address, size_t n, int pe) {
    const struct gs_context *context = &gs_table.contexts[handle % GS_HANDLES];
    if (!GS_LIKELY(context->handle == handle && (unsigned)pe < context->size)) return NULL;
    for (int id = 0; id < GS_SEGMENTS; id++) {
        size_t offset = (uintptr_t)address - gs_table.segments[id].base, size = gs_table.segments[id].size;
        uintptr_t base = context->peers[pe].base[id];
        if (GS_LIKELY(offset < size)) return GS_LIKELY(base && n <= size - offset) ? (void *)(base + offset) : NULL;
    }
    return NULL;
}

/* Returns the segment that holds a local address and n bytes from there, or GS_SEGMENTS. */
GS_INLINE int gs_segment_of(const void *address, size_t n) {
    for (int id = 0; id < GS_SEGMENTS; id++) {
        size_t offset = (uintptr_t)address - gs_table.segments[id].base, size = gs_table.segments[id].size;
        if (GS_LIKELY(offset < size && n <= size - offset)) return id;
    }
    return GS_SEGMENTS;
}

/* True if n bytes are host memory that is symmetric on every PE. */
GS_INLINE bool gs_is_symmetric(const void *address, size_t n) {
    int id = gs_segment_of(address, n);
    return GS_LIKELY(id == GS_HEAP) || (id == GS_GLOBALS && gs_table.one_program);
}

/* Returns NULL for a team that is not in the table. */
GS_INLINE const struct gs_team *gs_team(uintptr_t handle) {
    const struct gs_team *team = &gs_table.teams[handle % GS_HANDLES];
    return GS_LIKELY(gs_table.open && handle && team->handle == handle) ? team : NULL;
}

GS_INLINE void *gs_mapped_word(uintptr_t context, const void *address, size_t width, int pe) {
    return GS_LIKELY((uintptr_t)address % width == 0) ? gs_mapped(context, address, width, pe) : NULL;
}

/* While a report is being made, Go sees the calls by which a program may poll. Ask only once a target is mapped. */
GS_INLINE bool gs_sampling(void) { return __atomic_load_n(gs_table.sampling, __ATOMIC_RELAXED); }

/* A blocking transfer has read its source when it returns. Without this, Arm could let a later put, which tells
 * another PE to overwrite that source, or a later get overtake the reads. On x86 it is no instruction. */
GS_INLINE void gs_finish_reads(void) { __atomic_thread_fence(__ATOMIC_ACQUIRE); }

void gs_send_value(struct gs_site site, uintptr_t context, void *dest, int pe, size_t width, uint64_t low, uint64_t high);
void gs_fetch_value(struct gs_site site, uintptr_t context, const void *source, int pe, size_t width, void *value);
uint64_t gs_send_atomic(struct gs_site site, uintptr_t context, const void *word, int pe, int op, int width, uint64_t operand,
                        uint64_t compare, bool fetches, int completion, void *later);

GS_INLINE void gs_put_value(struct gs_site site, uintptr_t context, void *dest, const void *value, size_t width, int pe) {
    uint64_t bits[2] = {0};
    void *target = gs_mapped(context, dest, width, pe);
    memcpy(GS_LIKELY(target) ? target : bits, value, width);
    if (!target) gs_send_value(site, context, dest, pe, width, bits[0], bits[1]);
}

GS_INLINE void gs_get_value(struct gs_site site, uintptr_t context, void *value, const void *source, size_t width, int pe) {
    uint64_t bits[2];
    const void *from = gs_mapped(context, source, width, pe);
    if (!GS_LIKELY(from && !gs_sampling())) gs_fetch_value(site, context, source, pe, width, bits), from = bits;
    memcpy(value, from, width);
    gs_finish_reads();
}

#define GS_DEFINE_APPLY(name, Word)                                                                            \
    GS_INLINE Word name(Word *word, int op, Word operand, Word compare, bool fetches) {                        \
        switch (op) {                                                                                          \
        case GS_FETCH: return __atomic_load_n(word, __ATOMIC_ACQUIRE);                                         \
        case GS_SET:                                                                                           \
            if (fetches) return __atomic_exchange_n(word, operand, __ATOMIC_ACQ_REL);                          \
            return __atomic_store_n(word, operand, __ATOMIC_RELEASE), 0;                                       \
        case GS_COMPARE_SWAP:                                                                                  \
            return __atomic_compare_exchange_n(word, &compare, operand, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE), compare; \
        case GS_ADD: return __atomic_fetch_add(word, operand, __ATOMIC_ACQ_REL);                               \
        case GS_AND: return __atomic_fetch_and(word, operand, __ATOMIC_ACQ_REL);                               \
        case GS_OR: return __atomic_fetch_or(word, operand, __ATOMIC_ACQ_REL);                                 \
        default: return __atomic_fetch_xor(word, operand, __ATOMIC_ACQ_REL);                                   \
        }                                                                                                      \
    }
GS_DEFINE_APPLY(gs_apply32, uint32_t)
GS_DEFINE_APPLY(gs_apply64, uint64_t)

GS_INLINE uint64_t gs_apply(void *word, size_t width, int op, uint64_t operand, uint64_t compare, bool fetches) {
    return width == 4 ? gs_apply32(word, op, (uint32_t)operand, (uint32_t)compare, fetches) : gs_apply64(word, op, operand, compare, fetches);
}

GS_INLINE uint64_t gs_bits(const void *value, size_t width) {
    uint64_t bits = 0;
    if (value) memcpy(&bits, value, width);
    return bits;
}

/* An atomic instruction waits for the one before, and a prefetch does not. So scattered updates start their misses earlier. */
GS_INLINE void gs_prefetch_for_update(const void *word) {
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(word));
#else
    __builtin_prefetch(word, 1);
#endif
}

GS_INLINE void gs_atomic(struct gs_site site, uintptr_t context, int op, const void *target, const void *operand,
                         const void *compare, void *fetched, size_t width, int pe, int completion) {
    uint64_t old, value = gs_bits(operand, width), condition = gs_bits(compare, width);
    void *word = gs_mapped_word(context, target, width, pe);
    bool later = completion == GS_NONBLOCKING, fetches = later || fetched;
    if (GS_LIKELY(word && (!later || (fetched && gs_table.host_buffers)) && (!fetches || !gs_sampling()))) {
        if (!fetches && op != GS_SET) gs_prefetch_for_update(word);
        old = gs_apply(word, width, op, value, condition, fetches);
    } else {
        old = gs_send_atomic(site, context, target, pe, op, (int)width, value, condition, !later && fetches, completion, later ? fetched : NULL);
        if (later) return;
    }
    if (fetches) memcpy(fetched, &old, width);
}

void gs_require_pe(struct gs_site site);

GS_INLINE const struct gs_identity *gs_identity(struct gs_site site) {
    if (!GS_LIKELY(gs_table.identity.size)) gs_require_pe(site);
    return &gs_table.identity;
}

GS_INLINE int gs_initialized(void) { return __atomic_load_n(&gs_table.initialized, __ATOMIC_ACQUIRE); }

void gs_put(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe, int completion);
void gs_get(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe, int completion);
void gs_put_signal(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width,
                   struct gs_signal signal, int pe, int completion);
void gs_move_rows(struct gs_transfer *transfer);

#define GS_DEFINE_ROWS(name, way)                                                                                     \
    GS_INLINE void name(struct gs_site site, uintptr_t context, void *dest, const void *source, ptrdiff_t dest_stride, \
                        ptrdiff_t source_stride, size_t block, size_t blocks, size_t width, int pe, int completion) { \
        gs_move_rows(&(struct gs_transfer){site, context, way, pe, completion, dest, source, dest_stride, source_stride, \
                                           block, blocks, width, {0}});                                               \
    }
GS_DEFINE_ROWS(gs_put_rows, GS_PUT)
GS_DEFINE_ROWS(gs_get_rows, GS_GET)

uint64_t gs_signal_fetch(struct gs_site site, const void *word);
uint64_t gs_wait(struct gs_site site, const void *word, int element, int comparison, uint64_t value);
int gs_test(struct gs_site site, const void *word, int element, int comparison, uint64_t value);
size_t gs_await(struct gs_site site, const void *words, size_t count, int element, size_t *indices, const int *status,
                int comparison, const void *values, bool vector, int quorum, int completion);

void gs_order(struct gs_site site, uintptr_t context, int kind, const int *pes, size_t count);

GS_INLINE bool gs_is_complete(uintptr_t handle) {
    const struct gs_context *context = &gs_table.contexts[handle % GS_HANDLES];
    if (!GS_LIKELY(context->handle == handle)) return false;
    return GS_LIKELY(gs_table.complete) || (gs_table.open && handle && !__atomic_load_n(context->outstanding, __ATOMIC_ACQUIRE));
}

/* Both also cover the program's plain stores. */
GS_INLINE void gs_fence(struct gs_site site, uintptr_t context) {
    if (!gs_is_complete(context)) gs_order(site, context, GS_FENCE, NULL, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

GS_INLINE void gs_quiet(struct gs_site site, uintptr_t context) {
    if (!gs_is_complete(context)) gs_order(site, context, GS_QUIET, NULL, 0);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

GS_INLINE void gs_quiet_pes(struct gs_site site, uintptr_t context, const int *pes, size_t count) {
    gs_order(site, context, GS_QUIET_PES, pes, count);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

int gs_lock(struct gs_site site, long *lock, int completion);
void gs_unlock(struct gs_site site, long *lock);
int gs_barrier(struct gs_site site, uintptr_t team, int kind);
int gs_collective(struct gs_collective *call);
int gs_exchange(struct gs_exchange *call);

#pragma GCC visibility pop
