/* Every transfer, with a local buffer in device memory and then in host memory. */
#include "support.h"

enum { BYTES = 512, COUNT = 7, BLANK = 0xEE, DEST_STRIDE = 3, SOURCE_STRIDE = 2, NEIGHBOUR = 0x5A5A5A5A };

static void *symmetric, *local;
static int32_t *words; /* a signal, and a neighbour that a signal of the wrong width would change */
static int turn;

static unsigned char pattern(int pe, size_t i) { return (unsigned char)(i * 7 + (size_t)pe * 31 + (size_t)turn); }

static void prepare(void *dest, void *source) {
    unsigned char bytes[BYTES];
    turn++;
    memset(bytes, BLANK, BYTES);
    copy(dest, bytes, BYTES);
    for (size_t i = 0; i < BYTES; i++) bytes[i] = pattern(me, i);
    copy(source, bytes, BYTES);
    copy(words, (int32_t[]){5, NEIGHBOUR}, 8);
    aclshmem_barrier_all();
}

/* Checks that dest holds the elements of a PE's source, and nothing else. */
static void expect(const char *call, const void *dest, int from, size_t width, size_t dest_stride, size_t source_stride) {
    unsigned char got[BYTES], want[BYTES];
    memset(want, BLANK, BYTES);
    for (size_t i = 0; i < COUNT * width; i++) {
        want[i / width * dest_stride * width + i % width] = pattern(from, i / width * source_stride * width + i % width);
    }
    copy(got, dest, BYTES);
    check(memcmp(got, want, BYTES) == 0, call, __FILE__, __LINE__);
}

#define PUT(routine, width) \
    prepare(symmetric, local); \
    routine(symmetric, local, COUNT, next); \
    aclshmem_barrier_all(); \
    expect(#routine, symmetric, previous, width, 1, 1);

#define GET(routine, width, completion) \
    prepare(local, symmetric); \
    routine(local, symmetric, COUNT, next); \
    completion; \
    expect(#routine, local, next, width, 1, 1); \
    aclshmem_barrier_all();

#define SIGNAL(routine, width, op, result) \
    prepare(symmetric, local); \
    routine(symmetric, local, COUNT, (void *)words, -8, op, next); \
    aclshmem_signal_wait_until(words, ACLSHMEM_CMP_LT, 0); \
    expect(#routine, symmetric, previous, width, 1, 1); \
    CHECK(load(words) == result && load(words + 1) == NEIGHBOUR); \
    aclshmem_barrier_all();

#define CONTIGUOUS(put, get, signal, width) \
    PUT(put, width) \
    PUT(put##_nbi, width) \
    GET(get, width, (void)0) \
    GET(get##_nbi, width, aclshmem_sync_all()) \
    SIGNAL(signal, width, ACLSHMEM_SIGNAL_SET, -8) \
    SIGNAL(signal##_nbi, width, ACLSHMEM_SIGNAL_ADD, -3)

#define STRIDED(put, get, width) \
    prepare(symmetric, local); \
    put(symmetric, local, DEST_STRIDE, SOURCE_STRIDE, COUNT, next); \
    aclshmem_barrier_all(); \
    expect(#put, symmetric, previous, width, DEST_STRIDE, SOURCE_STRIDE); \
    prepare(local, symmetric); \
    get(local, symmetric, DEST_STRIDE, SOURCE_STRIDE, COUNT, next); \
    expect(#get, local, next, width, DEST_STRIDE, SOURCE_STRIDE); \
    aclshmem_barrier_all();

#define TYPED(name, type) { \
    CONTIGUOUS(aclshmem_##name##_put, aclshmem_##name##_get, aclshmem_##name##_put_signal, sizeof(type)) \
    STRIDED(aclshmem_##name##_iput, aclshmem_##name##_iget, sizeof(type)) \
    aclshmem_##name##_p(symmetric, (type)(-100 - me), next); \
    CHECK(aclshmem_##name##_g(symmetric, next) == (type)(-100 - me)); \
    aclshmem_barrier_all(); \
    type arrived; \
    copy(&arrived, symmetric, sizeof arrived); \
    CHECK(arrived == (type)(-100 - previous)); \
}

#define SIZED(bits) \
    CONTIGUOUS(aclshmem_put##bits, aclshmem_get##bits, aclshmem_put##bits##_signal, bits / 8) \
    STRIDED(aclshmem_iput##bits, aclshmem_iget##bits, bits / 8)

static void transfer(void *buffer) {
    local = buffer;
    WAIT_TYPES(TYPED)
    TYPED(double, double)
    SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128)
    CONTIGUOUS(aclshmem_putmem, aclshmem_getmem, aclshmemx_putmem_signal, 1)
}

int main(void) {
    begin();
    symmetric = aclshmem_malloc(BYTES);
    words = aclshmem_malloc(8);
    unsigned char on_host[BYTES];
    void *on_device = device_memory(BYTES);
    transfer(on_device);
    transfer(on_host);

    symmetric = aclshmemx_malloc(BYTES, HOST_SIDE);
    CHECK(symmetric != NULL);
    local = on_device;
    TYPED(int64, int64_t)
    CHECK(aclrtFree(on_device) == 0);
    end();
}
