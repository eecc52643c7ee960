#pragma once
#include <stddef.h>
#include <stdint.h>

/* A test defines one of these to imitate another release. */
#ifndef ATTRIBUTES_END
#define ATTRIBUTES_END uint64_t instance_id = 0;
#endif
#ifndef ENGINE_COUNT
#define ENGINE_COUNT 4
#endif
#ifndef PE_LIMIT
#define PE_LIMIT 16384
#endif

#define ACLSHMEM_DEVICE inline
#define SYNC_ARRAY_SIZE 2560
#define SYNC_COUNTER_SIZE 64
#define ACLSHMEM_CORE_SYNC_POOL_SIZE 18432

template <int n> struct opaque { char bytes[n]; };
using aclshmemx_uniqueid_t = opaque<136>;
using aclshmem_team_config_t = opaque<64>;
using aclshmem_handle_t = opaque<4>;
using aclshmem_instance_ctx = opaque<16>;
using aclshmem_prof_block_t = opaque<16384>;
using aclshmem_prof_pe_t = opaque<1048584>;

enum aclshmem_mem_type_t { HOST_SIDE, DEVICE_SIDE };

struct aclshmem_mte_config_t { int64_t start; uint32_t ub_size, sync_id; };
struct aclshmemx_team_t { int mype, start, stride, size, team_idx; uint64_t unread[8]; int pe_mapping[2 * PE_LIMIT]; };

struct aclshmem_device_host_state_t {
    int unread, mype, npes;
    uintptr_t heap_base, host_heap_base, p2p_device_heap_base, unread_tables[2], p2p_host_heap_base, more_unread_tables[2];
    uint8_t topo_list[PE_LIMIT];
    uintptr_t heap_size, team_pools[2048], sync_pool, sync_counter, core_sync_pool, core_sync_counter, flags;
    aclshmem_mte_config_t mte_config, other_engines[ENGINE_COUNT - 1];
    uintptr_t unread_engines[2], profs;
};
