/* Tries to initialise with attributes changed by name=value arguments, and prints the code. It needs no runtime. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    aclshmemx_uniqueid_t blank = ACLSHMEM_UNIQUEID_INITIALIZER;
    aclshmemx_init_attr_t attr = ACLSHMEMX_INIT_ATTR_INITIALIZER, *passed = &attr;
    int me = attr.my_pe = atoi(getenv("SHMEMRUN_RANK")), standard = 0;
    attr.n_pes = atoi(getenv("SHMEMRUN_SIZE"));
    attr.local_mem_size = 1 << 20;
    attr.comm_args = &blank;
    aclshmemx_bootstrap_t flags = ACLSHMEMX_INIT_WITH_DEFAULT;
    for (int i = 1; i < argc; i++) {
        char *name = strtok(argv[i], "="), *text = strtok(NULL, "");
        long long value = text ? atoll(text) : 0;
        if (!strcmp(name, "flags")) flags = (unsigned)value;
        else if (!strcmp(name, "my_pe")) attr.my_pe = (int)value;
        else if (!strcmp(name, "n_pes")) attr.n_pes = (int)value;
        else if (!strcmp(name, "ip_port")) memcpy(attr.ip_port, text, strnlen(text, sizeof attr.ip_port));
        else if (!strcmp(name, "size")) attr.local_mem_size = (uint64_t)value;
        else if (!strcmp(name, "size_by_pe")) attr.local_mem_size = (uint64_t)(me + 1) << 22;
        else if (!strcmp(name, "engines")) attr.option_attr.data_op_engine_type = (int)value;
        else if (!strcmp(name, "init_timeout")) attr.option_attr.shm_init_timeout = (uint32_t)value;
        else if (!strcmp(name, "control_timeout")) attr.option_attr.control_operation_timeout = (uint32_t)value;
        else if (!strcmp(name, "instance")) attr.instance_id = (uint64_t)value;
        else if (!strcmp(name, "no_args")) attr.comm_args = NULL;
        else if (!strcmp(name, "null")) passed = NULL;
        else if (!strcmp(name, "tls")) aclshmemx_set_conf_store_tls(1, text, (uint32_t)strlen(text));
        else if (!strcmp(name, "nowhere_on_1")) { if (me == 1) setenv(text, "/nowhere", 1); }
        else if (!strcmp(name, "shmem_init")) shmem_init(), standard = 1;
        else return 99;
    }
    int code = aclshmemx_init_attr(flags, passed), initialized;
    shmem_query_initialized(&initialized);
    printf("code %d, status %d, instance %d\n", code, aclshmemx_init_status(), (int)aclshmemx_instance_ctx_get()->id);
    if (code != 0 && initialized != standard) return 98;
    if (standard) shmem_finalize();
    return aclshmem_finalize();
}
