/* Plain device memory and pinned host memory. */
#include "internal.h"

#define SMALL_PAGE 4096

aclError aclrtMalloc(void **pointer, size_t bytes, aclrtMemMallocPolicy policy) {
    ENTER(0);
    REQUIRE_POINTER(pointer);
    REQUIRE(bytes, ACL_ERROR_INVALID_PARAM, "the size is 0");
    REQUIRE((policy & 0xFF) <= ACL_MEM_MALLOC_NORMAL_ONLY_P2P, ACL_ERROR_INVALID_PARAM, "policy %d is not emulated", policy);
    struct backing *backing;
    TRY(new_backing(bytes, current_device(), ACL_MEM_LOCATION_TYPE_DEVICE, &backing));
    uintptr_t address;
    aclError failure = reserve_addresses(0, bytes, &address);
    if (failure) {
        release_backing(backing);
        return failure;
    }
    if (settings.allowed[CLEARED_MEMORY]) memset(backing->bytes, (unsigned char)SCRAMBLE, bytes);
    new_region(address, bytes, ALLOCATED, backing);
    *pointer = (void *)address;
    return 0;
}

aclError aclrtFree(void *address) {
    ENTER(ANYWHERE | RELEASES);
    struct region *region;
    TRY(region_at(address, ALLOCATED, "aclrtMalloc", &region));
    REQUIRE(!has_key(region->backing), INVALID, "%p is still exported; call aclrtIpcMemClose first", address);
    release_addresses(region->address, region->size);
    delete_region(region);
    return released();
}

aclError aclrtMallocHost(void **pointer, size_t bytes) {
    ENTER(0);
    REQUIRE_POINTER(pointer);
    REQUIRE(bytes, ACL_ERROR_INVALID_PARAM, "the size is 0");
    struct backing *backing;
    TRY(new_backing(bytes, current_device(), ACL_MEM_LOCATION_TYPE_HOST, &backing));
    new_region((uintptr_t)backing->bytes, bytes, PINNED, backing);
    *pointer = backing->bytes;
    return 0;
}

aclError aclrtFreeHost(void *address) {
    ENTER(ANYWHERE | RELEASES);
    struct region *region;
    TRY(region_at(address, PINNED, "aclrtMallocHost", &region));
    delete_region(region);
    return released();
}

/* The alias is for kernels, and no copy accepts it, so it only needs addresses. */
aclError aclrtHostRegister(void *address, uint64_t bytes, aclrtHostRegisterType type, void **alias) {
    ENTER(0);
    REQUIRE_POINTER(address && alias);
    REQUIRE(bytes && type == ACL_HOST_REGISTER_MAPPED, ACL_ERROR_INVALID_PARAM, "the size is 0, or the type is not emulated");
    REQUIRE((uintptr_t)address % SMALL_PAGE == 0, ACL_ERROR_RT_ADDR_UNALIGNED, "%p is not aligned to 4 KiB", address);
    REQUIRE(!find_region((uintptr_t)address, bytes), INVALID, "the runtime knows the memory at %p already", address);
    uintptr_t reserved;
    TRY(reserve_addresses(0, bytes, &reserved));
    *alias = new_region((uintptr_t)address, bytes, REGISTERED, NULL)->alias = (void *)reserved;
    return 0;
}

aclError aclrtHostUnregister(void *address) {
    ENTER(RELEASES);
    struct region *region;
    TRY(region_at(address, REGISTERED, "aclrtHostRegister", &region));
    release_addresses((uintptr_t)region->alias, region->size);
    delete_region(region);
    return released();
}

aclError aclrtGetMemInfo(aclrtMemAttr kind, size_t *available, size_t *total) {
    ENTER(0);
    REQUIRE_POINTER(available && total);
    (void)kind; /* these devices have one kind of memory, which answers for all */
    *total = settings.memory_mib << 20;
    *available = memory_available(current_device());
    return 0;
}

aclError aclrtPointerGetAttributes(const void *address, aclrtPtrAttributes *attributes) {
    ENTER(0);
    REQUIRE_POINTER(address && attributes);
    struct region *region = find_region((uintptr_t)address, 1);
    *attributes = (aclrtPtrAttributes){.location.type = ACL_MEM_LOCATION_TYPE_UNREGISTERED, .pageSize = SMALL_PAGE};
    if (!region) return 0;
    attributes->location.type = region->backing ? region->backing->type : ACL_MEM_LOCATION_TYPE_HOST;
    if (attributes->location.type == ACL_MEM_LOCATION_TYPE_DEVICE) {
        attributes->location.id = device_index(region->backing->device);
        attributes->pageSize = HUGE_PAGE;
    }
    return 0;
}
