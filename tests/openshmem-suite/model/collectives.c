/* Collectives that move or combine data. */
#include "model.h"

struct collective {
    struct team *team;
    struct range dest, source;
};

#define EACH_RANK(rank, c) for (int rank = 0; rank < (c).team->size; rank++)

static char *dest_model(struct collective c, int rank) { return model_of(c.dest, c.team->members[rank]); }
static char *source_model(struct collective c, int rank) { return model_of(c.source, c.team->members[rank]); }
static bool takes_part(struct collective c) { return rank_in(c.team, me) >= 0; }

static struct collective place(struct team *team, size_t dest_size, size_t source_size, size_t alignment) {
    struct collective c = {.team = team};
    do {
        c.dest = random_range(dest_size, alignment);
        c.source = random_range(source_size, alignment);
    } while (overlap(c.dest, c.source));
    return c;
}

/* Every member's dest must be ready before any member calls. */
static void begin(const char *routine, struct collective c) {
    describe("%s by %d PEs, from %s to %s", routine, c.team->size, name_of(c.source), name_of(c.dest));
    bool fresh = one_in(3); /* or results would wear the data down to a few values */
    EACH_RANK(rank, c) {
        int pe = c.team->members[rank];
        if (fresh) store_random(c.source, pe);
        order_before((struct access){.kind = READS, .origin = pe, .target = pe, .range = c.source});
    }
    EACH_RANK(rank, c)
        EACH_RANK(owner, c)
            order_before((struct access){.kind = WRITES, .origin = c.team->members[rank], .target = c.team->members[owner], .range = c.dest});
}

/* On return a member has its result and may reuse its source, whatever the others are at. */
static void end(struct collective c) {
    EACH_RANK(rank, c) {
        int pe = c.team->members[rank];
        check_range("dest", c.dest, pe);
        record((struct access){.kind = WRITES, .origin = pe, .target = pe, .range = c.dest});
        record((struct access){.kind = READS, .origin = pe, .target = pe, .range = c.source});
    }
}

void step_broadcast(void) {
    size_t size = random_size(1, LARGEST_RANGE);
    struct collective c = place(random_team(), size, size, 1);
    int root = (int)random_below((size_t)c.team->size);
    begin("broadcast", c);
    EACH_RANK(rank, c) memcpy(dest_model(c, rank), source_model(c, root), size);
    if (takes_part(c)) EXPECT(shmem_broadcastmem(c.team->handle, address_of(c.dest), address_of(c.source), size, root), 0);
    end(c);
}

void step_collect(void) {
    struct team *team = random_team();
    bool fixed = one_in(2);
    size_t most = random_size(1, LARGEST_RANGE / (size_t)team->size);
    size_t sizes[MODEL_PES], total = 0;
    for (int rank = 0; rank < team->size; rank++) {
        sizes[rank] = fixed || one_in(3) ? most : random_below(most + 1);
        total += sizes[rank];
    }
    struct collective c = place(team, total ? total : 1, most, 1);
    begin(fixed ? "fcollect" : "collect", c);
    size_t offset = 0;
    EACH_RANK(from, c) {
        EACH_RANK(to, c) memcpy(dest_model(c, to) + offset, source_model(c, from), sizes[from]);
        offset += sizes[from];
    }
    if (takes_part(c)) {
        size_t size = sizes[rank_in(team, me)];
        EXPECT((fixed ? shmem_fcollectmem : shmem_collectmem)(team->handle, address_of(c.dest), address_of(c.source), size), 0);
    }
    end(c);
}

void step_alltoall(void) {
    enum { LONGEST_STRIDE = 3 };
    struct team *team = random_team();
    size_t members = (size_t)team->size;
    bool strided = one_in(2);
    size_t dest_stride = strided ? 1 + random_below(LONGEST_STRIDE) : 1;
    size_t source_stride = strided ? 1 + random_below(LONGEST_STRIDE) : 1;
    size_t total = random_size(members * WORD, LARGEST_RANGE / LONGEST_STRIDE) / WORD;
    size_t count = total / members;
    struct collective c = place(team, total * dest_stride * WORD, total * source_stride * WORD, WORD);
    begin(strided ? "alltoalls" : "alltoall", c);
    EACH_RANK(from, c)
        EACH_RANK(to, c) {
            uint64_t *dest = (uint64_t *)dest_model(c, to) + (size_t)from * count * dest_stride;
            const uint64_t *source = (uint64_t *)source_model(c, from) + (size_t)to * count * source_stride;
            for (size_t i = 0; i < count; i++) dest[i * dest_stride] = source[i * source_stride];
        }
    uint64_t *dest = address_of(c.dest), *source = address_of(c.source);
    if (takes_part(c) && strided) EXPECT(shmem_uint64_alltoalls(team->handle, dest, source, (ptrdiff_t)dest_stride, (ptrdiff_t)source_stride, count), 0);
    if (takes_part(c) && !strided) EXPECT(shmem_uint64_alltoall(team->handle, dest, source, count), 0);
    end(c);
}

/* Reductions and scans may work in place. */
static struct collective place_words(void) {
    size_t size = random_size(WORD, LARGEST_RANGE);
    struct collective c = place(random_team(), size, size, WORD);
    if (one_in(3)) c.dest = c.source;
    return c;
}

static uint64_t sum(uint64_t a, uint64_t b) { return a + b; }
static uint64_t product(uint64_t a, uint64_t b) { return a * b; }
static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }
static uint64_t bit_and(uint64_t a, uint64_t b) { return a & b; }
static uint64_t bit_or(uint64_t a, uint64_t b) { return a | b; }
static uint64_t bit_xor(uint64_t a, uint64_t b) { return a ^ b; }

static const struct reduction {
    const char *name;
    int (*call)(shmem_team_t, uint64_t *, const uint64_t *, size_t);
    uint64_t (*combine)(uint64_t, uint64_t);
} reductions[] = {
    {"sum_reduce", shmem_uint64_sum_reduce, sum},     {"prod_reduce", shmem_uint64_prod_reduce, product},
    {"min_reduce", shmem_uint64_min_reduce, smaller}, {"max_reduce", shmem_uint64_max_reduce, larger},
    {"and_reduce", shmem_uint64_and_reduce, bit_and}, {"or_reduce", shmem_uint64_or_reduce, bit_or},
    {"xor_reduce", shmem_uint64_xor_reduce, bit_xor},
};

void step_reduce(void) {
    const struct reduction *reduction = &reductions[random_below(LENGTH(reductions))];
    struct collective c = place_words();
    size_t count = c.dest.size / WORD;
    begin(reduction->name, c);
    for (size_t i = 0; i < count; i++) {
        uint64_t result = ((uint64_t *)source_model(c, 0))[i];
        for (int rank = 1; rank < c.team->size; rank++) result = reduction->combine(result, ((uint64_t *)source_model(c, rank))[i]);
        EACH_RANK(rank, c) ((uint64_t *)dest_model(c, rank))[i] = result;
    }
    if (takes_part(c)) EXPECT(reduction->call(c.team->handle, address_of(c.dest), address_of(c.source), count), 0);
    end(c);
}

void step_scan(void) {
    bool inclusive = one_in(2);
    struct collective c = place_words();
    size_t count = c.dest.size / WORD;
    begin(inclusive ? "sum_inscan" : "sum_exscan", c);
    for (size_t i = 0; i < count; i++) {
        uint64_t before = 0;
        EACH_RANK(rank, c) {
            uint64_t after = before + ((uint64_t *)source_model(c, rank))[i];
            ((uint64_t *)dest_model(c, rank))[i] = inclusive ? after : before;
            before = after;
        }
    }
    if (takes_part(c))
        EXPECT((inclusive ? shmem_uint64_sum_inscan : shmem_uint64_sum_exscan)(c.team->handle, address_of(c.dest), address_of(c.source), count), 0);
    end(c);
}
