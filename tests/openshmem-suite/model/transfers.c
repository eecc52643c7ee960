/* Puts and gets. */
#include "model.h"

static struct access random_access(enum access_kind kind, size_t size, size_t alignment) {
    struct access access = {.kind = kind, .team = random_team()};
    access.origin = random_member(access.team);
    access.target = random_member(access.team);
    access.range = random_range(size, alignment);
    return access;
}

/* A single word has a routine of its own. */
static struct access random_contiguous_access(enum access_kind kind) {
    if (one_in(6)) return random_access(kind, WORD, WORD);
    return random_access(kind, random_size(1, LARGEST_RANGE), 1);
}

static bool is_word(struct range range) { return range.size == WORD && range.offset % WORD == 0; }

static void begin(const char *routine, struct access access) {
    describe("%s by PE %d, %s on PE %d", routine, access.origin, name_of(access.range), access.target);
    order_before(access);
}

/* A blocking put must have read its source by the time it returns. */
static void spoil(void *source, size_t size) {
    memset(source, 0xdd, size);
    free(source);
}

/* A nonblocking one may read it until it is complete. */
static void record_put(struct access access, void *source, bool blocking) {
    if (blocking || access.origin != me) spoil(source, access.range.size);
    else access.buffer = source;
    record(access);
}

void step_put(void) {
    struct access access = random_contiguous_access(UPDATES);
    struct range range = access.range;
    bool blocking = one_in(2);
    begin(blocking ? "put" : "put_nbi", access);
    void *source = random_bytes(range.size);
    memcpy(model_of(range, access.target), source, range.size);
    if (access.origin == me) {
        int rank = rank_in(access.team, access.target);
        if (!blocking) ON_CONTEXT(access.team, putmem_nbi, address_of(range), source, range.size, rank);
        else if (is_word(range)) ON_CONTEXT(access.team, uint64_p, address_of(range), *(uint64_t *)source, rank);
        else ON_CONTEXT(access.team, putmem, address_of(range), source, range.size, rank);
    }
    record_put(access, source, blocking);
}

enum signalling { PUT_SIGNAL, PUT_SIGNAL_NBI, PUT_FENCE_FLAG, SIGNALLINGS };

static void put_and_signal(enum signalling way, struct access access, const void *source, uint64_t *word, uint64_t value) {
    struct team *team = access.team;
    void *dest = address_of(access.range);
    size_t size = access.range.size;
    int rank = rank_in(team, access.target);
    int operation = value / 4 % 2 ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET;
    switch (way) {
    case PUT_SIGNAL: ON_CONTEXT(team, putmem_signal, dest, source, size, word, value, operation, rank); break;
    case PUT_SIGNAL_NBI: ON_CONTEXT(team, putmem_signal_nbi, dest, source, size, word, value, operation, rank); break;
    default:
        ON_CONTEXT(team, putmem_nbi, dest, source, size, rank);
        shmem_ctx_fence(team->ctx);
        ON_CONTEXT(team, uint64_atomic_set, word, value, rank);
    }
}

/* The target reads the data as soon as it sees the signal. */
void step_put_with_signal(void) {
    struct access access = random_contiguous_access(UPDATES);
    enum signalling way = (enum signalling)random_below(SIGNALLINGS);
    begin((const char *[]){"put_signal", "put_signal_nbi", "put_nbi, fence and flag"}[way], access);
    void *source = random_bytes(access.range.size);
    uint64_t *word = new_signal(access.target);
    uint64_t value = 1 + random_below(1000);
    memcpy(model_of(access.range, access.target), source, access.range.size);
    if (access.origin == me) put_and_signal(way, access, source, word, value);
    if (access.target == me) await_signal(word, value);
    check_range("the data after the signal", access.range, access.target);
    record_put(access, source, way == PUT_SIGNAL);
    record_delivery();
    record((struct access){.kind = READS, .origin = access.target, .target = access.target, .range = access.range});
}

void step_get(void) {
    struct access access = random_contiguous_access(READS);
    struct range range = access.range;
    struct team *team = access.team;
    bool blocking = one_in(2);
    begin(blocking ? "get" : "get_nbi", access);
    if (blocking) access.team = NULL;
    if (access.origin == me) {
        int rank = rank_in(team, access.target);
        void *dest = calloc(1, range.size);
        if (blocking) {
            if (is_word(range)) *(uint64_t *)dest = ON_CONTEXT(team, uint64_g, address_of(range), rank);
            else ON_CONTEXT(team, getmem, dest, address_of(range), range.size, rank);
            expect_bytes(&step, "the result", dest, model_of(range, access.target), range.size);
            free(dest);
        } else {
            ON_CONTEXT(team, getmem_nbi, dest, address_of(range), range.size, rank);
            access.buffer = dest;
            access.expected = duplicate(model_of(range, access.target), range.size);
        }
    }
    record(access);
}

/* In words. Blocks of one word go by iput and iget, and longer ones by ibput and ibget. */
struct strides {
    size_t block, count;
    ptrdiff_t dest, source;
};

static struct strides random_strides(void) {
    struct strides strides;
    strides.block = one_in(2) ? 1 : 2 + random_below(20);
    strides.count = 1 + random_below(one_in(4) ? 200 : 8);
    strides.dest = (ptrdiff_t)(strides.block + random_below(4));
    strides.source = (ptrdiff_t)(strides.block + random_below(4));
    return strides;
}

static size_t extent(struct strides strides, ptrdiff_t stride) { return ((strides.count - 1) * (size_t)stride + strides.block) * WORD; }

static void copy_strided(uint64_t *dest, const uint64_t *source, struct strides strides) {
    for (size_t i = 0; i < strides.count; i++) memcpy(dest + i * strides.dest, source + i * strides.source, strides.block * WORD);
}

void step_strided_put(void) {
    struct strides s = random_strides();
    struct access access = random_access(UPDATES, extent(s, s.dest), WORD);
    begin(s.block == 1 ? "iput" : "ibput", access);
    uint64_t *source = random_bytes(extent(s, s.source));
    copy_strided(model_of(access.range, access.target), source, s);
    if (access.origin == me) {
        int rank = rank_in(access.team, access.target);
        uint64_t *dest = address_of(access.range);
        if (s.block == 1) ON_CONTEXT(access.team, uint64_iput, dest, source, s.dest, s.source, s.count, rank);
        else ON_CONTEXT(access.team, uint64_ibput, dest, source, s.dest, s.source, s.block, s.count, rank);
    }
    spoil(source, extent(s, s.source));
    record(access);
}

void step_strided_get(void) {
    struct strides s = random_strides();
    struct access access = random_access(READS, extent(s, s.source), WORD);
    begin(s.block == 1 ? "iget" : "ibget", access);
    size_t size = extent(s, s.dest);
    uint64_t *dest = random_bytes(size);
    if (access.origin == me) {
        int rank = rank_in(access.team, access.target);
        const uint64_t *source = address_of(access.range);
        uint64_t *expected = duplicate(dest, size);
        copy_strided(expected, model_of(access.range, access.target), s);
        if (s.block == 1) ON_CONTEXT(access.team, uint64_iget, dest, source, s.dest, s.source, s.count, rank);
        else ON_CONTEXT(access.team, uint64_ibget, dest, source, s.dest, s.source, s.block, s.count, rank);
        expect_bytes(&step, "the result", dest, expected, size);
        free(expected);
    }
    free(dest);
    access.team = NULL;
    record(access);
}
