#include "scenario.h"

#include <math.h>
#include <pthread.h>
#include <sys/mman.h>

SCENARIO(cpu_access_faults) { printf("%d\n", *(volatile char *)device_memory(64)); }

SCENARIO(plain_memory) {
    void *none;
    EQUAL(aclrtMalloc(&none, 0, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_INVALID_PARAM);
    EQUAL(strcmp(aclGetRecentErrMsg(), "the size is 0"), 0);
    EQUAL(aclGetRecentErrMsg(), NULL);
    EQUAL(aclrtMalloc(&none, 65UL << 30, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_MEMORY_ALLOCATION);

    char *device = device_memory(100), *pinned = pinned_memory(100), host[200] = "text";
    size_t available, total;
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &available, &total));
    EQUAL(total - available, 100);
    EQUAL((uintptr_t)device % 64, 0);
    EQUAL(load(device), 0xA5A5A5A5A5A5A5A5);
    OK(aclrtMemcpy(device, 100, host, 100, D2H)); /* the addresses decide */
    OK(aclrtMemset(device + 1, 99, 'o', 2));
    OK(aclrtMemcpy(pinned, 100, device, 100, D2H));
    EQUAL(strcmp(pinned, "toot"), 0);
    EQUAL(aclemuCount("bytes.h2d"), 100);
    EQUAL(aclrtMemcpy(device, 99, host, 100, H2D), INVALID);
    EQUAL(aclrtMemcpy(device + 1, 100, host, 100, H2D), INVALID);
    EQUAL(aclrtMemset(host, 8, 0, 8), INVALID);

    const void *pointers[] = {pinned + 5, device + 5, host};
    for (unsigned type = 0; type < 3; type++) {
        aclrtPtrAttributes attributes;
        OK(aclrtPointerGetAttributes(pointers[type], &attributes));
        EQUAL(attributes.location.type, type);
    }
    EQUAL(aclrtFree(pinned), INVALID);
    OK(aclrtFreeHost(pinned));
    OK(aclrtFree(device));
    EQUAL(aclrtFree(device), INVALID);
    EQUAL(aclrtMemcpy(host, 8, device, 8, D2H), INVALID);
}

SCENARIO(cleared_memory) {
    OK(aclemuSet("ACLEMU_ALLOW", "cleared-memory"));
    char *device = device_memory(104);
    EQUAL(load(device), 0);
    EQUAL(load(device + 96), 0);
    OK(aclrtFree(device));
}

SCENARIO(registered_memory) {
    char *host = aligned_alloc(4096, 4096), *device = device_memory(8);
    void *alias;
    EQUAL(aclrtHostRegister(host + 64, 64, ACL_HOST_REGISTER_MAPPED, &alias), ACL_ERROR_RT_ADDR_UNALIGNED);
    OK(aclrtHostRegister(host, 4096, ACL_HOST_REGISTER_MAPPED, &alias));
    EQUAL(aclrtMemcpy(device, 8, alias, 8, D2D), INVALID);
    OK(aclrtMemcpyAsync(device, 8, host, 8, H2D, NULL));
    OK(aclrtSynchronizeDevice());
    EQUAL(aclemuCount("stalls"), 0);
    OK(aclrtHostUnregister(host));
    OK(aclrtFree(device));
}

SCENARIO(two_dimensional_copies) {
    char *device = device_memory(16 * MIB), text[] = "ab.cd.ef.", back[7] = "";
    OK(aclrtMemcpy2d(device, 4, text, 3, 2, 3, H2D));
    OK(aclrtMemcpy2dAsync(device + 64, 2, device, 4, 2, 3, D2D, NULL));
    OK(aclrtMemcpyAsync(back, 6, device + 64, 6, D2H, NULL));
    EQUAL(strcmp(back, "abcdef"), 0);
    EQUAL(aclemuCount("stalls"), 1);
    EQUAL(aclrtMemcpy2d(device + 64, 2, device, 4, 2, 3, D2D), UNSUPPORTED);
    EQUAL(aclrtMemcpy2dAsync(device, 1, device + 64, 4, 2, 3, D2D, NULL), INVALID);
    EQUAL(aclrtMemcpy2dAsync(device, 5000001, device + 8 * MIB, 5000001, 5000001, 1, D2D, NULL), INVALID);
    EQUAL(aclrtMemcpy2dAsync(device, 1, device + 8 * MIB, 1, 1, 5242881, D2D, NULL), INVALID);
    EQUAL(aclrtMemcpy2dAsync(device, 1UL << 63, device, 1, 1, 3, D2D, NULL), INVALID);
    OK(aclrtFree(device));
}

static void *use_without_context(void *context) {
    void *memory;
    EQUAL(aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_RT_CONTEXT_NULL);
    OK(aclrtSetCurrentContext(context));
    OK(aclrtFree(device_memory(8)));
    return NULL;
}

SCENARIO(contexts) {
    uint32_t devices;
    OK(aclrtGetDeviceCount(&devices));
    EQUAL(devices, 8);
    EQUAL(aclrtSetDevice(8), ACL_ERROR_RT_INVALID_DEVICEID);
    EQUAL(aclInit(NULL), ACL_ERROR_REPEAT_INITIALIZE);
    aclrtContext first, second;
    OK(aclrtGetCurrentContext(&first));
    pthread_t thread;
    OK(pthread_create(&thread, NULL, use_without_context, first));
    OK(pthread_join(thread, NULL));

    aclrtStream stream = new_stream();
    char *device = device_memory(16);
    OK(aclrtCreateContext(&second, 1));
    EQUAL(aclrtSynchronizeStream(stream), ACL_ERROR_RT_STREAM_CONTEXT);
    EQUAL(aclrtMemcpyAsync(device, 8, device + 8, 8, D2D, NULL), INVALID);
    OK(aclrtDeviceEnablePeerAccess(0, 0));
    OK(aclrtMemcpyAsync(device, 8, device + 8, 8, D2D, NULL));
    OK(aclrtDestroyContext(second));
    EQUAL(aclrtSetCurrentContext(second), ACL_ERROR_RT_CONTEXT_NULL);
    EQUAL(aclrtDestroyContext(first), INVALID);
    OK(aclrtSetCurrentContext(first));
    OK(aclrtFree(device));

    pid_t child = fork();
    if (!child) _exit(aclrtSetDevice(1) != ACL_ERROR_RT_DRV_INTERNAL_ERROR);
    expect_success_of(child);
}

SCENARIO(crowded_window) {
    OK(aclrtResetDevice(0));
    EQUAL(mmap((void *)(20UL << 40), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 20UL << 40);
    EQUAL(aclrtSetDevice(0), UNSUPPORTED);
    OK(aclemuSet("ACLEMU_ALLOW", "shared-window"));
    OK(aclrtSetDevice(0));
}

SCENARIO(requested_failures) {
    aclrtRunMode mode;
    int32_t device;
    OK(aclemuSet("ACLEMU_FAIL", "aclrtGetRunMode:2=7, aclrtGetDevice:2+, any:7=9"));
    OK(aclrtGetRunMode(&mode));
    EQUAL(aclrtGetRunMode(&mode), 7);
    OK(aclrtGetRunMode(&mode));
    OK(aclrtGetDevice(&device));
    EQUAL(aclrtGetDevice(&device), ACL_ERROR_RT_DRV_INTERNAL_ERROR);
    EQUAL(aclrtGetDevice(&device), ACL_ERROR_RT_DRV_INTERNAL_ERROR);
    EQUAL(aclrtSynchronizeDevice(), 9);
    EQUAL(aclemuCount("injected"), 4);
    OK(aclemuSet("ACLEMU_FAIL", "aclrtFree"));
    EQUAL(aclrtFree(device_memory(8)), ACL_ERROR_RT_DRV_INTERNAL_ERROR);
}

SCENARIO(half_precision) {
    EQUAL(aclFloat16ToFloat(0x3C00) == 1 && aclFloat16ToFloat(0x8001) == -0x1p-24f && aclFloat16ToFloat(0x7BFF) == 65504, 1);
    EQUAL(isnan(aclFloat16ToFloat(aclFloatToFloat16(NAN))) != 0, 1);
    EQUAL(aclFloatToFloat16(65520), 0x7C00);
    EQUAL(aclFloatToFloat16(-INFINITY), 0xFC00);
    for (unsigned half = 0; half < 0x7BFF; half++) {
        float value = aclFloat16ToFloat(half), step = aclFloat16ToFloat(half + 1) - value;
        EQUAL(aclFloatToFloat16(-value), half | 0x8000);
        EQUAL(aclFloatToFloat16(value + step / 2), half + half % 2);
        EQUAL(aclFloatToFloat16(value + step * 0.75f), half + 1);
    }
}
