/* The symmetric heap, and the queries about addresses. */
#include <stdio.h>

#include "suite.h"

static long turn, delivered, initialised = 41, zeroed[3];
static const long constants[] = {3, 1, 4, 1, 5};

static bool all_zero(const char *block, size_t bytes) { return block[0] == 0 && memcmp(block, block + 1, bytes - 1) == 0; }

/* A put may follow an allocation at once. The block then holds the left PE's data for this seed. */
static void fill_from_left(char *block, size_t bytes, uint64_t seed) {
    char *data = malloc(bytes);
    CHECK(block != NULL && (uintptr_t)block % _Alignof(max_align_t) == 0);
    fill(data, bytes, mix(seed, (uint64_t)me));
    shmem_putmem(block, data, bytes, right);
    shmem_barrier_all();
    free(data);
}

static void check_filled(const char *what, const char *block, size_t bytes, uint64_t seed) {
    char *want = malloc(bytes);
    fill(want, bytes, mix(seed, (uint64_t)left));
    check_bytes(what, block, want, bytes);
    free(want);
}

static void *allocate(size_t way, size_t bytes) {
    switch (way % 6) {
    case 0: return shmem_malloc(bytes);
    case 1: return shmalloc(bytes);
    case 2: return shmem_calloc(bytes, 1);
    case 3: return shmem_malloc_with_hints(bytes, (long[]){0, SHMEM_MALLOC_ATOMICS_REMOTE, SHMEM_MALLOC_SIGNAL_REMOTE}[way / 6 % 3]);
    case 4: return shmem_realloc(NULL, bytes);
    default: return shrealloc(NULL, bytes);
    }
}

static void try_blocks_side_by_side(void) {
    static const size_t sizes[] = {1, 7, 16, 17, 4095, 4097, 70001};
    char *blocks[42];
    size_t capacity, before, during, after, total = 0;
    shmemx_query_heap(&capacity, &before);
    for (size_t i = 0; i < LENGTH(blocks); i++) {
        total += sizes[i % 7];
        fill_from_left(blocks[i] = allocate(i, sizes[i % 7]), sizes[i % 7], i);
    }
    shmemx_query_heap(&capacity, &during);
    for (size_t turn = 0; turn < LENGTH(blocks); turn++) {
        size_t i = turn * 5 % LENGTH(blocks);
        check_filled("a block among others", blocks[i], sizes[i % 7], i);
        if (i % 3 == 0) shmem_free(blocks[i]);
        else if (i % 3 == 1) shfree(blocks[i]);
        else CHECK(shmem_realloc(blocks[i], 0) == NULL);
    }
    shmemx_query_heap(&capacity, &after);
    CHECK(during >= before + total && during <= capacity && after == before);
}

/* The PEs call one after the other, so a barrier inside would never end. */
static void try_nothing(void) {
    shmem_long_wait_until(&turn, SHMEM_CMP_EQ, me);
    for (size_t way = 0; way < 6; way++) CHECK(allocate(way, 0) == NULL);
    CHECK(shmem_calloc(8, 0) == NULL && shmem_align(64, 0) == NULL && shmemalign(64, 0) == NULL);
    shmem_free(NULL);
    shfree(NULL);
    if (right != 0) shmem_long_atomic_set(&turn, right, right);
    shmem_barrier_all();
}

static void try_implied_barriers(void) {
    lag(0);
    shmem_long_p(&delivered, 1, right);
    long *block = shmem_malloc(sizeof *block);
    CHECK_EQUAL(delivered, 1);
    *block = 77;
    shmem_barrier_all();
    lag(0);
    CHECK_EQUAL(shmem_long_g(block, right), 77);
    shmem_long_p(&delivered, 2, right);
    shmem_free(block);
    CHECK_EQUAL(delivered, 2);
}

/* calloc clears memory that was used before, and does so before a peer can write to it. */
static void try_clearing(size_t bytes) {
    char *block = shmem_malloc(bytes);
    memset(block, 0xff, bytes);
    shmem_free(block);
    lag(npes - 1);
    block = shmem_calloc(bytes / 4, 4);
    shmem_char_p(block + bytes - 1, 5, right);
    shmem_barrier_all();
    CHECK(all_zero(block, bytes - 1) && block[bytes - 1] == 5);
    shmem_free(block);
}

static void try_alignment(void) {
    void *obstacle = shmem_malloc(24);
    for (size_t alignment = sizeof(void *); alignment <= 8 * MIB; alignment *= 4) {
        char *block = shmem_align(alignment, 100), *old_style = shmemalign(2 * alignment, 100);
        CHECK((uintptr_t)block % alignment == 0 && (uintptr_t)old_style % (2 * alignment) == 0);
        fill_from_left(block, 100, 1);
        fill_from_left(old_style, 100, 2);
        check_filled("an aligned block", block, 100, 1);
        shmem_free(block);
        shmem_free(old_style);
    }
    shmem_free(obstacle);
}

static void try_resizing(void) {
    static const size_t sizes[] = {100, 101, 5000, 5000, 40, 3 * MIB, 3 * MIB + 1, 70000, 1};
    char *block = shmem_malloc(sizes[0]), *obstacles[LENGTH(sizes)] = {NULL};
    for (size_t i = 1; i < LENGTH(sizes); i++) {
        if (i % 3 != 0) obstacles[i] = shmem_malloc(sizes[i - 1]);
        fill_from_left(block, sizes[i - 1], i);
        lag((int)i % npes);
        block = (i % 2 ? shmem_realloc : shrealloc)(block, sizes[i]);
        CHECK(block != NULL);
        check_filled("a resized block", block, sizes[i] < sizes[i - 1] ? sizes[i] : sizes[i - 1], i);
        shmem_barrier_all();
    }
    for (size_t i = 0; i < LENGTH(obstacles); i++) shmem_free(obstacles[i]);
    shmem_free(block);
}

static void try_too_much(void) {
    char *block = shmem_malloc(1000);
    fill_from_left(block, 1000, 9);
    CHECK(shmem_malloc((size_t)1 << 60) == NULL && shmem_malloc(SIZE_MAX) == NULL && shmem_align(4096, SIZE_MAX - 100) == NULL);
    CHECK(shmem_calloc(SIZE_MAX / 2 + 2, 2) == NULL);
    CHECK(shmem_realloc(block, SIZE_MAX - 7) == NULL);
    check_filled("a block that could not grow", block, 1000, 9);
    shmem_free(block);
}

/* Any pointer must work, and one to a heap block within the shared team must exist. */
static void try_pointers(long *object, bool on_heap) {
    *object = 1000 + me;
    shmem_barrier_all();
    CHECK(shmem_ptr(object, me) == object);
    for (int pe = 0; pe < npes; pe++) {
        long *direct = shmem_ptr(object, pe);
        CHECK_EQUAL(shmem_addr_accessible(object, pe), 1);
        CHECK(shmem_team_ptr(reversed_team, object, reversed(pe)) == direct);
        if (on_heap) CHECK_EQUAL(direct != NULL, shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0);
        if (direct) CHECK_EQUAL(*direct, 1000 + pe);
    }
    CHECK(shmem_team_ptr(SHMEM_TEAM_INVALID, object, 0) == NULL);
    CHECK(!shmem_addr_accessible(object, -1) && !shmem_addr_accessible(object, npes));
    shmem_barrier_all();
    long *direct = shmem_ptr(object, right);
    if (direct) *direct = -me;
    else shmem_long_p(object, -me, right);
    shmem_barrier_all();
    CHECK_EQUAL(*object, -left);
}

static void try_addresses(void) {
    static long local_static;
    long on_stack, *private = malloc(sizeof *private), *block = shmem_malloc(3 * sizeof *block);
    CHECK_EQUAL(shmem_long_g(&initialised, right), 41);
    CHECK_EQUAL(shmem_long_g(&constants[2], right), 4);
    shmem_barrier_all();
    try_pointers(block + 2, true);
    try_pointers(&initialised, false);
    try_pointers(&zeroed[2], false);
    try_pointers(&local_static, false);
    /* The object that stdout points to belongs to the C library. */
    void *asymmetric[] = {&on_stack, private, stdout, NULL};
    for (size_t i = 0; i < LENGTH(asymmetric); i++) CHECK_EQUAL(shmem_addr_accessible(asymmetric[i], right), 0);
    shmem_free(block);
    free(private);
}

/* What needs no accelerator. tests/devices has the rest. */
static void try_without_a_device(void) {
    int kind, index;
    CHECK_EQUAL(shmemx_device_query(&kind, &index), 0);
    CHECK_EQUAL(kind, SHMEMX_DEVICE_NONE);
    CHECK_EQUAL(shmemx_device_synchronize(SHMEMX_NO_STREAM), 0);
    CHECK(shmemx_device_malloc(0) == NULL);
    shmemx_device_free(NULL);
    shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    CHECK_EQUAL(shmemx_device_select(SHMEMX_DEVICE_NONE, 0), SHMEMX_ERR_ARGUMENT);
    CHECK_EQUAL(shmemx_get_error(NULL, 0), SHMEMX_ERR_ARGUMENT);
    CHECK(shmemx_device_calloc(1, 8) == NULL);
    CHECK_EQUAL(shmemx_get_error(NULL, 0), SHMEMX_ERR_ARGUMENT);
    shmemx_set_error_mode(SHMEMX_ERRORS_FATAL);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    try_blocks_side_by_side();
    try_nothing();
    try_implied_barriers();
    try_clearing(100);
    try_clearing(5 * MIB + 12);
    try_alignment();
    try_resizing();
    try_too_much();
    try_addresses();
    try_without_a_device();
    return suite_end();
}
