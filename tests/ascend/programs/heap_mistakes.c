/* Makes each mistake with the heap that CANN SHMEM's programs survive, and checks after each that the heap still works.
 * It takes 3 PEs or more. */
#include "support.h"

enum { LARGE = 1 << 16 };

static int32_t *block, *other;

/* PE 0 heads the messages of each mistake, which may come from any PE. */
static void announce(const char *mistake) {
    aclshmem_barrier_all();
    if (me == 0) fprintf(stderr, "== %s\n", mistake);
    aclshmem_barrier_all();
}

/* A new block is at one offset on all PEs, and is neither of the two that must still be allocated. */
static void check_heap(void) {
    check_ring();
    int32_t *fresh = aclshmem_malloc(LARGE), offset = (int32_t)(fresh - block);
    CHECK(fresh && fresh != block && fresh != other);
    store(block, offset);
    aclshmem_barrier_all();
    CHECK(aclshmem_int32_g(block, next) == offset);
    aclshmem_free(fresh);
}

#define MISTAKE(name) for (int made = (announce(name), 0); !made; made = 1, check_heap())

static void allocations(void) {
    MISTAKE("unequal sizes") CHECK(!aclshmem_malloc(me == 1 ? 2048 : 4096));
    MISTAKE("unequal counts") CHECK(!aclshmem_calloc(me == 0 ? 1 : 2, 8));
    MISTAKE("too much on one PE") CHECK(!aclshmem_calloc(me == 1 ? SIZE_MAX : 1, 2));
    MISTAKE("unequal alignments") CHECK(!aclshmem_align(me == 1 ? 128 : 256, 8));
    MISTAKE("bad alignment") CHECK(!aclshmem_align(24, 8));
    MISTAKE("bad alignment on one PE") CHECK(!aclshmem_align(me == 1 ? 24 : 32, 8));
    MISTAKE("unequal heaps") CHECK(!aclshmemx_malloc(8, me == 1 ? HOST_SIDE : DEVICE_SIDE));
    MISTAKE("bad heap on one PE") CHECK(!aclshmemx_malloc(8, me == 2 ? 7 : DEVICE_SIDE));
}

static void frees(void) {
    int32_t *freed = aclshmem_malloc(8), on_stack;
    aclshmem_free(freed);
    MISTAKE("double free") aclshmem_free(freed);
    MISTAKE("double free on one PE") aclshmem_free(me == 1 ? freed : block);
    MISTAKE("inner free") aclshmemx_free(block + 1, DEVICE_SIDE);
    MISTAKE("inner free on one PE") aclshmem_free(me == 2 ? block + 1 : block);
    MISTAKE("foreign pointer on one PE") aclshmem_free(me == 0 ? &on_stack : block);
    MISTAKE("unequal blocks") aclshmem_free(me == 1 ? other : block);
}

int main(void) {
    begin();
    block = aclshmem_malloc(LARGE);
    other = aclshmem_malloc(LARGE);
    allocations();
    frees();
    MISTAKE("none") {
        CHECK(!aclshmem_malloc(0));
        if (me == 1) CHECK(!aclshmem_malloc(0));
        aclshmem_free(NULL);
        if (me == 1) aclshmem_free(NULL);
        aclshmem_free(aclshmem_malloc(8));
        aclshmem_free(other);
        other = NULL;
    }
    CHECK(aclshmem_finalize() == 0);
    if (me == 0) {
        fputs("== free after finalize\n", stderr);
        aclshmem_free(block);
    }
    release_device();
}
