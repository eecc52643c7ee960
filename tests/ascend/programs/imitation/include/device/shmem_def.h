#pragma once
#include "host_device/shmem_common_types.h"

/* Overloads on the address space are imitated by a type. */
template <class T> struct global { T *address; };

ACLSHMEM_DEVICE void aclshmem_int32_p(global<int32_t> symmetric, int32_t value, int pe);
#define shmem_int32_p aclshmem_int32_p
#define shmem_quiet aclshmem_quiet

#include "bodies.hpp"
