/* CANN's routines with errors that return, in a job that shmem_init shares. PATIENCE is short. */
#include <shmemx.h>

#include "support.h"

static int got(int code, const char *text) {
    char message[1024];
    return shmemx_get_error(message, sizeof message) == code && strstr(message, text);
}

int main(void) {
    shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    aclshmem_barrier_all();
    CHECK(got(SHMEMX_ERR_ARGUMENT, "called before aclshmemx_init_attr"));
    shmem_init();
    begin();
    aclrtStream stream;
    CHECK(aclrtCreateStream(&stream) == 0);
    int32_t *word = aclshmem_calloc(1, sizeof *word);

    CHECK(!aclshmem_malloc(me == 1 ? 64 : 128) && got(SHMEMX_ERR_MISMATCH, "sizes differ"));
    CHECK(!aclshmem_malloc(4 * HEAP_SIZE) && got(SHMEMX_ERR_SYSTEM, "returns NULL"));
    CHECK(aclshmemx_instance_ctx_set(13) != 0 && got(SHMEMX_ERR_ARGUMENT, "no instance 13"));
    aclshmemx_signal_op_on_stream(word, 1, ACLSHMEM_SIGNAL_SET, pes, stream);
    CHECK(got(SHMEMX_ERR_ARGUMENT, "target PE"));
    check_ring();

    /* A finalize that fails leaves both interfaces initialised, and a cancellation frees the stream. */
    aclshmemx_signal_wait_until_on_stream(word, ACLSHMEM_CMP_EQ, 1, stream);
    CHECK(aclshmem_finalize() == ACLSHMEM_TIMEOUT_ERROR && got(SHMEMX_ERR_TIMEOUT, "still pending"));
    shmemx_cancel();
    CHECK(aclrtSynchronizeStream(stream) == 0 && aclrtDestroyStream(stream) == 0);
    CHECK(got(SHMEMX_ERR_CANCELLED, "aclshmemx_signal_wait_until_on_stream"));
    check_ring();
    CHECK(aclshmem_finalize() == 0);
    shmem_barrier_all();
    shmem_finalize();
    CHECK(shmemx_get_error(NULL, 0) == 0);
    release_device();
}
