/* The symmetric blocks with their models: allocation, and a PE's own loads and stores. */
#include <stdio.h>

#include "model.h"

/* The fixed blocks are of the job's kinds of memory, and hold any two ranges. The others come and go on the heap. */
enum { FIXED_BLOCKS = 2, BLOCKS = 7, FIXED_SIZE = 3 * LARGEST_RANGE };

static struct block blocks[BLOCKS];

static struct range whole(struct block *block) { return (struct range){block, 0, block->size}; }

bool overlap(struct range a, struct range b) { return a.block == b.block && a.offset < b.offset + b.size && b.offset < a.offset + a.size; }

/* Most ranges lie at an end of their block, so that steps often meet and an overrun reaches a neighbour. */
struct range random_range(size_t size, size_t alignment) {
    struct block *block;
    do block = &blocks[random_below(BLOCKS)];
    while (block->size < size || !block->size);
    size_t last = block->size - size;
    size_t offset = random_below(last + 1);
    if (one_in(2)) offset %= 128;
    else if (one_in(4)) offset = last;
    return (struct range){block, offset / alignment * alignment, size};
}

const char *name_of(struct range range) {
    static char names[2][64];
    static unsigned calls;
    char *name = names[calls++ % 2];
    snprintf(name, sizeof names[0], "%zu bytes at %zu of block %td", range.size, range.offset, range.block - blocks);
    return name;
}

void check_range(const char *what, struct range range, int pe) {
    static char found[FIXED_SIZE];
    if (pe != me) return;
    load(found, address_of(range), range.size);
    expect_bytes(&step, what, found, model_of(range, pe), range.size);
}

void check_all_memory(void) {
    for (struct block *block = blocks; block < blocks + BLOCKS; block++)
        if (block->size) check_range(name_of(whole(block)), whole(block), me);
}

/* Other PEs are sure to see a store only after a quiet on the default context. */
void store_random(struct range range, int pe) {
    struct access access = {.kind = WRITES, .origin = pe, .target = pe, .team = world, .range = range};
    order_before(access);
    fill(model_of(range, pe), range.size, random_word());
    if (pe == me) store(address_of(range), model_of(range, pe), range.size);
    record(access);
}

void step_store(void) {
    int pe = random_member(world);
    struct range range = random_range(random_size(1, LARGEST_RANGE), 1);
    describe("PE %d stores %s", pe, name_of(range));
    store_random(range, pe);
}

void step_load(void) {
    int pe = random_member(world);
    struct range range = random_range(random_size(1, LARGEST_RANGE), 1);
    struct access access = {.kind = READS, .origin = pe, .target = pe, .range = range};
    describe("PE %d loads %s", pe, name_of(range));
    order_before(access);
    check_range("the data", range, pe);
    record(access);
}

/* Keeps the model's contents as far as they reach, and gives it zeros beyond. */
static void resize_model(struct block *block, size_t size) {
    for (int pe = 0; pe < npes; pe++) {
        block->model[pe] = realloc(block->model[pe], size + 1);
        CHECK(block->model[pe] != NULL);
        if (size > block->size) memset(block->model[pe] + block->size, 0, size - block->size);
    }
    block->size = size;
}

static void store_everywhere(struct range range) {
    for (int pe = 0; pe < npes; pe++) store_random(range, pe);
}

void begin_memory(void) {
    for (struct block *block = blocks; block < blocks + FIXED_BLOCKS; block++) {
        block->address = symmetric(FIXED_SIZE);
        resize_model(block, FIXED_SIZE);
        store_everywhere(whole(block));
    }
}

static struct block *random_heap_slot(void) { return &blocks[FIXED_BLOCKS + random_below(BLOCKS - FIXED_BLOCKS)]; }

static size_t random_block_size(void) { return one_in(2) ? 1 + random_below(FIXED_SIZE) : random_size(1, FIXED_SIZE); }

void step_allocate(void) {
    enum { MALLOC, CALLOC, ALIGN, WAYS };
    struct block *block = random_heap_slot();
    if (block->size) return;
    size_t size = random_block_size();
    size_t way = random_below(WAYS);
    size_t alignment = way == ALIGN ? (size_t)WORD << random_below(12) : WORD;
    describe("%s of %zu bytes as block %td", (const char *[]){"malloc", "calloc", "align"}[way], size, block - blocks);
    switch (way) {
    case MALLOC: block->address = shmem_malloc(size); break;
    case CALLOC: block->address = shmem_calloc(size, 1); break;
    default: block->address = shmem_align(alignment, size);
    }
    EXPECT(block->address != NULL, true);
    EXPECT((uintptr_t)block->address % alignment, 0);
    note_barrier();
    resize_model(block, size);
    if (way != CALLOC) store_everywhere(whole(block));
}

void step_reallocate(void) {
    struct block *block = random_heap_slot();
    size_t old_size = block->size;
    size_t size = random_block_size();
    if (!old_size || size == old_size) return;
    describe("realloc of block %td from %zu to %zu bytes", block - blocks, old_size, size);
    complete_accesses_to(block);
    block->address = shmem_realloc(block->address, size);
    EXPECT(block->address != NULL, true);
    note_barrier();
    resize_model(block, size);
    if (size > old_size) store_everywhere((struct range){block, old_size, size - old_size});
}

void step_free(void) {
    struct block *block = random_heap_slot();
    if (!block->size) return;
    describe("free of block %td", block - blocks);
    complete_accesses_to(block);
    shmem_free(block->address);
    note_barrier();
    resize_model(block, 0);
}
