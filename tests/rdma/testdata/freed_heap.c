/* A freed block that the device had pinned goes back to the system, and its addresses then name the new pages. */
#include "common.h"

enum { MIB = 1 << 20, BLOCK = 128 * MIB, PIECE = 64 << 10, STRIDE = 16 * MIB, ROUNDS = 3 };

/* Puts from the upper half of each stride, so that the block is registered as a source too. The first put asks for a key. */
static void exchange(char *block, size_t size, char value) {
    int next = (shmem_my_pe() + 1) % shmem_n_pes();
    for (int repeat = 0; repeat < 2; repeat++) {
        value++;
        for (size_t at = 0; at < size; at += STRIDE) {
            memset(block + at + PIECE, value, PIECE);
            shmem_putmem(block + at, block + at + PIECE, PIECE, next);
        }
        shmem_barrier_all();
        for (size_t at = 0; at < size; at += STRIDE) CHECK(block[at] == value && block[at + PIECE - 1] == value);
        shmem_barrier_all();
    }
}

int main(void) {
    shmem_init();
    char *live = shmem_malloc(2 * PIECE); /* in the same chunk as the start of the block */
    exchange(live, 2 * PIECE, 100);
    for (int round = 0; round < ROUNDS; round++) {
        char *block = shmem_calloc(1, BLOCK);
        for (size_t at = 0; at < BLOCK; at += STRIDE) CHECK(block[at] == 0 && block[at + PIECE] == 0);
        shmem_barrier_all();
        exchange(block, BLOCK, (char)(10 * round));
        long pinned = pinned_kib(), resident = own_status("RssShmem:");
        CHECK(pinned >= BLOCK / 1024);
        shmem_free(block);
        CHECK(pinned_kib() <= pinned - BLOCK / 1024);
        CHECK(own_status("RssShmem:") <= resident - (BLOCK - STRIDE) / 1024);
        shmem_barrier_all(); /* a peer's put to the live block has its whole chunk registered again */
        exchange(live, 2 * PIECE, (char)round);
    }
    return pass();
}
