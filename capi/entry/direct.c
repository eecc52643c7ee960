/* The parts of the direct path that the entry points share, and their ways into Go. */
#include "batch.h"
#include "internal.h"

GS_COLD static void transfer(struct gs_transfer *t) {
    IN_GO(t->site, go_transfer(t));
    gs_finish_reads();
}

#define RUN(way, dest, source, count, completion, ...) \
    transfer(&(struct gs_transfer){site, context, way, pe, completion, dest, source, 0, 0, count, 1, width, __VA_ARGS__})

void gs_send_value(struct gs_site site, uintptr_t context, void *dest, int pe, size_t width, uint64_t low, uint64_t high) {
    if (width <= sizeof low && batch_put(context, dest, pe, &low, sizeof low, width)) return;
    uint64_t bits[2] = {low, high};
    RUN(GS_PUT, dest, bits, 1, GS_BLOCKING, {0});
}

void gs_fetch_value(struct gs_site site, uintptr_t context, const void *source, int pe, size_t width, void *value) {
    memset(value, 0, width); /* the result of a get that fails */
    RUN(GS_GET, value, source, 1, GS_BLOCKING, {0});
}

uint64_t gs_send_atomic(struct gs_site site, uintptr_t context, const void *word, int pe, int op, int width, uint64_t operand,
                        uint64_t compare, bool fetches, int completion, void *later) {
    if (!fetches && completion == GS_BLOCKING && batch_atomic(context, word, pe, op, operand, width)) return 0;
    uint64_t old = 0;
    struct gs_atomic call = {site, context, op, width, pe, completion, word, operand, compare, fetches ? &old : later};
    IN_GO(site, go_atomic(&call));
    return old;
}

void gs_require_pe(struct gs_site site) { IN_GO(site, go_require_pe(&site)); }

void gs_order(struct gs_site site, uintptr_t context, int kind, const int *pes, size_t count) {
    IN_GO(site, go_order(&site, context, kind, (void *)pes, count));
}

/* Only Go can ask a driver about any other local buffer. */
GS_INLINE bool known_on_host(const void *local) { return GS_LIKELY(gs_table.host_buffers) || gs_segment_of(local, 0) < GS_SEGMENTS; }

/* Returns where the remote side of a bulk transfer is mapped, if the CPU can reach the local side too. */
GS_INLINE void *mapped_bulk(uintptr_t context, const void *remote, const void *local, size_t count, size_t width, int pe) {
    size_t n;
    return GS_LIKELY(!__builtin_mul_overflow(count, width, &n) && local && known_on_host(local)) ? gs_mapped(context, remote, n, pe) : NULL;
}

/* A lone word is stored exactly once, because whoever waits for it may reset it straight away. libc stores it twice. */
GS_INLINE void copy(void *to, const void *from, size_t n) {
    if (n == 8) memmove(to, from, 8);
    else if (n == 4) memmove(to, from, 4);
    else if (n == 2) memmove(to, from, 2);
    else memmove(to, from, n);
    gs_finish_reads();
}

static bool batch_bytes(uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe) {
    size_t n;
    if (__builtin_mul_overflow(count, width, &n) || n == 0 || n > sizeof(uint64_t) || !source || !known_on_host(source)) return false;
    bool added = batch_put(context, dest, pe, source, n, n);
    gs_finish_reads();
    return added;
}

void gs_put(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe, int completion) {
    void *to = mapped_bulk(context, dest, source, count, width, pe);
    if (to) copy(to, source, count * width);
    else if (!batch_bytes(context, dest, source, count, width, pe)) RUN(GS_PUT, dest, source, count, completion, {0});
}

void gs_get(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width, int pe, int completion) {
    void *from = mapped_bulk(context, source, dest, count, width, pe);
    if (from && !gs_sampling()) copy(dest, from, count * width);
    else RUN(GS_GET, dest, source, count, completion, {0});
}

void gs_put_signal(struct gs_site site, uintptr_t context, void *dest, const void *source, size_t count, size_t width,
                   struct gs_signal signal, int pe, int completion) {
    void *to = mapped_bulk(context, dest, source, count, width, pe), *word = gs_mapped_word(context, signal.word, 8, pe);
    if (to && word && signal.width == 8 && (signal.op == SHMEM_SIGNAL_SET || signal.op == SHMEM_SIGNAL_ADD)) {
        copy(to, source, count * width);
        gs_apply64(word, signal.op == SHMEM_SIGNAL_SET ? GS_SET : GS_ADD, signal.value, 0, false);
    } else {
        RUN(GS_PUT_SIGNAL, dest, source, count, completion, signal);
    }
}

void gs_move_rows(struct gs_transfer *t) {
    bool put = t->direction == GS_PUT;
    size_t dest_stride = (size_t)t->dest_stride, source_stride = (size_t)t->source_stride, rows = t->blocks;
    char *remote = NULL;
    /* With every factor this small, no product overflows. */
    if ((dest_stride | source_stride | (rows - 1)) >> 28 == 0 && t->block <= dest_stride && t->block <= source_stride)
        remote = mapped_bulk(t->context, put ? t->dest : t->source, put ? t->source : t->dest,
                             (rows - 1) * (put ? dest_stride : source_stride) + t->block, t->width, t->pe);
    if (!remote) {
        transfer(t);
        return;
    }
    char *to = put ? remote : (char *)t->dest;
    const char *from = put ? t->source : remote;
    size_t to_pitch = dest_stride * t->width, from_pitch = source_stride * t->width, n = t->block * t->width;
#define COPY(bytes) _Pragma("GCC unroll 4") for (; rows; rows--, to += to_pitch, from += from_pitch) memmove(to, from, bytes); break
    switch (n) {
    case 1: COPY(1);
    case 2: COPY(2);
    case 4: COPY(4);
    case 8: COPY(8);
    case 16: COPY(16);
    default: COPY(n);
    }
    gs_finish_reads();
}

GS_INLINE void *own_word(const void *word, size_t width) { return gs_mapped_word(DEFAULT, word, width, gs_table.identity.rank); }

uint64_t gs_signal_fetch(struct gs_site site, const void *word) {
    uint64_t value;
    gs_atomic(site, DEFAULT, GS_FETCH, word, NULL, NULL, &value, 8, gs_table.identity.rank, GS_BLOCKING);
    return value;
}

size_t gs_await(struct gs_site site, const void *words, size_t count, int element, size_t *indices, const int *status,
                int comparison, const void *values, bool vector, int quorum, int completion) {
    size_t result;
    struct gs_condition call = {site, words, values, count, indices, status, element, comparison, quorum, completion, vector, 0};
    IN_GO(site, result = go_await(&call));
    return result;
}

/* Polls one word, of the sizes that atomics have. A test gives whether it is met, and a wait what it held. */
GS_INLINE uint64_t await_word(struct gs_site site, const void *word, int element, int comparison, uint64_t value, int completion) {
    static const unsigned char accepted[] = {/* a bit each for less, equal and greater */
        [SHMEM_CMP_EQ] = 2, [SHMEM_CMP_NE] = 5, [SHMEM_CMP_GT] = 4, [SHMEM_CMP_GE] = 6, [SHMEM_CMP_LT] = 1, [SHMEM_CMP_LE] = 3};
    bool is_wide = element == GS_INT64 || element == GS_UINT64;
    bool is_narrow = element == GS_INT32 || element == GS_UINT32;
    size_t width = is_wide ? 8 : 4;
    if ((is_wide || is_narrow) && (unsigned)comparison < sizeof accepted && own_word(word, width)) {
        /* Shifted to the top and with its sign flipped, a number of any of these types compares as an unsigned one. */
        int spare = 64 - 8 * (int)width;
        uint64_t sign = (uint64_t)(element == GS_INT32 || element == GS_INT64) << 63;
        uint64_t wanted = value << spare ^ sign;
        for (unsigned turns = 0;;) {
            uint64_t seen = gs_apply((void *)word, width, GS_FETCH, 0, 0, true);
            uint64_t key = seen << spare ^ sign;
            if (accepted[comparison] >> ((key >= wanted) + (key > wanted)) & 1) return completion == GS_BLOCKING ? seen : 1;
            if (completion == GS_NONBLOCKING && !gs_table.network && !gs_table.oversubscribed && !gs_sampling()) return 0;
            if (completion == GS_NONBLOCKING || !spin(&turns)) break;
        }
    }
    size_t met;
    struct gs_condition call = {site, word, &value, 1, NULL, NULL, element, comparison, GS_ALL, completion, false, 0};
    IN_GO(site, met = go_await(&call));
    return completion == GS_BLOCKING ? call.seen : met;
}

uint64_t gs_wait(struct gs_site site, const void *word, int element, int comparison, uint64_t value) {
    return await_word(site, word, element, comparison, value, GS_BLOCKING);
}

int gs_test(struct gs_site site, const void *word, int element, int comparison, uint64_t value) {
    return (int)await_word(site, word, element, comparison, value, GS_NONBLOCKING);
}

/* Returns the tail of a lock's queue, if it is mapped; impl/lock/lock.go describes the words. */
static uint32_t *lock_tail(long *lock) {
    size_t offset = (uintptr_t)lock - gs_table.segments[GS_HEAP].base;
    if (offset >= gs_table.segments[GS_HEAP].size) {
        if (!gs_table.one_program) return NULL;
        offset = (uintptr_t)lock - gs_table.segments[GS_GLOBALS].base;
    }
    return gs_table.complete ? gs_mapped_word(DEFAULT, lock, 8, (int)(offset / 8 % (unsigned)gs_table.identity.size)) : NULL;
}

GS_INLINE uint32_t queued_node(void) { return gs_table.lock_stamp | GS_LOCK_QUEUED; }
GS_INLINE uint32_t own_tail(void) { return gs_table.lock_stamp | ((uint32_t)gs_table.identity.rank + 1); }

GS_INLINE bool replace(uint32_t *word, uint32_t old, uint32_t new) { return gs_apply32(word, GS_COMPARE_SWAP, new, old, true) == old; }

/* Joining the queue costs several cache misses, so a PE first looks a few times, for a few microseconds in all, whether
 * the lock comes free. It is never free while anyone is queued, so nobody in the queue is overtaken. */
int gs_lock(struct gs_site site, long *lock, int completion) {
    uint32_t *tail = lock_tail(lock), *node = (uint32_t *)lock + 1;
    for (int looks = completion == GS_BLOCKING && !gs_table.oversubscribed ? 6 : 1; tail && looks--;) {
        if (!__atomic_load_n(tail, __ATOMIC_RELAXED) && replace(node, 0, queued_node())) {
            if (replace(tail, 0, own_tail())) return true;
            __atomic_store_n(node, 0, __ATOMIC_RELEASE);
        }
        for (int turn = 0; looks && turn < 24; turn++) relax();
    }
    int acquired;
    IN_GO(site, acquired = go_lock(&site, lock, completion));
    return acquired;
}

void gs_unlock(struct gs_site site, long *lock) {
    uint32_t *tail = lock_tail(lock), *node = (uint32_t *)lock + 1;
    if (tail && __atomic_load_n(node, __ATOMIC_RELAXED) == queued_node() && replace(tail, own_tail(), 0))
        __atomic_store_n(node, 0, __ATOMIC_RELEASE);
    else IN_GO(site, go_unlock(&site, lock));
}
