/* This folder imitates the shape of CANN SHMEM's headers: the paths that ours have too, types that ours define too, macros
 * that rename OpenSHMEM's routines, and device routines whose bodies lie under src. */
#pragma once
#ifdef __CCE_AICORE__
#include "device/shmem_def.h"
#endif
#include "host/shmem_host_def.h"
