/* Lets an example keep its data in host memory or, when run with --device, in NPU memory. The communication is the same
 * for both, since every routine takes either kind of address. Only the CPU cannot touch NPU memory, so the examples go
 * through store and load where a real program would run a kernel. */
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int me, n, on_device;

static inline void start(int argc, char **argv) {
    on_device = argc == 2 && strcmp(argv[1], "--device") == 0;
    if (argc > 1 && !on_device) fprintf(stderr, "usage: %s [--device]\n", argv[0]), exit(2);
    shmem_init();
    me = shmem_my_pe(), n = shmem_n_pes();
    if (on_device) {
        aclshmemx_init_attr_t attributes = ACLSHMEMX_INIT_ATTR_INITIALIZER;
        attributes.my_pe = me;
        attributes.n_pes = n;
        attributes.local_mem_size = 256 << 20;
        if (aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes) != ACLSHMEM_SUCCESS) shmem_global_exit(1);
    }
}

/* Symmetric and zeroed. All PEs call it together. */
static inline void *allocate(size_t count, size_t size) {
    void *block = on_device ? aclshmem_calloc(count, size) : shmem_calloc(count, size);
    if (!block) fprintf(stderr, "PE %d: no room for %zu bytes\n", me, count * size), shmem_global_exit(1);
    return block;
}

static inline void store(float *symmetric, const float *values, size_t count) {
    shmem_float_put(symmetric, values, count, me);
    shmem_pe_quiet(&me, 1);
}

static inline void load(float *values, const float *symmetric, size_t count) { shmem_float_get(values, symmetric, count, me); }

/* Adds up the PEs' wrong values, prints the verdict, and returns the exit status. */
static inline int finish(const char *name, long wrong) {
    static long mine, all;
    mine = wrong;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &all, &mine, 1);
    if (me == 0) printf("%s: %d PEs, %s memory: %s\n", name, n, on_device ? "device" : "host", all ? "WRONG" : "correct");
    if (on_device) aclshmem_finalize();
    shmem_finalize();
    return all != 0;
}
