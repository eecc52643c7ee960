#pragma once
#include <acl/emulator.h>
#include <stdlib.h>

#include "shmem.h"

ACLSHMEM_DEVICE uintptr_t word_at(uintptr_t address) {
    uintptr_t word;
    if (aclemuKernelLoad(&word, (void *)address, sizeof word)) abort();
    return word;
}

ACLSHMEM_DEVICE void aclshmem_int32_p(global<int32_t> symmetric, int32_t value, int pe) {
    const uintptr_t state = 0x17FFBE010000;
    uintptr_t own = word_at(state + offsetof(aclshmem_device_host_state_t, heap_base));
    uintptr_t table = word_at(state + offsetof(aclshmem_device_host_state_t, p2p_device_heap_base));
    uintptr_t remote = word_at(table + pe * sizeof own) + ((uintptr_t)symmetric.address - own);
    if (aclemuKernelStore((void *)remote, &value, sizeof value)) abort();
}

ACLSHMEM_DEVICE void aclshmem_quiet() {}
