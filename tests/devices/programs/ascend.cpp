/* The cases on emulated Ascend NPUs. */
#include <acl/emulator.h>

#include "cases.h"

int vendor::kind() { return SHMEMX_DEVICE_ASCEND; }
int vendor::other_kind() { return SHMEMX_DEVICE_CUDA; }

int vendor::begin() {
    SUCCEEDS(aclInit(nullptr));
    SUCCEEDS(aclrtSetDevice(me + 1));
    SUCCEEDS(aclrtSynchronizeStream(nullptr)); /* makes the default stream, before objects are counted */
    return me + 1;
}

int vendor::current_device() {
    int32_t index;
    SUCCEEDS(aclrtGetDevice(&index));
    return index;
}

void *vendor::allocate(size_t bytes, bool pinned) {
    void *block;
    SUCCEEDS(pinned ? aclrtMallocHost(&block, bytes) : aclrtMalloc(&block, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return block;
}

void vendor::release(void *block, bool pinned) { SUCCEEDS(pinned ? aclrtFreeHost(block) : aclrtFree(block)); }

shmemx_stream_t vendor::create_stream() {
    aclrtStream created;
    SUCCEEDS(aclrtCreateStream(&created));
    return created;
}

void vendor::copy_on(shmemx_stream_t on, void *dest, const void *source, size_t bytes) {
    SUCCEEDS(aclrtMemcpyAsync(dest, bytes, source, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE, on));
}

void vendor::copy_now(void *dest, const void *source, size_t bytes) { SUCCEEDS(aclrtMemcpy(dest, bytes, source, bytes, ACL_MEMCPY_DEFAULT)); }

void vendor::call_on(shmemx_stream_t on, void (*function)(void *), void *argument) { SUCCEEDS(aclrtLaunchHostFunc(on, function, argument)); }

void vendor::while_capturing(shmemx_stream_t on, const std::function<void()> &work) {
    aclmdlRI graph;
    SUCCEEDS(aclmdlRICaptureBegin(on, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    work();
    SUCCEEDS(aclmdlRICaptureEnd(on, &graph));
    SUCCEEDS(aclmdlRIDestroy(graph));
}

void *vendor::open_own_heap(size_t bytes) {
    aclshmemx_init_attr_t attributes = ACLSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.my_pe = me;
    attributes.n_pes = pes;
    attributes.local_mem_size = bytes;
    SUCCEEDS(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes));
    return aclshmem_malloc(bytes);
}

void vendor::close_own_heap(void *block) {
    aclshmem_free(block);
    SUCCEEDS(aclshmem_finalize());
}

bool vendor::is_emulated() { return true; }

void vendor::fail(Calls calls) {
    const char *names[] = {"", "aclrtMemcpy", "aclrtQueryEventStatus"};
    SUCCEEDS(aclemuSet("ACLEMU_FAIL", names[calls]));
}

uint64_t vendor::live_objects() { return aclemuCount("live") + aclemuCount("live.init"); }
uint64_t vendor::pointer_queries() { return aclemuCount("aclrtPointerGetAttributes"); }
