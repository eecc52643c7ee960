#include "watch.h"

enum { COUNT = 5, COMPARISONS = 6, MASKS = 5, STEPS_AT_REST = COMPARISONS * MASKS, UNSET = 77 };

struct watch watch;

static const int comparisons[COMPARISONS] = {SHMEM_CMP_EQ, SHMEM_CMP_NE, SHMEM_CMP_GT, SHMEM_CMP_GE, SHMEM_CMP_LT, SHMEM_CMP_LE};

static struct {
    int form;
    struct type type;
    const char *call;
    size_t step;
    uint64_t serial;
    enum { IDLE, AT_REST, RELEASED } state;
} trial;

static char *variables;
static uint64_t held[COUNT];
static _Alignas(8) char values[COUNT * 8];
static size_t indices[COUNT + 1], first;
static int status[COUNT], status_copy[COUNT];

static bool has(int form) { return (trial.form & form) != 0; }
static int quorum(void) { return trial.form & QUORUM; }
static uint64_t top_bit(void) { return (uint64_t)1 << (8 * trial.type.width - 1); }

/* Values that a comparison of the wrong sign or width puts in another order. */
static uint64_t awkward(uint64_t choice) {
    uint64_t top = top_bit();
    return (uint64_t[COUNT]){0, 1, top - 1, top, top | (top - 1)}[choice % COUNT];
}

static bool matches(size_t i) {
    uint64_t a = held[first + i], b = 0;
    memcpy(&b, values + (has(VECTOR) ? i : 0) * trial.type.width, trial.type.width);
    if (trial.type.category == SIGNED) a ^= top_bit(), b ^= top_bit();
    switch (watch.comparison) {
    case SHMEM_CMP_EQ: return a == b;
    case SHMEM_CMP_NE: return a != b;
    case SHMEM_CMP_GT: return a > b;
    case SHMEM_CMP_GE: return a >= b;
    case SHMEM_CMP_LT: return a < b;
    default: return a <= b;
    }
}

/* Sets of elements, one bit each. */
static unsigned included(void) {
    unsigned set = 0;
    for (size_t i = 0; i < watch.count; i++) set |= (unsigned)(watch.status == NULL || status_copy[i] == 0) << i;
    return set;
}

static unsigned matching(void) {
    unsigned set = 0;
    for (size_t i = 0; i < watch.count; i++) set |= (unsigned)matches(i) << i;
    return set & included();
}

static bool satisfied(void) { return quorum() <= ALL || included() == 0 ? matching() == included() : matching() != 0; }

static void store_held(void) {
    char packed[COUNT * 8];
    for (size_t i = 0; i < COUNT; i++) memcpy(packed + i * trial.type.width, &held[i], trial.type.width);
    store(variables, packed, COUNT * trial.type.width);
}

static void aim(size_t first_element, int comparison) {
    first = quorum() == ONE ? first_element : 0;
    watch = (struct watch){.variables = variables + first * trial.type.width, .values = values, .indices = indices, .result = UNSET,
                           .count = quorum() == ONE ? 1 : COUNT, .comparison = has(UNTIL_CHANGED) ? SHMEM_CMP_NE : comparison};
    for (size_t i = 0; i < LENGTH(indices); i++) indices[i] = UNSET;
}

void watch_start(int form, struct type type, const char *call) {
    if (variables == NULL) variables = symmetric(COUNT * 8);
    trial.form = form, trial.type = type, trial.call = call, trial.step = 0, trial.serial++;
    for (size_t i = 0; i < COUNT; i++) held[i] = awkward(i + trial.serial);
    store_held();
}

static void prepare_at_rest(size_t step) {
    size_t mask = step / COMPARISONS;
    uint64_t random = mix(mix(trial.serial, step), (uint64_t)me);
    aim(mask, comparisons[step % COMPARISONS]);
    for (size_t i = 0; i < COUNT; i++) memcpy(values + i * trial.type.width, &(uint64_t){awkward(mix(random, i))}, trial.type.width);
    if (quorum() == ONE || mask == 0) return;
    if (mask == 1) {
        watch.count = 0;
        watch.variables = NULL;
        return;
    }
    /* Exclude all, some at random, or just those that do not match. Any nonzero entry excludes. */
    for (size_t i = 0; i < COUNT; i++) status[i] = (mask == 2 || (mask == 3 ? random >> i & 1 : !matches(i))) ? (i % 2 ? -1 : 256) : 0;
    memcpy(status_copy, status, sizeof status);
    watch.status = status;
}

static void release(int pe) {
    for (size_t i = 0; i < COUNT; i++) {
        void *variable = variables + i * trial.type.width;
        if (held[i] == 0) continue;
        if (trial.type.width == 8) shmem_uint64_atomic_set(variable, held[i], pe);
        else if (trial.type.width == 4) shmem_uint32_atomic_set(variable, (uint32_t)held[i], pe);
        else shmem_uint16_p(variable, (uint16_t)held[i], pe); /* No atomic operation is this narrow. */
    }
    shmem_quiet();
}

/* The release travels round the ring from PE 0, which therefore waits long before its own comes. */
static void prepare_release(void) {
    memset(held, 0, sizeof held);
    store_held();
    aim(3, SHMEM_CMP_NE);
    memset(values, 0, sizeof values);
    for (size_t i = 0; i < COUNT; i++) held[i] = quorum() == ALL || i == 3 ? top_bit() : 0;
    shmem_sync_all();
    if (me == 0) release(right);
}

static void verify_result(void) {
    unsigned want = matching(), got = 0;
    bool correct = true;
    if (quorum() <= ALL) {
        correct = has(BLOCKING) || watch.result == (size_t)satisfied();
    } else if (quorum() == ANY) {
        correct = want == 0 ? watch.result == SIZE_MAX : watch.result < COUNT && (want >> watch.result & 1);
    } else {
        correct = watch.result == (size_t)__builtin_popcount(want) && indices[COUNT] == UNSET;
        for (size_t i = 0; correct && i < watch.result; i++) got |= indices[i] < COUNT ? 1u << indices[i] : 0;
        correct = correct && got == want;
    }
    if (!correct)
        FAIL("%s gave %zu with comparison %d, where the set %#x of %#x matches", trial.call, watch.result, watch.comparison, want, included());
    check_bytes(trial.call, status, status_copy, sizeof status);
}

static void verify_release(void) {
    char packed[COUNT * 8];
    load(packed, variables, sizeof packed);
    for (size_t i = 0; i < COUNT; i++) check_bytes(trial.call, packed + i * trial.type.width, &held[i], trial.type.width);
    if (me != 0) release(right);
    shmem_sync_all();
}

bool watch_next(void) {
    if (trial.state != IDLE) verify_result();
    if (trial.state == RELEASED) verify_release();
    trial.state = AT_REST;
    while (trial.step < STEPS_AT_REST) {
        prepare_at_rest(trial.step++);
        if (!has(BLOCKING) || satisfied()) return true;
    }
    trial.state = has(BLOCKING) && trial.step++ == STEPS_AT_REST ? RELEASED : IDLE;
    if (trial.state == RELEASED) prepare_release();
    return trial.state == RELEASED;
}
