/* A large transfer between devices is one copy, of which the host sees nothing. */
#include "support.h"

enum { BYTES = 64 << 20, LAST = BYTES / 4 - 1 };

static uint64_t host_bytes(void) { return aclemuCount("bytes.h2d") + aclemuCount("bytes.d2h") + aclemuCount("bytes.h2h"); }

#define ONE_COPY(call, arrival, from) { \
    store(source, ++turn + 100 * me); \
    store(source + LAST, -turn - 100 * me); \
    aclshmem_barrier_all(); \
    uint64_t copies = aclemuCount("copies.d2d"), bytes = aclemuCount("bytes.d2d"), through_host = host_bytes(); \
    call; \
    CHECK(aclrtSynchronizeStream(stream) == 0); \
    aclshmem_barrier_all(); \
    CHECK(aclemuCount("copies.d2d") == copies + 1 && aclemuCount("bytes.d2d") == bytes + BYTES && host_bytes() == through_host); \
    CHECK(load(arrival) == turn + 100 * from && load(arrival + LAST) == -turn - 100 * from); \
}

int main(void) {
    take_device();
    aclshmemx_init_attr_t attr = attributes();
    attr.local_mem_size = 2 * BYTES;
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr) == 0);
    int32_t *source = aclshmem_malloc(BYTES), *dest = aclshmem_malloc(BYTES), turn = 0;
    aclrtStream stream;
    CHECK(aclrtCreateStream(&stream) == 0);
    ONE_COPY(aclshmem_putmem(dest, source, BYTES, next), dest, previous)
    ONE_COPY(aclshmem_int32_get_nbi(dest, source, BYTES / 4, next), dest, next)
    ONE_COPY(aclshmemx_putmem_on_stream(dest, source, BYTES, next, stream), dest, previous)
    ONE_COPY(shmem_putmem(dest, source, BYTES, next), dest, previous)
    CHECK(aclrtDestroyStream(stream) == 0 && aclemuCount("stalls") == 0);
    end();
}
