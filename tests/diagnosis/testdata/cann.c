/* The checking mode, profiles and reports, through CANN's interface. */
#include <acl/acl.h>
#include <aclshmem.h>

#include "cases.h"

static aclrtStream stream;

static int32_t *start_device(void) {
    start();
    aclshmemx_init_attr_t attributes = ACLSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.my_pe = me, attributes.n_pes = PES, attributes.local_mem_size = 2 << 20;
    EXPECT(aclInit(NULL) == 0 && aclrtSetDevice(me) == 0 && aclrtCreateStream(&stream) == 0);
    EXPECT(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes) == 0);
    return aclshmem_calloc(16, sizeof(int32_t));
}

#define DEVICE_CASE(name, ...)                              \
    BARE_CASE(name) {                                       \
        int32_t *words = start_device();                    \
        __VA_ARGS__;                                        \
        EXPECT(aclrtSynchronizeStream(stream) == 0);        \
        aclshmem_barrier_all();                             \
        EXPECT(aclshmem_finalize() == 0);                   \
        shmem_finalize();                                   \
    }

DEVICE_CASE(overrun, if (me == 2) aclshmem_int32_put(words + 8, words, 9, 0))
DEVICE_CASE(overrun_on_stream, if (me == 2) aclshmemx_putmem_on_stream(words + 8, words, 36, 0, stream))
DEVICE_CASE(never_signalled, if (me == 2) aclshmem_signal_wait_until(words, ACLSHMEM_CMP_EQ, 3))
DEVICE_CASE(unfinished_get, int32_t value = 1; aclshmem_int32_get_nbi(&value, words, 1, right); EXPECT(value == 0))
DEVICE_CASE(traffic, aclshmem_int32_put(words + 8, words, 3, right); aclshmemx_putmem_on_stream(words + 11, words, 20, right, stream))

/* CANN's transfers to one PE keep their order. */
DEVICE_CASE(legal_order, {
    static int32_t values[] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (int i = 0; i < 8; i++) aclshmem_int32_put_nbi(words, &values[i], 1, right);
    EXPECT(aclshmem_int32_g(words, right) == 8);
})
