/* Large transfers whose local buffer the device refuses. The first round asks for the key that the later ones would use. */
#include "common.h"
#include <sys/mman.h>

enum { BYTES = 1 << 20, ROUNDS = 3 };

static const char table[BYTES] = {1, 2, 3, [BYTES - 1] = 4};
static uint64_t signals;

static void check_arrival(char *block, const char *source) {
    shmem_barrier_all();
    CHECK(memcmp(block, source, BYTES) == 0);
    memset(block, 0xff, BYTES);
    shmem_barrier_all();
}

/* Only its second half is read-only, so that a registration fails midway. */
static const char *half_protected(void) {
    char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    for (int i = 0; i < BYTES; i++) pages[i] = (char)(i % 251);
    CHECK(mprotect(pages + BYTES / 2, BYTES / 2, PROT_READ) == 0);
    return pages;
}

int main(void) {
    shmem_init();
    int next = (shmem_my_pe() + 1) % shmem_n_pes();
    char *block = shmem_malloc(BYTES), *writable = calloc(1, BYTES);
    const char *sources[] = {table, half_protected(), writable};

    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
            shmem_putmem(block, sources[i], BYTES, next);
            check_arrival(block, sources[i]);
        }
    }
    shmem_putmem_nbi(block, table, BYTES, next);
    check_arrival(block, table);
    shmem_putmem_signal(block, table, BYTES, &signals, 1, SHMEM_SIGNAL_ADD, next);
    shmem_signal_wait_until(&signals, SHMEM_CMP_EQ, 1);
    CHECK(memcmp(block, table, BYTES) == 0);
    return pass();
}
