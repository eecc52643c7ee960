/* Provokes the same error at several levels, and then with a logger of its own, which with an argument hears the job end. */
#include "support.h"

static void logger(int level, const char *message) {
    /* A logger may call the library. */
    printf("logged %d on PE %d: %s\n", level, aclshmem_my_pe(), message);
}

int main(int argc, char **argv) {
    take_device();
    CHECK(aclshmemx_instance_ctx_set(11) != 0);
    CHECK(aclshmemx_set_log_level(4) == 0);
    CHECK(aclshmemx_instance_ctx_set(12) != 0);
    CHECK(aclshmemx_set_log_level(5) == (getenv("SHMEM_LOG_LEVEL") ? 0 : ACLSHMEM_INVALID_VALUE));
    CHECK(aclshmemx_set_log_level(1) == 0 && aclshmemx_set_extern_logger(logger) == 0);
    start();
    CHECK(aclshmemx_instance_ctx_set(13) != 0);
    if (argc > 1) CHECK(aclshmem_malloc(2 * HEAP_SIZE) == NULL), aclshmem_putmem(argv, argv, 1, 0);
    CHECK(aclshmemx_set_extern_logger(NULL) == 0);
    CHECK(aclshmemx_instance_ctx_set(14) != 0);
    end();
}
