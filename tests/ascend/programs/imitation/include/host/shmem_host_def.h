#pragma once
#include "host_device/shmem_common_types.h"

struct aclshmem_init_optional_attr_t { int version = 0, engines = 1, timeouts[3] = {120, 120, 120}, socket = 0; };

struct aclshmemx_init_attr_t {
    int my_pe, n_pes;
    char ip_port[64] = "";
    uint64_t local_mem_size;
    aclshmem_init_optional_attr_t option_attr;
    void *comm_args = nullptr;
    ATTRIBUTES_END
};

extern "C" {
int aclshmemx_init_attr(unsigned, aclshmemx_init_attr_t *);
int aclshmem_finalize(void);
void *aclshmem_malloc(size_t);
void aclshmem_barrier_all(void);
}

#define shmem_finalize aclshmem_finalize
#define shmem_malloc aclshmem_malloc
