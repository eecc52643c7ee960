/* Keeps the program free of races, with little more synchronisation than the specification demands.
 *
 * It lists each access that some PE is not yet ordered after. Before an access that conflicts with one of those, it
 * inserts a fence, a quiet, or a quiet and then a signal or a sync. */
#include "model.h"

enum { RECORDS = 1024, SIGNALS = 1024 };

static struct record {
    struct access access;
    struct step step;
    bool complete;
    pe_set after; /* the PEs whose next calls are ordered after it */
} records[RECORDS];
static size_t record_count;

/* Each word serves once between checkpoints, so that no signal can be taken for another. */
static uint64_t *signals;
static size_t signals_used[MODEL_PES];

#define EACH_RECORD(r) for (struct record *r = records; r < records + record_count; r++)

void begin_ordering(void) { signals = symmetric(SIGNALS * WORD); }

uint64_t *new_signal(int pe) {
    CHECK(signals_used[pe] < SIGNALS);
    return &signals[signals_used[pe]++];
}

void await_signal(uint64_t *word, uint64_t value) {
    switch (value % 4) {
    case 0: EXPECT(shmem_signal_wait_until(word, SHMEM_CMP_NE, 0), value); break;
    case 1: shmem_uint64_wait_until(word, SHMEM_CMP_EQ, value); break;
    case 2: EXPECT(shmem_uint64_wait_until_any(word, 1, NULL, SHMEM_CMP_GE, value), 0); break;
    default:
        while (!shmem_uint64_test(word, SHMEM_CMP_GT, 0)) sleep_microseconds(20);
    }
    EXPECT(shmem_signal_fetch(word), value);
}

void record(struct access access) {
    CHECK(record_count < RECORDS);
    bool complete = !access.team;
    records[record_count++] = (struct record){access, step, complete, complete ? PE_BIT(access.origin) : 0};
}

void record_delivery(void) {
    struct record *last = &records[record_count - 1];
    last->after |= PE_BIT(last->access.target);
}

static void note_completion(struct record *r) {
    struct access *access = &r->access;
    r->complete = true;
    r->after |= PE_BIT(access->origin);
    if (access->expected) expect_bytes(&r->step, "the result after a quiet", access->buffer, access->expected, access->range.size);
    if (access->buffer) memset(access->buffer, 0xee, access->range.size); /* which a late read would deliver */
    free(access->buffer);
    free(access->expected);
}

void note_quiet(struct team *team, int pe) {
    EACH_RECORD(r)
        if (!r->complete && r->access.team == team && r->access.origin == pe) note_completion(r);
}

void quiet(struct team *team, int pe) {
    if (pe == me && team == world) shmem_quiet();
    else if (pe == me) shmem_ctx_quiet(team->ctx);
    note_quiet(team, pe);
}

static void quiet_towards(struct team *team, int pe, int target) {
    int rank = rank_in(team, target);
    if (pe == me) ON_CONTEXT(team, pe_quiet, &rank, 1);
    EACH_RECORD(r)
        if (!r->complete && r->access.team == team && r->access.origin == pe && r->access.target == target) note_completion(r);
}

static void complete(struct record *r) {
    struct access access = r->access;
    if (r->complete) return;
    if (access.origin != access.target && one_in(3)) quiet_towards(access.team, access.origin, access.target);
    else quiet(access.team, access.origin);
}

/* What any PE of one set is ordered after, those of the other now are too. */
static void note_order(pe_set first, pe_set second) {
    EACH_RECORD(r)
        if (r->after & first) r->after |= second;
}

void note_barrier(void) {
    for (int pe = 0; pe < npes; pe++) note_quiet(world, pe);
    note_order(members_of(world), members_of(world));
}

static void sync_team(struct team *team) {
    if (rank_in(team, me) >= 0) EXPECT(shmem_team_sync(team->handle), 0);
    note_order(members_of(team), members_of(team));
}

static void notify(int sender, int receiver) {
    uint64_t *word = new_signal(receiver);
    uint64_t value = 1 + random_below(1000);
    if (me == sender) shmem_signal_set(word, value, receiver);
    if (me == receiver) await_signal(word, value);
    note_order(PE_BIT(sender), PE_BIT(receiver));
}

static void order_after(struct record *r, int pe) {
    complete(r);
    if (r->after & PE_BIT(pe)) return;
    pe_set both = PE_BIT(r->access.origin) | PE_BIT(pe);
    struct team *team = random_team();
    if ((members_of(team) & both) == both && one_in(3)) sync_team(team);
    else notify(r->access.origin, pe);
}

static bool conflict(struct access a, struct access b) {
    return a.target == b.target && overlap(a.range, b.range) && (a.kind != READS || b.kind != READS);
}

static bool fence_orders(struct access a, struct access b) {
    return a.kind == UPDATES && b.kind == UPDATES && a.origin == b.origin && a.team == b.team;
}

static void fence(struct team *team, int pe) {
    if (pe == me && team == world) shmem_fence();
    else if (pe == me) shmem_ctx_fence(team->ctx);
}

void order_before(struct access access) {
    bool needs_fence = false;
    EACH_RECORD(r) {
        if (r->after & PE_BIT(access.origin) || !conflict(r->access, access)) continue;
        if (fence_orders(r->access, access)) needs_fence = true;
        else order_after(r, access.origin);
    }
    if (needs_fence) fence(access.team, access.origin);
}

void complete_accesses_to(const struct block *block) {
    EACH_RECORD(r)
        if (r->access.range.block == block && r->access.team != world) complete(r);
}

/* The other halves are room for one step. */
bool needs_checkpoint(void) {
    for (int pe = 0; pe < npes; pe++)
        if (signals_used[pe] > SIGNALS / 2) return true;
    return record_count > RECORDS / 2;
}

/* Completes everything and compares all memory, which finds writes outside the ranges that steps have read. */
void checkpoint(void) {
    static const uint64_t zeros[SIGNALS];
    describe("the check of all memory that follows it");
    EACH_RECORD(r) complete(r);
    shmem_barrier_all();
    check_all_memory();
    store(signals, zeros, sizeof zeros);
    memset(signals_used, 0, sizeof signals_used);
    record_count = 0;
    shmem_barrier_all();
}

void step_quiet(void) {
    struct team *team = random_team();
    int pe = random_member(team);
    describe("quiet on PE %d", pe);
    quiet(team, pe);
}

void step_sync(void) {
    struct team *team = random_team();
    if (one_in(3)) {
        describe("barrier_all");
        shmem_barrier_all();
        note_barrier();
    } else {
        describe("sync of %d PEs", team->size);
        sync_team(team);
    }
}
