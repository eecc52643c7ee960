/* What differs between releases. These scenarios run under each. */
#include "scenario.h"

#include <dlfcn.h>

static int before(const char *release) { return strcmp(getenv("ACLEMU_RELEASE"), release) < 0; }

SCENARIO(release_symbols) {
    int32_t major, minor, patch, physical;
    OK(aclrtGetVersion(&major, &minor, &patch));
    EQUAL(minor, before("9.0") ? 16 : 17);
    EQUAL(dlsym(RTLD_DEFAULT, "aclrtGetPhyDevIdByUserDevId") == NULL, before("9.1"));
    EQUAL(dlerror() != NULL, before("9.1"));
    setenv("ASCEND_RT_VISIBLE_DEVICES", "0,4", 1);
    OK(aclrtGetPhyDevIdByLogicDevId(1, &physical));
    EQUAL(physical, 4);
    EQUAL(aclemuSet("ACLEMU_RELEASE", before("9.1") ? "9.1" : "8.5"), ACL_ERROR_INVALID_PARAM);
}

SCENARIO(release_copies) {
    char *device = device_memory(MIB), *pinned = pinned_memory(MIB);
    aclrtStream stream = new_stream();
    aclError unaligned = before("9.1") ? ACL_ERROR_RT_ADDR_UNALIGNED : 0, empty = before("9.1") ? INVALID : 0;
    OK(aclrtMemcpyAsync(device + 64, 3, pinned + 128, 3, H2D, stream));
    EQUAL(aclrtMemcpyAsync(device + 32, 64, pinned, 64, H2D, stream), unaligned);
    EQUAL(aclrtMemcpyAsync(device + 256, 64, device + 1, 64, D2D, stream), unaligned);
    OK(aclrtMemcpy2dAsync(device, 64, pinned, 128, 8, 2, H2D, stream));
    EQUAL(aclrtMemcpy2dAsync(device, 64, pinned, 8, 8, 2, H2D, stream), unaligned);
    EQUAL(aclrtMemcpy2dAsync(device + 256, 64, device, 64, 8, 2, D2D, stream), before("9.0") ? ACL_ERROR_INVALID_PARAM : 0);
    EQUAL(aclrtMemcpy2dAsync(device, 64, pinned, 64, 8, 2, H2D, NULL), before("9.0") ? INVALID : 0);
    OK(aclrtSynchronizeDevice());
    OK(aclrtMemcpy(device + 1, 3, pinned + 2, 3, H2D));
    OK(aclrtMemcpy2d(device + 1, 5, pinned + 2, 3, 3, 2, H2D));
    EQUAL(aclrtMemcpy(device, 1, pinned, 0, H2D), empty);
    EQUAL(aclrtMemcpyAsync(device, 1, pinned, 0, H2D, stream), empty);
    EQUAL(aclrtMemset(device, 1, 0, 0), empty);
    OK(aclrtDestroyStream(stream));
    OK(aclrtFreeHost(pinned));
    OK(aclrtFree(device));
}

SCENARIO(release_reservations) {
    aclrtPhysicalMemProp huge = {.memAttr = ACL_HBM_MEM_HUGE, .location = {0, ACL_MEM_LOCATION_TYPE_DEVICE}};
    aclrtDrvMemHandle memory;
    void *address;
    OK(aclrtMallocPhysical(&memory, 2 * MIB, &huge, 0));
    for (int flags = 0; flags < 2; flags++) {
        OK(aclrtReserveMemAddress(&address, 2 * MIB, 0, NULL, flags));
        aclError refusal = before("9.0") && !flags ? INVALID : 0;
        EQUAL(aclrtMapMem(address, 2 * MIB, 0, memory, 0), refusal);
        if (!refusal) OK(aclrtUnmapMem(address));
        OK(aclrtReleaseMemAddress(address));
    }
    OK(aclrtFreePhysical(memory));
    OK(aclemuSet("ACLEMU_ALLOW", "fixed-address"));
    EQUAL(aclrtReserveMemAddress(&address, 2 * MIB, 0, (void *)((20UL << 40) + 2 * MIB), 0), before("9.0") ? INVALID : 0);
    if (!before("9.0")) OK(aclrtReleaseMemAddress(address));
}
