/* Shows that the heap is about WANTED_BYTES large, and that one block of that size fits. */
#include "suite.h"

int main(int argc, char **argv) {
    int provided;
    if (shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) != 0) return 3;
    suite_join(argc, argv);
    size_t wanted = strtoull(getenv("WANTED_BYTES"), NULL, 10), capacity, allocated;
    shmemx_query_heap(&capacity, &allocated);
    CHECK(wanted <= capacity && capacity < wanted + 4 * MIB);
    char *block = shmem_malloc(wanted);
    CHECK(block != NULL);
    shmem_char_p(block + wanted - 1, 'z', right);
    shmem_barrier_all();
    CHECK_EQUAL(block[wanted - 1], 'z');
    return suite_end();
}
