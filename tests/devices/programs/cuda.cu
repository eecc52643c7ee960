/* The cases on NVIDIA GPUs, real or emulated. */
#include <cuda_runtime.h>
#include <nvshmem.h>

#if __has_include(<gpuemu.h>)
#include <gpuemu.h>
#define EMULATED true
#else
#define EMULATED false
#define gpuemu_set(name, value) ((void)(value), 0)
#define gpuemu_count(name) 0
#endif

#include "cases.h"

static cudaStream_t copying;

int vendor::kind() { return SHMEMX_DEVICE_CUDA; }
int vendor::other_kind() { return SHMEMX_DEVICE_ASCEND; }

int vendor::begin() {
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1); /* so that a gate holds back no other stream */
    int count;
    SUCCEEDS(cudaGetDeviceCount(&count));
    int index = (me + 1) % count;
    SUCCEEDS(cudaSetDevice(index));
    copying = (cudaStream_t)create_stream();
    return index;
}

int vendor::current_device() {
    int index;
    SUCCEEDS(cudaGetDevice(&index));
    return index;
}

void *vendor::allocate(size_t bytes, bool pinned) {
    void *block;
    SUCCEEDS(pinned ? cudaMallocHost(&block, bytes) : cudaMalloc(&block, bytes));
    return block;
}

void vendor::release(void *block, bool pinned) { SUCCEEDS(pinned ? cudaFreeHost(block) : cudaFree(block)); }

shmemx_stream_t vendor::create_stream() {
    cudaStream_t created;
    SUCCEEDS(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
    return created;
}

void vendor::copy_on(shmemx_stream_t on, void *dest, const void *source, size_t bytes) {
    SUCCEEDS(cudaMemcpyAsync(dest, source, bytes, cudaMemcpyDefault, (cudaStream_t)on));
}

void vendor::copy_now(void *dest, const void *source, size_t bytes) {
    copy_on(copying, dest, source, bytes);
    SUCCEEDS(cudaStreamSynchronize(copying));
}

void vendor::call_on(shmemx_stream_t on, void (*function)(void *), void *argument) {
    SUCCEEDS(cudaLaunchHostFunc((cudaStream_t)on, function, argument));
}

void vendor::while_capturing(shmemx_stream_t on, const std::function<void()> &work) {
    cudaGraph_t graph;
    SUCCEEDS(cudaStreamBeginCapture((cudaStream_t)on, cudaStreamCaptureModeGlobal));
    work();
    SUCCEEDS(cudaStreamEndCapture((cudaStream_t)on, &graph));
    SUCCEEDS(cudaGraphDestroy(graph));
}

void *vendor::open_own_heap(size_t bytes) {
    nvshmem_init();
    return nvshmem_malloc(bytes);
}

void vendor::close_own_heap(void *block) {
    nvshmem_free(block);
    nvshmem_finalize();
}

bool vendor::is_emulated() { return EMULATED; }

void vendor::fail(Calls calls) {
    const char *names[] = {"", "cuMemcpyAsync", "cuEventQuery"};
    SUCCEEDS(gpuemu_set("GPUEMU_FAIL", names[calls]));
}

/* The runtime loads the program's own module late, and keeps it. */
uint64_t vendor::live_objects() { return gpuemu_count("live") - gpuemu_count("live.module"); }
uint64_t vendor::pointer_queries() { return gpuemu_count("cuPointerGetAttributes"); }
