/* The devices, and how they are connected. */
#include "internal.h"

#define A2_MESH 8
#define SYNC_REGISTERS UINT64_C(0xFF75000000)

static bool peer_access[MAX_DEVICES][MAX_DEVICES];

enum soc soc(void) { return strstr(settings.soc, "910B") ? A2 : strstr(settings.soc, "910_93") ? A3 : ASCEND_950; }

/* Like the real runtime, reads ASCEND_RT_VISIBLE_DEVICES up to its first invalid entry. */
static int list_visible(int visible[MAX_DEVICES]) {
    const char *list = getenv("ASCEND_RT_VISIBLE_DEVICES");
    int n = 0;
    if (!list) {
        for (; n < (int)settings.devices; n++) visible[n] = n;
        return n;
    }
    for (char *end; n < MAX_DEVICES; list = end + (*end == ',')) {
        unsigned long device = strtoul(list, &end, 10);
        if (end == list || device >= settings.devices || (n && (int)device <= visible[n - 1])) break;
        visible[n++] = device;
    }
    return n;
}

aclError physical_device(int32_t index, int *device) {
    int visible[MAX_DEVICES], n = list_visible(visible);
    REQUIRE(n, ACL_ERROR_RT_NO_DEVICE, "no device is visible");
    REQUIRE(index >= 0 && index < n, ACL_ERROR_RT_INVALID_DEVICEID, "device %d is outside 0..%d", index, n - 1);
    *device = visible[index];
    return 0;
}

/* Returns -1 for a hidden device. */
int device_index(int device) {
    int visible[MAX_DEVICES], index = list_visible(visible) - 1;
    while (index >= 0 && visible[index] != device) index--;
    return index;
}

bool connected(int device, int peer) { return soc() != A2 || device / A2_MESH == peer / A2_MESH; }

bool has_access(int device, int peer) { return device == peer || peer_access[device][peer]; }

void disable_peer_access(int device) { memset(peer_access[device], 0, sizeof peer_access[device]); }

static aclError soc_name(const char **name) {
    static struct counter calls = {.name = "aclrtGetSocName"};
    __attribute__((cleanup(leave))) aclError entry = enter(&calls, QUERY);
    *name = settings.soc;
    return entry;
}

const char *aclrtGetSocName(void) {
    const char *name;
    return soc_name(&name) ? NULL : name;
}

aclError aclrtGetVersion(int32_t *major, int32_t *minor, int32_t *patch) {
    ENTER(QUERY);
    REQUIRE_POINTER(major && minor && patch);
    *major = 1, *minor = release() == CANN_8_5 ? 16 : 17, *patch = 0;
    return 0;
}

aclError aclrtGetRunMode(aclrtRunMode *mode) {
    ENTER(QUERY);
    REQUIRE_POINTER(mode);
    *mode = ACL_HOST;
    return 0;
}

aclError aclrtGetDeviceCount(uint32_t *n) {
    ENTER(QUERY);
    REQUIRE_POINTER(n);
    int visible[MAX_DEVICES];
    *n = list_visible(visible);
    return 0;
}

aclError aclrtGetDeviceInfo(uint32_t index, aclrtDevAttr attribute, int64_t *value) {
    ENTER(QUERY);
    REQUIRE_POINTER(value);
    int device;
    TRY(physical_device(index, &device));
    switch (attribute) {
    case ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE: *value = settings.memory_mib << 20; return 0;
    case ACL_DEV_ATTR_SUPER_POD_DEVICE_ID: *value = settings.server * MAX_DEVICES + device; return 0;
    case ACL_DEV_ATTR_SUPER_POD_SERVER_ID: *value = settings.server; return 0;
    case ACL_DEV_ATTR_SUPER_POD_ID: *value = soc() == A3 ? settings.pod : UINT32_MAX; return 0;
    }
    return REFUSE(INVALID, "attribute %d is not emulated", attribute);
}

aclError aclrtGetPhyDevIdByUserDevId(int32_t index, int32_t *physical) {
    ENTER(QUERY);
    TRY(check_release_has(__func__));
    REQUIRE_POINTER(physical);
    return physical_device(index, physical);
}

aclError aclrtGetUserDevIdByPhyDevId(int32_t physical, int32_t *index) {
    ENTER(QUERY);
    TRY(check_release_has(__func__));
    REQUIRE_POINTER(index);
    REQUIRE(device_index(physical) >= 0, ACL_ERROR_RT_INVALID_DEVICEID, "physical device %d is not visible", physical);
    *index = device_index(physical);
    return 0;
}

/* There are no containers here, so a device's logical number is its physical one. */
aclError aclrtGetLogicDevIdByUserDevId(int32_t index, int32_t *logical) {
    ENTER(QUERY);
    REQUIRE_POINTER(logical);
    return physical_device(index, logical);
}

/* As in every release, this takes the number that aclrtSetDevice takes, and not a logical one. */
aclError aclrtGetPhyDevIdByLogicDevId(int32_t index, int32_t *physical) {
    ENTER(QUERY);
    REQUIRE_POINTER(physical);
    return physical_device(index, physical);
}

aclError aclrtDeviceGetBareTgid(int32_t *pid) {
    ENTER(QUERY);
    REQUIRE_POINTER(pid);
    *pid = getpid();
    return 0;
}

aclError aclrtGetHardwareSyncAddr(void **address) {
    ENTER(0);
    REQUIRE_POINTER(address);
    TRY(assume(SYNC_ADDRESS, "this call in place of rtGetC2cCtrlAddr"));
    *address = (void *)SYNC_REGISTERS;
    return 0;
}

/* The real runtime exports this call, but its public headers do not declare it. */
__attribute__((visibility("default"))) aclError rtGetC2cCtrlAddr(uint64_t *address, uint32_t *length) {
    ENTER(0);
    REQUIRE_POINTER(address && length);
    if (soc() == ASCEND_950) return explain(UNSUPPORTED, "%s has no such address", settings.soc);
    *address = SYNC_REGISTERS, *length = 32;
    return 0;
}

aclError aclrtDeviceCanAccessPeer(int32_t *answer, int32_t index, int32_t peer_index) {
    ENTER(QUERY);
    REQUIRE_POINTER(answer);
    int device, peer;
    TRY(physical_device(index, &device));
    TRY(physical_device(peer_index, &peer));
    REQUIRE(device != peer, ACL_ERROR_INVALID_PARAM, "device %d is not its own peer", index);
    *answer = connected(device, peer);
    return 0;
}

static aclError set_peer_access(int32_t index, bool enabled) {
    int device = current_device(), peer;
    TRY(physical_device(index, &peer));
    REQUIRE(device != peer, ACL_ERROR_INVALID_PARAM, "device %d is not its own peer", index);
    REQUIRE(connected(device, peer), UNSUPPORTED, "physical devices %d and %d have no link", device, peer);
    peer_access[device][peer] = enabled;
    return 0;
}

aclError aclrtDeviceEnablePeerAccess(int32_t peer, uint32_t flags) {
    ENTER(0);
    REQUIRE(!flags, UNSUPPORTED, "flags must be 0");
    return set_peer_access(peer, true);
}

aclError aclrtDeviceDisablePeerAccess(int32_t peer) {
    ENTER(0);
    return set_peer_access(peer, false);
}
