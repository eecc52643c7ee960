#include "atomic.h"

/* Each case has an element of its own, between two that must not change. Values are little-endian. */
enum { CASES = 4, WINDOW = (2 * CASES + 1) * 8 };

struct atomic_call amo;

static struct {
    int form;
    size_t width, step;
    const char *call;
    uint64_t serial;
} trial;

static char *targets;
static _Alignas(8) char fetched[WINDOW], operand[8], condition[8];

struct values {
    uint64_t old, operand, condition;
};

static size_t offset_of(size_t step) { return (2 * step + 1) * trial.width; }
static bool has(int form) { return (trial.form & form) != 0; }

/* What a case does to the element on PE owner. No signed addition overflows. */
static struct values values_of(int owner, size_t step) {
    unsigned bits = 8 * (unsigned)trial.width;
    uint64_t top = (uint64_t)1 << (bits - 1), seed = mix(trial.serial, (uint64_t)owner * CASES + step);
    uint64_t first = mix(seed, 1), second = mix(seed, 2), low_half = ((uint64_t)1 << bits / 2) - 1;
    switch (step) {
    case 0: return (struct values){UINT64_MAX, (trial.form & OPERATION) == ADD ? 1 : top, UINT64_MAX};
    case 1: return (struct values){low_half, 1, low_half | top};
    case 2: return (struct values){first | top, second & ~top, first | top};
    default: return (struct values){(first & ~top) & ~(uint64_t)2, second | top, (first & ~top) | 2};
    }
}

static uint64_t outcome(struct values v) {
    switch (trial.form & OPERATION) {
    case SET: return v.operand;
    case COMPARE_SWAP: return v.old == v.condition ? v.operand : v.old;
    case INCREMENT: return v.old + 1;
    case ADD: return v.old + v.operand;
    case AND: return v.old & v.operand;
    case OR: return v.old | v.operand;
    case XOR: return v.old ^ v.operand;
    default: return v.old;
    }
}

static void model(char *window, int owner, bool applied) {
    fill(window, WINDOW, trial.serial);
    for (size_t step = 0; step < CASES; step++) {
        struct values v = values_of(owner, step);
        memcpy(window + offset_of(step), &(uint64_t){applied ? outcome(v) : v.old}, trial.width);
    }
}

void atomic_start(int form, size_t width, const char *call) {
    if (targets == NULL) targets = symmetric(WINDOW);
    trial.form = form, trial.width = width, trial.call = call, trial.step = 0, trial.serial++;
    amo.ctx = has(IN_CONTEXT) ? reversed_ctx : SHMEM_CTX_DEFAULT;
    amo.pe = has(IN_CONTEXT) ? reversed(right) : right;
    amo.operand = operand, amo.condition = condition;
    char window[WINDOW];
    model(window, me, false);
    store(targets, window, WINDOW);
    fill(fetched, WINDOW, trial.serial);
    shmem_sync_all();
}

static void verify(void) {
    char got[WINDOW], want[WINDOW];
    shmem_ctx_quiet(amo.ctx);
    if (has(FETCHING)) {
        model(want, right, false);
        check_bytes(trial.call, fetched, want, WINDOW);
    }
    shmem_sync_all();
    load(got, targets, WINDOW);
    model(want, me, true);
    check_bytes(trial.call, got, want, WINDOW);
}

bool atomic_next(void) {
    if (trial.step == CASES) {
        verify();
        return false;
    }
    struct values v = values_of(right, trial.step);
    memcpy(operand, &v.operand, 8);
    memcpy(condition, &v.condition, 8);
    amo.target = targets + offset_of(trial.step);
    amo.fetched = fetched + offset_of(trial.step);
    trial.step++;
    return true;
}
