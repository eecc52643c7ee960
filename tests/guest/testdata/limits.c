/* Jobs under resource limits. */
#include "guest.h"

#include <sys/mman.h>

static void small_job(void) {
    begin();
    exercise();
}

/* The library leaves the program most of what the limit allows. The variant is how many MiB. */
static void room_left(void) {
    begin();
    exercise();
    size_t size = (size_t)atoi(variant) * MIB;
    CHECK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    exercise();
}

/* The program takes all the memory that its limit allows, and then makes the library need more. */
static void memory_runs_out(void) {
    begin();
    for (size_t size = 64 * MIB; size >= 4 * KIB; size /= 2)
        while (mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    while (shmem_malloc(64)) {}
    FAIL("the library found room for all its records");
}

/* The runtime must have opened all that it needs. */
static void descriptors_run_out(void) {
    begin();
    while (dup(STDIN_FILENO) >= 0) {}
    for (int i = 0; i < 200000; i++) CHECK(shmem_malloc(64) != NULL);
    exercise();
}

MAIN(CASE(small_job), CASE(room_left), CASE(memory_runs_out), CASE(descriptors_run_out))
