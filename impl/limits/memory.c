/* Serves the Go runtime's requests for memory, which begin before any Go code can run.
 *
 * The runtime reserves 1.1 GiB for tables that describe all addresses, and 64 MiB at a time for its heap. It then maps
 * the few pages that it uses. ulimit -v counts reservations in full, so under that limit they are not made: the runtime
 * gets addresses that nothing else will take, and only the pages count. */
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rlimits.h"

/* The tables go just below the lowest address at which Go starts its heap. The program's heap and the kernel's choices
 * grow from points so far away that a process with a scarce address space cannot reach them. */
#define TABLES_START (252ul << 30)
#define TABLES_END (256ul << 30)
#define SCARCE (64ul << 30)

bool gs_address_space_is_scarce(void) { return gs_soft_limit(RLIMIT_AS) < SCARCE; }

/* Returns the mapping's address, or an error number as the runtime expects. A lack of memory would be fatal there. */
static uintptr_t map(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    void *mapped = mmap(address, size, protection, flags, file, offset);
    if (mapped != MAP_FAILED) return (uintptr_t)mapped;
    if (errno == ENOMEM || errno == EAGAIN) gs_fail_for_memory(size, errno);
    return (uintptr_t)errno;
}

static uintptr_t map_if_free(void *address, size_t size, int protection) {
    uintptr_t mapped = map(address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (mapped == (uintptr_t)address || mapped < (uintptr_t)getpagesize()) return mapped;
    munmap((void *)mapped, size); /* before Linux 4.17 the address is only a hint */
    return EEXIST;
}

static uintptr_t assign_table(size_t size) {
    static uintptr_t next = TABLES_START;
    uintptr_t address = __atomic_fetch_add(&next, size, __ATOMIC_RELAXED);
    if (address + size > TABLES_END) gs_fail_for_memory(size, ENOMEM);
    return address;
}

/* Another Go runtime in the process may have its heap there already, and ours then tries another address. */
static uintptr_t assign_heap(void *address) {
    size_t page = (size_t)getpagesize();
    uintptr_t probe = map_if_free(address, page, PROT_NONE);
    if (probe == (uintptr_t)address) munmap(address, page);
    return probe;
}

uintptr_t __wrap_x_cgo_mmap(void *address, uintptr_t size, int32_t protection, int32_t flags, int32_t file, uint32_t offset) {
    static enum { UNDECIDED, RESERVE, ASSIGN } policy; /* the first call comes while the runtime has one thread */
    if (policy == UNDECIDED) policy = gs_address_space_is_scarce() ? ASSIGN : RESERVE;
    if (policy == ASSIGN && flags & MAP_ANONYMOUS) {
        if (flags & MAP_FIXED) return map_if_free(address, size, protection);
        if (protection == PROT_NONE) return address ? assign_heap(address) : assign_table(size);
    }
    return map(address, size, protection, flags, file, offset);
}
