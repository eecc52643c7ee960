/* A program that replaces routines with its own. They see its calls, generic ones too, and none of the library's. */
#include <pshmem.h>

#include "suite.h"

static int puts_seen, barriers_seen, allocations_seen, level_seen;

void shmem_long_put(long *dest, const long *source, size_t nelems, int pe) {
    puts_seen++;
    pshmem_long_put(dest, source, nelems, pe);
}

void shmem_barrier_all(void) {
    barriers_seen++;
    pshmem_barrier_all();
}

void *shmem_malloc(size_t size) {
    allocations_seen++;
    return pshmem_malloc(size);
}

void shmem_pcontrol(int level, ...) {
    level_seen = level;
    pshmem_pcontrol(level);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    long *block = shmem_malloc(3 * sizeof *block), value = me;
    shmem_pcontrol(2);
    shmem_long_put(&block[0], &value, 1, right);
    shmem_put(&block[1], &value, 1, right);
    pshmem_long_put(&block[2], &value, 1, right);
    shmem_barrier_all();
    CHECK(block[0] == left && block[1] == left && block[2] == left);
    shmem_free(block);
    shmem_free(shmalloc(8));
    shmem_finalize();
    CHECK(puts_seen == 2 && barriers_seen == 1 && allocations_seen == 1 && level_seen == 2);
    return suite_passed();
}
