/* Each PE puts a block to the next and gets it back. The first round asks for the keys that the later ones use. */
#include "common.h"

enum { WORDS = 1 << 17, BYTES = WORDS * sizeof(long), ROUNDS = 4 };

static long word(int pe, int round, long index) { return (index * ROUNDS + round) * 100 + pe; }

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), pes = shmem_n_pes();
    int next = (me + 1) % pes, previous = (me + pes - 1) % pes;
    long *block = shmem_malloc(BYTES), *sent = malloc(BYTES), *returned = malloc(BYTES);
    CHECK(block && sent && returned);

    for (int round = 0; round < ROUNDS; round++) {
        for (long i = 0; i < WORDS; i++) sent[i] = word(me, round, i);
        shmem_long_put(block, sent, WORDS, next);
        shmem_barrier_all();
        for (long i = 0; i < WORDS; i++) CHECK(block[i] == word(previous, round, i));
        shmem_long_get(returned, block, WORDS, next);
        CHECK(memcmp(returned, sent, BYTES) == 0);
        shmem_barrier_all();
    }
    CHECK(pinned_kib() >= BYTES / 1024);
    return pass();
}
