/* The device heap of an NPU, added to a job that shmem_init has started. */
#include "device.h"

#include <acl/acl.h>
#include <aclshmem.h>

#include "suite.h"

void device_begin(void) {
    static aclshmemx_uniqueid_t id;
    aclshmemx_init_attr_t attributes = {.option_attr = {0, ACLSHMEM_DATA_OP_MTE, 120, 120, 120, 0}};
    CHECK_EQUAL(aclInit(NULL), 0);
    CHECK_EQUAL(aclrtSetDevice(me), 0);
    if (me == 0) CHECK_EQUAL(aclshmemx_get_uniqueid(&id), 0);
    shmem_barrier_all();
    if (me != 0) shmem_getmem(&id, &id, sizeof id, 0);
    CHECK_EQUAL(aclshmemx_set_attr_uniqueid_args(me, npes, 32 * MIB, &id, &attributes), 0);
    CHECK_EQUAL(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_UNIQUEID, &attributes), 0);
}

void device_end(void) {
    CHECK_EQUAL(aclshmem_finalize(), 0);
    CHECK_EQUAL(aclrtResetDevice(me), 0);
    CHECK_EQUAL(aclFinalize(), 0);
}

void *device_allocate(size_t bytes) { return aclshmem_calloc(1, bytes); }

void device_store(void *device, const void *host, size_t bytes) { CHECK_EQUAL(aclrtMemcpy(device, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE), 0); }
void device_load(void *host, const void *device, size_t bytes) { CHECK_EQUAL(aclrtMemcpy(host, bytes, device, bytes, ACL_MEMCPY_DEVICE_TO_HOST), 0); }
