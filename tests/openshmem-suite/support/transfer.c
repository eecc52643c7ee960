#include "transfer.h"

#include <float.h>
#include <stdio.h>

enum { GUARD = 64, CAPACITY = 3 * MIB };

struct transfer transfer;

static const struct shape {
    size_t count, rows, dest_gap, source_gap;
} contiguous_shapes[] = {
    {1, 1, 0, 0},    {2, 1, 0, 0},    {3, 1, 0, 0},    {4, 1, 0, 0},    {8, 1, 0, 0},     {15, 1, 0, 0},     {16, 1, 0, 0},
    {17, 1, 0, 0},   {63, 1, 0, 0},   {64, 1, 0, 0},   {65, 1, 0, 0},   {257, 1, 0, 0},   {2047, 1, 0, 0},   {4096, 1, 0, 0},
    {8193, 1, 0, 0}, {65535, 1, 0, 0}, {300001, 1, 0, 0}, {2 * MIB + 3, 1, 0, 0},
}, strided_shapes[] = {
    {1, 1, 5, 9}, {1, 9, 0, 0}, {1, 33, 0, 2}, {1, 33, 2, 0}, {1, 1025, 1, 3}, {1, 5, 5000, 700}, {1, 9001, 1, 1},
}, block_shapes[] = {
    {1, 1, 0, 0}, {7, 1, 3, 1}, {5, 9, 0, 0}, {8, 33, 0, 2}, {3, 700, 2, 0}, {513, 17, 7, 64}, {20001, 5, 1, 4000},
};

static struct {
    int form;
    struct type type;
    const char *call;
    size_t step, dest_offset, source_offset, dest_bytes, source_bytes;
    uint64_t serial;
    bool pending;
} trial;

/* remote is the side that other PEs reach. The local side is private memory or, in some trials, symmetric too. */
static char *remote, *symmetric_local, *private_local, *local, *got, *want, *sent;
static uint64_t *signal_words;

static bool has(int form) { return (trial.form & form) != 0; }
static bool is_empty(void) { return transfer.count == 0 || transfer.rows == 0; }
static uint64_t seed(int pe, int part) { return mix(trial.serial, (uint64_t)pe * 4 + (uint64_t)part); }
static uint64_t source_seed(int pe) { return seed(pe, 0); }
static uint64_t dest_seed(void) { return seed(me, 1); }
static uint64_t signal_of(int pe) { return seed(pe, 2) | 1; }
static uint64_t first_signal(void) { return seed(me, 3) & ~(uint64_t)1; }
static char *dest_window(void) { return has(GET) ? local : remote; }
static char *source_window(void) { return has(GET) ? remote : local; }

void transfer_start(int form, struct type type, const char *call) {
    if (remote == NULL) {
        remote = symmetric(CAPACITY);
        signal_words = symmetric(3 * sizeof *signal_words);
        symmetric_local = symmetric(CAPACITY);
        private_local = malloc(CAPACITY), got = malloc(CAPACITY), want = malloc(CAPACITY), sent = malloc(CAPACITY);
    }
    trial.form = form, trial.type = type, trial.call = call, trial.step = 0;
    transfer.ctx = has(IN_CONTEXT) ? reversed_ctx : SHMEM_CTX_DEFAULT;
    transfer.pe = has(IN_CONTEXT) ? reversed(right) : right;
}

/* Every routine but p and g gets an empty transfer, then a small one, then with MANY_SIZES a table of others. */
static bool choose_shape(size_t step, struct shape *shape) {
    uint64_t random = mix(trial.serial, 0);
    if (has(SCALAR)) {
        *shape = (struct shape){1, 1, 0, 0};
        return step == 0;
    }
    if (step <= 1) {
        *shape = (struct shape){has(STRIDED) ? 1 : 2 + random % 6, has(STRIDED | BLOCKS) ? 3 + random / 8 % 4 : 1, 1, 2};
        if (step == 0) *(has(STRIDED) || (has(BLOCKS) && random >> 63) ? &shape->rows : &shape->count) = 0;
        return true;
    }
    const struct shape *table = has(STRIDED) ? strided_shapes : has(BLOCKS) ? block_shapes : contiguous_shapes;
    size_t length = has(STRIDED) ? LENGTH(strided_shapes) : has(BLOCKS) ? LENGTH(block_shapes) : LENGTH(contiguous_shapes);
    if (!has(MANY_SIZES) || step - 2 >= length) return false;
    *shape = table[step - 2];
    return true;
}

static void prepare(struct shape shape) {
    size_t width = trial.type.width;
    uint64_t random = mix(trial.serial, 1);
    transfer.count = shape.count, transfer.rows = shape.rows;
    transfer.dest_stride = (ptrdiff_t)(shape.count + shape.dest_gap);
    transfer.source_stride = (ptrdiff_t)(shape.count + shape.source_gap);
    transfer.dest = transfer.source = NULL;
    if (is_empty() && !has(SIGNALLING)) return;

    local = has(SCALAR) || random >> 63 ? private_local : symmetric_local;
    trial.dest_offset = GUARD + random % 7 * width;
    trial.source_offset = GUARD + random / 7 % 5 * width;
    trial.dest_bytes = trial.dest_offset + shape.rows * (size_t)transfer.dest_stride * width + GUARD;
    trial.source_bytes = trial.source_offset + shape.rows * (size_t)transfer.source_stride * width;
    CHECK(trial.dest_bytes <= CAPACITY && trial.source_bytes <= CAPACITY);
    fill(want, trial.dest_bytes, dest_seed());
    store(dest_window(), want, trial.dest_bytes);
    fill(sent, trial.source_bytes, source_seed(me));
    store(source_window(), sent, trial.source_bytes);
    if (!is_empty()) {
        transfer.dest = dest_window() + trial.dest_offset;
        transfer.source = source_window() + trial.source_offset;
    }
    if (has(SIGNALLING)) {
        store(signal_words, (uint64_t[]){1, first_signal(), 2}, 3 * sizeof *signal_words);
        transfer.signal_word = signal_words + 1;
        transfer.signal = signal_of(me);
        transfer.signal_op = random >> 62 & 1 ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET;
    }
    shmem_sync_all();
    trial.pending = true;
}

static void compare_dest(void) {
    size_t width = trial.type.width;
    load(got, dest_window(), trial.dest_bytes);
    fill(sent, trial.source_bytes, source_seed(has(GET) ? right : left));
    for (size_t row = 0; row < transfer.rows; row++)
        memcpy(want + trial.dest_offset + row * (size_t)transfer.dest_stride * width,
               sent + trial.source_offset + row * (size_t)transfer.source_stride * width, transfer.count * width);
    /* An x87 long double that is passed by value loses its six bytes of padding. */
    if (has(SCALAR) && width > 8 && LDBL_MANT_DIG == 64) memcpy(want + trial.dest_offset + 10, got + trial.dest_offset + 10, width - 10);
    char what[512];
    snprintf(what, sizeof what, "%s, %zu rows of %zu elements from byte %zu", trial.call, transfer.rows, transfer.count, trial.dest_offset);
    check_bytes(what, got, want, trial.dest_bytes);
}

static void await_signal(void) {
    uint64_t value = signal_of(left) + (transfer.signal_op == SHMEM_SIGNAL_ADD ? first_signal() : 0), words[3];
    CHECK_EQUAL(shmem_signal_wait_until(transfer.signal_word, SHMEM_CMP_NE, first_signal()), value);
    load(words, signal_words, sizeof words);
    check_bytes(trial.call, words, (uint64_t[]){1, value, 2}, sizeof words);
}

/* Relies on each guarantee at the earliest moment that the specification gives it. */
static void verify(void) {
    if (has(NONBLOCKING)) shmem_ctx_quiet(transfer.ctx);
    if (!has(GET)) {
        memset(got, 0xee, trial.source_bytes);
        store(local, got, trial.source_bytes);
    }
    if (has(SIGNALLING)) await_signal();
    if (has(GET | SIGNALLING)) compare_dest();
    if (!has(GET | NONBLOCKING)) shmem_ctx_quiet(transfer.ctx);
    shmem_sync_all();
    if (!has(GET | SIGNALLING)) compare_dest();
}

bool transfer_next(void) {
    if (trial.pending) verify();
    trial.pending = false;
    trial.serial++;
    struct shape shape;
    if (!choose_shape(trial.step++, &shape)) return false;
    prepare(shape);
    return true;
}
