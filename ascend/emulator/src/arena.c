/* The bytes behind all of a process's device memory: one sparse memfd, which has no name and ends with its users.
 * Offsets are never reused. */
#include "internal.h"

static int arena = -1, backings;
static uint64_t arena_size, in_use[MAX_DEVICES];

int arena_descriptor(void) { return arena; }

uint64_t memory_available(int device) {
    uint64_t total = settings.memory_mib << 20;
    return total - MIN(total, in_use[device]);
}

static void close_if_empty(void) {
    if (backings || arena < 0) return;
    close(arena);
    arena = -1;
}

static void *extend_arena(uint64_t size) {
    if (arena < 0) {
        arena = memfd_create("npu-emulator", MFD_CLOEXEC);
        arena_size = SHARE_SLOTS * LARGEST_HOST_PAGE;
    }
    if (arena < 0 || ftruncate(arena, arena_size + size)) return MAP_FAILED;
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena, arena_size);
}

aclError new_backing(uint64_t size, int device, aclrtMemLocationType type, struct backing **backing) {
    uint64_t available = memory_available(device);
    if (type == ACL_MEM_LOCATION_TYPE_DEVICE && size > available)
        return explain(EXHAUSTED, "%" PRIu64 " bytes do not fit in the device's free %" PRIu64 " (ACLEMU_MEMORY_MIB)", size, available);
    if (size > WINDOW_END - WINDOW_START) return explain(EXHAUSTED, "%" PRIu64 " bytes do not fit in the host", size);
    void *bytes = extend_arena(size);
    if (bytes == MAP_FAILED) {
        explain(EXHAUSTED, "the host cannot provide %" PRIu64 " bytes: %m", size);
        close_if_empty();
        return EXHAUSTED;
    }
    madvise(bytes, size, MADV_DONTDUMP);
    *backing = allocate(sizeof **backing);
    **backing = (struct backing){.bytes = bytes, .size = size, .offset = arena_size, .device = device, .type = type};
    arena_size += roundup(size, LARGEST_HOST_PAGE);
    backings++;
    if (type == ACL_MEM_LOCATION_TYPE_DEVICE) in_use[device] += size;
    return 0;
}

void release_backing(struct backing *backing) {
    if (!backing || --backing->references > 0) return;
    if (!backing->imported) {
        if (!backing->in_use_elsewhere) madvise(backing->bytes, backing->size, MADV_REMOVE);
        if (backing->type == ACL_MEM_LOCATION_TYPE_DEVICE) in_use[backing->device] -= backing->size;
        backings--;
        close_if_empty();
    }
    munmap(backing->bytes, backing->size);
    free(backing);
}
