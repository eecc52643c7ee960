#include "collective.h"

#include <stdio.h>

#include "group.h"

enum { GUARD = 64, CAPACITY = 3 * MIB };

struct collective call;

/* Bytes in a block, on both sides of a cache line, of the most that rides with the flags, and of a chunk. */
static const size_t many_sizes[] = {
    1, 8, 9, 24, 32, 33, 40, 48, 49, 56, 57, 64, 65, 248, 256, 264, 680, 1016, 1024, 1032, 1984, 2016, 2040, 2048, 2056, 4096, 4104, 16392, 70001, 600011,
};

static struct {
    int form;
    enum reduction reduction;
    struct type type;
    const char *text;
    struct group group;
    uint64_t serial;
    size_t step, count, offset, source_bytes, dest_bytes;
    bool in_place, pending;
} trial;

static char *dest_window, *source_window, *got, *want, *sent, *scratch;

static int pattern(void) { return trial.form & PATTERN; }
static bool has(int form) { return (trial.form & form) != 0; }
static bool sends_blocks(void) { return (pattern() >= ALLTOALL && pattern() <= ALLTOALLV) || pattern() == REDUCE_SCATTER; }
static uint64_t pair_seed(int from, int to) { return mix(mix(trial.serial, (uint64_t)trial.group.start), (uint64_t)(from * MAX_PES + to)); }

/* How many elements rank from has for rank to. Where counts may differ, a quarter are zero. */
static size_t block_count(int from, int to) {
    if (pattern() != COLLECT && pattern() != ALLTOALLV) return trial.count;
    uint64_t random = pair_seed(from, pattern() == COLLECT ? 0 : to);
    return (size_t[]){0, trial.count, trial.count, (trial.count + 2) / 3}[random % 4];
}

static void make_block(char *at, int from, int to) {
    uint64_t seed = pair_seed(from, sends_blocks() ? to : 0);
    if (trial.reduction == NO_REDUCTION) fill(at, block_count(from, to) * trial.type.width, seed);
    else make_operands(trial.type, trial.reduction, from, trial.group.size, seed, at, trial.count);
}

/* Writes a block into a window, starting at an element and leaving stride elements from each to the next. */
static void place_block(char *window, size_t first, ptrdiff_t stride, int from, int to) {
    size_t width = trial.type.width, count = block_count(from, to);
    char *at = window + trial.offset + first * (size_t)stride * width;
    make_block(stride == 1 ? at : scratch, from, to);
    for (size_t i = 0; stride > 1 && i < count; i++) memcpy(at + i * (size_t)stride * width, scratch + i * width, width);
}

void collective_start(int form, enum reduction reduction, struct type type, const char *text) {
    if (dest_window == NULL) {
        dest_window = symmetric(CAPACITY), source_window = symmetric(CAPACITY);
        call.sync = symmetric(SHMEM_SYNC_SIZE * sizeof(long)), call.work = symmetric(CAPACITY / 2);
        for (int i = 0; i < SHMEM_SYNC_SIZE; i++) store_long(call.sync + i, SHMEM_SYNC_VALUE);
        got = malloc(CAPACITY), want = malloc(CAPACITY), sent = malloc(CAPACITY), scratch = malloc((size_t)npes * CAPACITY);
    }
    trial.form = form, trial.reduction = reduction, trial.type = type, trial.text = text, trial.step = 0;
}

static bool choose_size(size_t step) {
    size_t width = trial.type.width, fixed_steps = trial.reduction == NO_REDUCTION ? 3 : 5;
    uint64_t random = mix(trial.serial, 1);
    if (step < fixed_steps) {
        trial.count = step == 0 ? 0 : (step % 2 ? 2 : 2100 / width) + random % 9;
        trial.in_place = step > 2;
        return true;
    }
    if (!has(MANY_SIZES) || step - fixed_steps >= LENGTH(many_sizes)) return false;
    size_t bytes = many_sizes[step - fixed_steps], room = (CAPACITY - 4 * KIB) / (size_t)npes / (pattern() == ALLTOALLS ? 3 : 1);
    if (bytes > room && (sends_blocks() || pattern() == COLLECT || pattern() == FCOLLECT)) bytes = room - 16;
    trial.count = (bytes + width - 1) / width;
    trial.in_place = trial.reduction != NO_REDUCTION && random % 2;
    return true;
}

/* Lays out the blocks. For alltoallv they lie backwards in the source and have gaps in the destination. */
static void lay_out(void) {
    int size = trial.group.size, rank = trial.group.rank;
    size_t source_end = 0, dest_end = 0, gap = pattern() == ALLTOALLV && trial.count > 0;
    for (int i = 0; i < size; i++) {
        int to = pattern() == ALLTOALLV ? size - 1 - i : i;
        call.source_offsets[to] = sends_blocks() ? source_end : 0;
        call.source_counts[to] = block_count(rank, to);
        source_end = call.source_offsets[to] + call.source_counts[to];
        call.dest_offsets[i] = pattern() == BROADCAST || trial.reduction != NO_REDUCTION ? 0 : dest_end + gap;
        call.dest_counts[i] = block_count(i, rank);
        dest_end = call.dest_offsets[i] + call.dest_counts[i];
    }
    trial.source_bytes = trial.offset + source_end * (size_t)call.source_stride * trial.type.width + GUARD;
    trial.dest_bytes = trial.in_place ? trial.source_bytes : trial.offset + dest_end * (size_t)call.dest_stride * trial.type.width + GUARD;
    CHECK(trial.source_bytes <= CAPACITY && trial.dest_bytes <= CAPACITY);
}

static void choose_arguments(void) {
    uint64_t random = mix(trial.serial, 2);
    struct group *group = &trial.group;
    call.team = group->team, call.start = group->start, call.log_stride = group->log_stride, call.size = group->size;
    call.root = (int)(random % (uint64_t)group->size);
    call.count = pattern() == COLLECT ? block_count(group->rank, 0) : trial.count;
    call.dest_stride = pattern() == ALLTOALLS ? 1 + (ptrdiff_t)(random >> 8 & 0xff) % 3 : 1;
    call.source_stride = pattern() == ALLTOALLS ? 1 + (ptrdiff_t)(random >> 16 & 0xff) % 3 : 1;
    call.status = has(ACTIVE_SET) ? 0 : -1;
    trial.offset = GUARD + (random >> 24 & 3) * trial.type.width;
    lay_out();
    call.source = source_window + trial.offset;
    call.dest = trial.in_place ? call.source : dest_window + trial.offset;
    if (trial.in_place && pattern() == REDUCE_SCATTER && random >> 63) call.dest = (char *)call.source + (size_t)group->rank * trial.count * trial.type.width;
    if (trial.count == 0) call.source = call.dest = NULL;
}

/* Destinations must be ready everywhere before any PE calls, but a source need only be ready on its own PE. */
static void prepare(void) {
    struct group *group = &trial.group;
    choose_arguments();
    fill(sent, trial.source_bytes, mix(trial.serial, 3));
    for (int to = 0; to < (sends_blocks() ? group->size : 1); to++) place_block(sent, call.source_offsets[to], call.source_stride, group->rank, to);
    if (trial.in_place) memcpy(want, sent, trial.source_bytes);
    else fill(want, trial.dest_bytes, mix(trial.serial, 4));
    store(trial.in_place ? source_window : dest_window, want, trial.dest_bytes);
    shmem_sync_all();
    if (has(MANY_SIZES) && mix(trial.serial, 5) % (uint64_t)(2 * group->size) == (uint64_t)group->rank) sleep_microseconds(300);
    if (!trial.in_place) store(source_window, sent, trial.source_bytes);
}

static void model_movement(void) {
    int rank = trial.group.rank;
    if (pattern() != BROADCAST)
        for (int from = 0; from < trial.group.size; from++) place_block(want, call.dest_offsets[from], call.dest_stride, from, rank);
    else if (!has(ACTIVE_SET) || rank != call.root) place_block(want, 0, 1, call.root, rank);
}

static void model_reduction(void) {
    int rank = trial.group.rank, blocks = pattern() == INCLUSIVE_SCAN ? rank + 1 : pattern() == EXCLUSIVE_SCAN ? rank : trial.group.size;
    size_t at = trial.in_place ? (size_t)((char *)call.dest - source_window) : trial.offset;
    /* A reduce_scatter in place may use the rest of its source as it likes. */
    if (trial.in_place) memcpy(want + trial.offset, got + trial.offset, trial.source_bytes - trial.offset - GUARD);
    for (int from = 0; from < blocks; from++) make_block(scratch + (size_t)from * trial.count * trial.type.width, from, rank);
    combine(trial.type, trial.reduction, want + at, scratch, blocks, trial.count);
    normalise(trial.type, got + at, trial.count);
}

static void verify(void) {
    char what[512];
    snprintf(what, sizeof what, "%s, %zu elements%s from byte %zu, as rank %d of %d in %s", trial.text, trial.count,
             trial.in_place ? " in place" : "", trial.offset, trial.group.rank, trial.group.size, trial.group.name);
    if (call.status != 0) FAIL("%s returned %d", what, call.status);
    load(got, source_window, trial.source_bytes);
    /* The source is free for reuse, which a peer that still reads it will now notice. */
    memset(scratch, 0xee, trial.source_bytes);
    store(source_window, scratch, trial.source_bytes);
    if (!trial.in_place) {
        check_bytes(what, got, sent, trial.source_bytes);
        load(got, dest_window, trial.dest_bytes);
    }
    if (trial.reduction == NO_REDUCTION) model_movement();
    else if (trial.count > 0) model_reduction();
    check_bytes(what, got, want, trial.dest_bytes);
    if (has(ACTIVE_SET)) {
        long sync[SHMEM_SYNC_SIZE];
        load(sync, call.sync, sizeof sync);
        for (size_t i = 0; i < LENGTH(sync); i++) CHECK_EQUAL(sync[i], SHMEM_SYNC_VALUE);
    }
}

bool collective_next(void) {
    if (trial.pending) verify();
    trial.pending = false;
    for (trial.serial++; choose_size(trial.step++); trial.serial++) {
        trial.group = (has(ACTIVE_SET) ? choose_active_set : choose_team)(mix(trial.serial, 0));
        if (trial.group.rank >= 0) {
            prepare();
            return trial.pending = true;
        }
        shmem_sync_all();
    }
    return false;
}
