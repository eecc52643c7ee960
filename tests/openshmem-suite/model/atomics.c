/* Atomics and locks. Where several PEs act at once, the outcome does not depend on their order. */
#include "model.h"

enum operation { SET, ADD, AND, OR, XOR, /* the rest have only fetching forms */ FETCH, COMPARE_SWAP, OPERATIONS };
enum form { NO_RESULT, FETCHING, FETCHING_NBI, FORMS };

struct atomic {
    enum operation operation;
    uint64_t *word;
    uint64_t operand, condition;
    struct team *team;
    int rank;
};

static uint64_t apply(struct atomic a, uint64_t old) {
    switch (a.operation) {
    case SET: return a.operand;
    case ADD: return old + a.operand;
    case AND: return old & a.operand;
    case OR: return old | a.operand;
    case XOR: return old ^ a.operand;
    case COMPARE_SWAP: return old == a.condition ? a.operand : old;
    default: return old;
    }
}

static void call_without_result(struct atomic a) {
    switch (a.operation) {
    case SET: ON_CONTEXT(a.team, uint64_atomic_set, a.word, a.operand, a.rank); break;
    case ADD: ON_CONTEXT(a.team, uint64_atomic_add, a.word, a.operand, a.rank); break;
    case AND: ON_CONTEXT(a.team, uint64_atomic_and, a.word, a.operand, a.rank); break;
    case OR: ON_CONTEXT(a.team, uint64_atomic_or, a.word, a.operand, a.rank); break;
    default: ON_CONTEXT(a.team, uint64_atomic_xor, a.word, a.operand, a.rank);
    }
}

static uint64_t call_fetching(struct atomic a) {
    switch (a.operation) {
    case SET: return ON_CONTEXT(a.team, uint64_atomic_swap, a.word, a.operand, a.rank);
    case ADD: return ON_CONTEXT(a.team, uint64_atomic_fetch_add, a.word, a.operand, a.rank);
    case AND: return ON_CONTEXT(a.team, uint64_atomic_fetch_and, a.word, a.operand, a.rank);
    case OR: return ON_CONTEXT(a.team, uint64_atomic_fetch_or, a.word, a.operand, a.rank);
    case XOR: return ON_CONTEXT(a.team, uint64_atomic_fetch_xor, a.word, a.operand, a.rank);
    case FETCH: return ON_CONTEXT(a.team, uint64_atomic_fetch, a.word, a.rank);
    default: return ON_CONTEXT(a.team, uint64_atomic_compare_swap, a.word, a.condition, a.operand, a.rank);
    }
}

static void call_fetching_nbi(struct atomic a, uint64_t *old) {
    switch (a.operation) {
    case SET: ON_CONTEXT(a.team, uint64_atomic_swap_nbi, old, a.word, a.operand, a.rank); break;
    case ADD: ON_CONTEXT(a.team, uint64_atomic_fetch_add_nbi, old, a.word, a.operand, a.rank); break;
    case AND: ON_CONTEXT(a.team, uint64_atomic_fetch_and_nbi, old, a.word, a.operand, a.rank); break;
    case OR: ON_CONTEXT(a.team, uint64_atomic_fetch_or_nbi, old, a.word, a.operand, a.rank); break;
    case XOR: ON_CONTEXT(a.team, uint64_atomic_fetch_xor_nbi, old, a.word, a.operand, a.rank); break;
    case FETCH: ON_CONTEXT(a.team, uint64_atomic_fetch_nbi, old, a.word, a.rank); break;
    default: ON_CONTEXT(a.team, uint64_atomic_compare_swap_nbi, old, a.word, a.condition, a.operand, a.rank);
    }
}

void step_atomic(void) {
    static const char *const names[] = {"set", "add", "and", "or", "xor", "fetch", "compare_swap"};
    static const char *const forms[] = {"", "fetching ", "nonblocking fetching "};
    struct atomic atomic = {.team = random_team()};
    atomic.operation = (enum operation)random_below(OPERATIONS);
    enum form form = (enum form)random_below(FORMS);
    if (form == NO_RESULT && atomic.operation >= FETCH) form = FETCHING;

    struct access access = {.kind = form == NO_RESULT ? UPDATES : WRITES, .team = form == FETCHING ? NULL : atomic.team};
    access.origin = random_member(atomic.team);
    access.target = random_member(atomic.team);
    access.range = random_range(WORD, WORD);
    describe("%satomic %s by PE %d, %s on PE %d", forms[form], names[atomic.operation], access.origin, name_of(access.range), access.target);
    order_before(access);

    uint64_t *model = model_of(access.range, access.target);
    uint64_t old = *model;
    atomic.word = address_of(access.range);
    atomic.rank = rank_in(atomic.team, access.target);
    atomic.operand = random_word();
    atomic.condition = one_in(2) ? old : old ^ (uint64_t)1 << random_below(64);
    *model = apply(atomic, old);

    if (access.origin == me && form == NO_RESULT) call_without_result(atomic);
    if (access.origin == me && form == FETCHING) EXPECT(call_fetching(atomic), old);
    if (access.origin == me && form == FETCHING_NBI) {
        access.buffer = calloc(1, WORD);
        access.expected = duplicate(&old, WORD);
        call_fetching_nbi(atomic, access.buffer);
    }
    record(access);
}

/* Orders all members after earlier accesses to a range, but not after each other. */
static void order_members_before(struct team *team, struct range range, int target) {
    for (int rank = 0; rank < team->size; rank++)
        order_before((struct access){.kind = WRITES, .origin = team->members[rank], .target = target, .range = range});
}

/* Every member takes a ticket from one word, and flips that ticket's bit in the next. */
void step_tickets(void) {
    struct team *team = random_team();
    int target = random_member(team);
    struct range range = random_range(2 * WORD, WORD);
    describe("fetch_inc and xor by %d PEs at once, %s on PE %d", team->size, name_of(range), target);
    order_members_before(team, range, target);
    uint64_t *model = model_of(range, target);
    if (rank_in(team, me) >= 0) {
        uint64_t *words = address_of(range);
        uint64_t ticket = ON_CONTEXT(team, uint64_atomic_fetch_inc, &words[0], rank_in(team, target)) - model[0];
        EXPECT(ticket < (uint64_t)team->size, true);
        ON_CONTEXT(team, uint64_atomic_xor, &words[1], (uint64_t)1 << ticket, rank_in(team, target));
    }
    model[0] += (uint64_t)team->size;
    model[1] ^= ((uint64_t)1 << team->size) - 1;
    for (int rank = 0; rank < team->size; rank++)
        record((struct access){.kind = WRITES, .origin = team->members[rank], .target = target, .team = team, .range = range});
}

enum { LOCKS = 3 };
static long *locks;

void begin_locks(void) { locks = symmetric(LOCKS * sizeof *locks); }

static void add_under_lock(long *lock, uint64_t *word, uint64_t amount, int target) {
    bool held = amount % 2 && shmem_test_lock(lock) == 0;
    if (!held) shmem_set_lock(lock);
    shmem_uint64_p(word, shmem_uint64_g(word, target) + amount, target);
    shmem_clear_lock(lock);
}

/* Every member adds to a word by a get and a put, which only the release of the lock completes. */
void step_lock(void) {
    struct team *team = random_team();
    int target = random_member(world);
    struct range range = random_range(WORD, WORD);
    size_t lock = random_below(LOCKS);
    describe("get and put under lock %zu by %d PEs, %s on PE %d", lock, team->size, name_of(range), target);
    order_members_before(team, range, target);
    for (int rank = 0; rank < team->size; rank++) {
        int pe = team->members[rank];
        uint64_t amount = random_word();
        if (pe == me) add_under_lock(&locks[lock], address_of(range), amount, target);
        *(uint64_t *)model_of(range, target) += amount;
        note_quiet(world, pe);
        record((struct access){.kind = WRITES, .origin = pe, .target = target, .range = range});
    }
}
