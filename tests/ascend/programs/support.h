/* What the programs share. Each runs under shmemrun, with one emulated device for each PE. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <acl/emulator.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEAP_SIZE (8UL << 20)

/* Every type of the waits, which with double are those of the transfers. */
#define WAIT_TYPES(X) \
    X(float, float) X(char, char) X(int8, int8_t) X(int16, int16_t) X(int32, int32_t) X(int64, int64_t) \
    X(uint8, uint8_t) X(uint16, uint16_t) X(uint32, uint32_t) X(uint64, uint64_t)

static int me, pes, next, previous;

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)

static inline void check(int holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: PE %d: %s does not hold\n", file, line, me, what);
        exit(99);
    }
}

static inline void find_place(void) {
    me = atoi(getenv("SHMEMRUN_RANK"));
    pes = atoi(getenv("SHMEMRUN_SIZE"));
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
}

static inline void take_device(void) {
    find_place();
    CHECK(aclInit(NULL) == 0);
    CHECK(aclrtSetDevice(me) == 0);
}

static inline void release_device(void) {
    CHECK(aclrtResetDevice(me) == 0);
    CHECK(aclFinalize() == 0);
    printf("PE %d of %d passed\n", me, pes);
}

/* With neither an address nor an id, the job is the launcher's. */
static inline aclshmemx_init_attr_t attributes(void) {
    aclshmemx_init_attr_t attr = ACLSHMEMX_INIT_ATTR_INITIALIZER;
    attr.my_pe = me;
    attr.n_pes = pes;
    attr.local_mem_size = HEAP_SIZE;
    return attr;
}

static inline void start(void) {
    aclshmemx_init_attr_t attr = attributes();
    if (getenv("ENGINES")) attr.option_attr.data_op_engine_type = (data_op_engine_type_t)atoi(getenv("ENGINES"));
    if (getenv("PATIENCE")) attr.option_attr.control_operation_timeout = (uint32_t)atoi(getenv("PATIENCE"));
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr) == 0);
}

static inline void begin(void) {
    take_device();
    start();
}

static inline void end(void) {
    CHECK(aclshmem_finalize() == 0);
    release_device();
}

/* Copies between any mix of host and device memory, without the library. */
static inline void copy(void *to, const void *from, size_t bytes) {
    CHECK(aclrtMemcpy(to, bytes, from, bytes, ACL_MEMCPY_DEFAULT) == 0);
}

static inline void store(int32_t *word, int32_t value) { copy(word, &value, sizeof value); }

static inline int32_t load(const int32_t *word) {
    int32_t value;
    copy(&value, word, sizeof value);
    return value;
}

static inline void *device_memory(size_t bytes) {
    void *memory;
    CHECK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST) == 0);
    return memory;
}

/* Passes a number round the ring of the current instance, which shows that its heap works. */
static inline void check_ring(void) {
    int rank = aclshmem_my_pe(), size = aclshmem_n_pes();
    int32_t *word = (int32_t *)aclshmem_calloc(1, sizeof *word);
    CHECK(word != NULL);
    aclshmem_int32_p(word, 100 + rank, (rank + 1) % size);
    aclshmem_barrier_all();
    CHECK(load(word) == 100 + (rank + size - 1) % size);
    aclshmem_free(word);
}

#endif
