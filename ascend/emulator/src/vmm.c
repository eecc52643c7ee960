/* Physical memory, reserved addresses, and sharing by handles. */
#include "internal.h"

struct physical {
    struct object object;
    struct backing *backing;
    struct share share; /* has a record once exported or imported */
    bool huge_hbm;      /* known only to its owner */
};

struct reservation {
    struct object object;
    uintptr_t address;
    uint64_t size;
    bool for_huge_pages;
    int mappings;
    int device; /* these two describe the mappings */
    bool imported;
};

static struct reservation *find_reservation(uintptr_t address) {
    EACH(reservation, reservation, RESERVATION)
        if (address - reservation->address < reservation->size) return reservation;
    return NULL;
}

bool is_reserved(uintptr_t address) { return find_reservation(address); }

static aclError find_physical(aclrtDrvMemHandle handle, struct physical **physical) {
    *physical = find_object(PHYSICAL, handle);
    REQUIRE(*physical, INVALID, "%p is no physical memory, or has been freed", handle);
    return 0;
}

static struct physical *new_physical(struct backing *backing) {
    struct physical *physical = new_object(PHYSICAL, sizeof *physical);
    physical->backing = backing;
    backing->references++;
    return physical;
}

static aclError check_properties(const aclrtPhysicalMemProp *properties, int *device) {
    REQUIRE_POINTER(properties);
    REQUIRE(!properties->handleType && !properties->allocationType, INVALID, "handleType and allocationType must be 0");
    bool hbm = properties->memAttr == ACL_HBM_MEM_HUGE || properties->memAttr == ACL_HBM_MEM_NORMAL;
    if (properties->location.type == ACL_MEM_LOCATION_TYPE_DEVICE && hbm) return physical_device(properties->location.id, device);
    REQUIRE(properties->location.type == ACL_MEM_LOCATION_TYPE_HOST_NUMA && properties->memAttr == ACL_DDR_MEM_P2P_HUGE, INVALID,
            "only ACL_HBM_MEM_HUGE or _NORMAL on a device and ACL_DDR_MEM_P2P_HUGE on a host node are emulated");
    *device = current_device();
    return 0;
}

static aclError check_size(uint64_t bytes) {
    REQUIRE(bytes && bytes % HUGE_PAGE == 0, INVALID, "%" PRIu64 " bytes are no positive multiple of 2 MiB", bytes);
    return 0;
}

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp *properties, aclrtMemGranularityOptions option, size_t *bytes) {
    ENTER(0);
    REQUIRE_POINTER(bytes);
    REQUIRE(option <= ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED, INVALID, "option %d is unknown", option);
    int device;
    TRY(check_properties(properties, &device));
    *bytes = HUGE_PAGE;
    return 0;
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle *handle, size_t bytes, const aclrtPhysicalMemProp *properties, uint64_t flags) {
    ENTER(0);
    REQUIRE_POINTER(handle);
    REQUIRE(!flags, INVALID, "flags must be 0");
    int device;
    TRY(check_properties(properties, &device));
    TRY(check_size(bytes));
    struct backing *backing;
    TRY(new_backing(bytes, device, properties->location.type, &backing));
    if (properties->memAttr == ACL_HBM_MEM_NORMAL) COUNT("bytes.normal_pages", bytes);
    struct physical *physical = new_physical(backing);
    physical->huge_hbm = properties->memAttr == ACL_HBM_MEM_HUGE;
    *handle = physical->object.handle;
    return 0;
}

aclError aclrtFreePhysical(aclrtDrvMemHandle handle) {
    ENTER(RELEASES);
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    if (physical->share.record) close_share(&physical->share);
    release_backing(physical->backing);
    delete_object(physical);
    return released();
}

aclError aclrtReserveMemAddress(void **pointer, size_t bytes, size_t alignment, void *wanted, uint64_t flags) {
    ENTER(0);
    REQUIRE_POINTER(pointer);
    REQUIRE(!alignment && flags <= 1, INVALID, "the alignment must be 0, and flags 0 or 1");
    TRY(check_size(bytes));
    uintptr_t address = (uintptr_t)wanted;
    if (wanted) {
        REQUIRE(soc() != ASCEND_950, UNSUPPORTED, "%s does not let a program choose the address", settings.soc);
        REQUIRE(address >= WINDOW_START && address < WINDOW_END && bytes <= WINDOW_END - address, INVALID, "%p is outside 16 to 24 TiB", wanted);
        REQUIRE(release() > CANN_8_5 || address % GIB == 0, INVALID, "CANN 8.5 needs %p aligned to 1 GiB", wanted);
        REQUIRE(address % (bytes < GIB ? HUGE_PAGE : GIB) == 0, ACL_ERROR_RT_ADDR_UNALIGNED, "%p is not aligned", wanted);
        TRY(assume(FIXED_ADDRESS, "an address of the program's choice"));
    }
    TRY(reserve_addresses(address, bytes, &address));
    struct reservation *reservation = new_object(RESERVATION, sizeof *reservation);
    reservation->address = address, reservation->size = bytes;
    reservation->for_huge_pages = flags;
    *pointer = (void *)address;
    return 0;
}

aclError aclrtReleaseMemAddress(void *address) {
    ENTER(RELEASES);
    struct reservation *reservation = find_reservation((uintptr_t)address);
    REQUIRE(reservation && reservation->address == (uintptr_t)address, INVALID, "%p is not from aclrtReserveMemAddress", address);
    REQUIRE(!reservation->mappings, INVALID, "%p is still mapped; call aclrtUnmapMem first", address);
    release_addresses(reservation->address, reservation->size);
    delete_object(reservation);
    return released();
}

aclError aclrtMapMem(void *pointer, size_t bytes, size_t offset, aclrtDrvMemHandle handle, uint64_t flags) {
    ENTER(0);
    uintptr_t address = (uintptr_t)pointer;
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    struct backing *backing = physical->backing;
    REQUIRE(!offset && !flags && bytes == backing->size, INVALID, "only a whole allocation can be mapped, with flags 0");
    REQUIRE(address % HUGE_PAGE == 0, ACL_ERROR_RT_ADDR_UNALIGNED, "%p is not aligned to 2 MiB", pointer);
    struct reservation *reservation = find_reservation(address);
    REQUIRE(reservation && bytes <= reservation->address + reservation->size - address, INVALID, "%zu bytes at %p are not reserved", bytes, pointer);
    REQUIRE(!find_region(address, bytes), INVALID, "%p is mapped already", pointer);
    REQUIRE(!reservation->mappings || (reservation->device == backing->device && reservation->imported == backing->imported), INVALID,
            "one reservation may not mix the memory of two devices, or own and imported memory");
    REQUIRE(release() > CANN_8_5 || !physical->huge_hbm || reservation->for_huge_pages, INVALID,
            "CANN 8.5 maps huge pages only at addresses that were reserved with flags 1");
    reservation->mappings++;
    reservation->device = backing->device, reservation->imported = backing->imported;
    struct region *region = new_region(address, bytes, MAPPED, backing);
    region->has_access = physical->share.other_server;
    region->sealed = backing->type == ACL_MEM_LOCATION_TYPE_HOST_NUMA && !backing->imported;
    return 0;
}

aclError aclrtUnmapMem(void *address) {
    ENTER(RELEASES);
    struct region *region;
    TRY(region_at(address, MAPPED, "aclrtMapMem", &region));
    find_reservation(region->address)->mappings--;
    delete_region(region);
    return released();
}

aclError aclrtMemSetAccess(void *address, size_t bytes, aclrtMemAccessDesc *access, size_t n) {
    ENTER(0);
    struct region *region;
    TRY(region_at(address, MAPPED, "aclrtMapMem", &region));
    REQUIRE(bytes == region->size && access && n, INVALID, "access is set for a whole mapping");
    for (size_t i = 0; i < n; i++) {
        REQUIRE(access[i].flags == ACL_RT_MEM_ACCESS_FLAGS_READWRITE && access[i].location.type == ACL_MEM_LOCATION_TYPE_DEVICE,
                UNSUPPORTED, "only a device's full access is emulated");
        int device;
        TRY(physical_device(access[i].location.id, &device));
    }
    region->sealed = false;
    return 0;
}

static aclError check_type(aclrtMemSharedHandleType type) {
    REQUIRE(type == ACL_MEM_SHARE_HANDLE_TYPE_DEFAULT || type == ACL_MEM_SHARE_HANDLE_TYPE_FABRIC, INVALID, "handle type %d is unknown", type);
    REQUIRE(type == ACL_MEM_SHARE_HANDLE_TYPE_DEFAULT || soc() == A3, UNSUPPORTED, "%s has no fabric handles", settings.soc);
    return 0;
}

static aclError export_physical(aclrtDrvMemHandle handle, uint64_t flags, aclrtMemSharedHandleType type, void *token) {
    REQUIRE_POINTER(token);
    REQUIRE(flags <= 1, INVALID, "flags are 0 or 1");
    TRY(check_type(type));
    struct physical *physical;
    TRY(find_physical(handle, &physical));
    REQUIRE(!physical->share.record, INVALID, "memory is exported once, and only by its owner");
    physical->share = (struct share){.backing = physical->backing, .size = physical->backing->size};
    TRY(export_share(&physical->share, (enum share_type)type, flags));
    if (type == ACL_MEM_SHARE_HANDLE_TYPE_FABRIC) memset(token, 0, sizeof(aclrtMemFabricHandle));
    memcpy(token, &physical->share.token, sizeof(uint64_t));
    return 0;
}

/* Sets physical to NULL if this process has neither exported nor imported the token. */
static aclError read_token(const void *bytes, aclrtMemSharedHandleType type, uint64_t *token, struct physical **physical) {
    REQUIRE_POINTER(bytes);
    TRY(check_type(type));
    memcpy(token, bytes, sizeof *token);
    *physical = NULL;
    EACH(physical, known, PHYSICAL)
        if (known->share.record && known->share.token == *token) *physical = known;
    return 0;
}

static aclError admit_to_physical(const void *bytes, aclrtMemSharedHandleType type, const int32_t *pids, size_t n) {
    uint64_t token;
    struct physical *physical;
    TRY(read_token(bytes, type, &token, &physical));
    REQUIRE(physical, INVALID, "this process has no such export");
    return admit(&physical->share, pids, n);
}

static aclError import_physical(const void *bytes, aclrtMemSharedHandleType type, aclrtDrvMemHandle *handle) {
    REQUIRE_POINTER(handle);
    uint64_t token;
    struct physical *physical;
    TRY(read_token(bytes, type, &token, &physical));
    REQUIRE(!physical, INVALID, "this process has exported or imported the handle already");
    struct share share;
    TRY(import_share(token, (enum share_type)type, &share));
    int owner = share.backing->device;
    if (!share.other_server && share.backing->type == ACL_MEM_LOCATION_TYPE_DEVICE && !has_access(current_device(), owner)) {
        close_share(&share);
        return REFUSE(INVALID, "the memory is on physical device %d, which needs aclrtDeviceEnablePeerAccess", owner);
    }
    physical = new_physical(share.backing);
    physical->share = share;
    *handle = physical->object.handle;
    return 0;
}

aclError aclrtMemExportToShareableHandle(aclrtDrvMemHandle handle, aclrtMemHandleType type, uint64_t flags, uint64_t *token) {
    ENTER(0);
    REQUIRE(type == ACL_MEM_HANDLE_TYPE_NONE, INVALID, "the handle type must be 0");
    return export_physical(handle, flags, ACL_MEM_SHARE_HANDLE_TYPE_DEFAULT, token);
}

aclError aclrtMemExportToShareableHandleV2(aclrtDrvMemHandle handle, uint64_t flags, aclrtMemSharedHandleType type, void *token) {
    ENTER(0);
    return export_physical(handle, flags, type, token);
}

aclError aclrtMemSetPidToShareableHandle(uint64_t token, int32_t *pids, size_t n) {
    ENTER(0);
    return admit_to_physical(&token, ACL_MEM_SHARE_HANDLE_TYPE_DEFAULT, pids, n);
}

aclError aclrtMemSetPidToShareableHandleV2(void *token, aclrtMemSharedHandleType type, int32_t *pids, size_t n) {
    ENTER(0);
    return admit_to_physical(token, type, pids, n);
}

aclError aclrtMemImportFromShareableHandle(uint64_t token, int32_t index, aclrtDrvMemHandle *handle) {
    ENTER(0);
    REQUIRE(index == device_index(current_device()), UNSUPPORTED, "only an import to the current device is emulated");
    return import_physical(&token, ACL_MEM_SHARE_HANDLE_TYPE_DEFAULT, handle);
}

aclError aclrtMemImportFromShareableHandleV2(void *token, aclrtMemSharedHandleType type, uint64_t flags, aclrtDrvMemHandle *handle) {
    ENTER(0);
    REQUIRE(!flags, INVALID, "flags must be 0");
    return import_physical(token, type, handle);
}
