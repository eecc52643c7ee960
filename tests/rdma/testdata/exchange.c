/* Each PE puts a block of argv[1] KiB to every other and gets it back, several times, so that the later rounds have keys. */
#include "common.h"

enum { ROUNDS = 3 };

static long word(int from, int round, size_t index) { return (index * ROUNDS + round) * 100 + from; }

int main(int argc, char **argv) {
    shmem_init();
    CHECK(argc == 2);
    int me = shmem_my_pe(), pes = shmem_n_pes();
    size_t bytes = (size_t)atol(argv[1]) << 10, words = bytes / sizeof(long);
    long *blocks = shmem_malloc(pes * bytes), *sent = malloc(bytes), *returned = malloc(bytes);
    CHECK(blocks && sent && returned);

    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < words; i++) sent[i] = word(me, round, i);
        for (int pe = 0; pe < pes; pe++) shmem_long_put_nbi(blocks + me * words, sent, words, pe);
        shmem_barrier_all();
        for (int pe = 0; pe < pes; pe++) {
            for (size_t i = 0; i < words; i++) CHECK(blocks[pe * words + i] == word(pe, round, i));
            shmem_long_get(returned, blocks + me * words, words, pe);
            CHECK(memcmp(returned, sent, bytes) == 0);
        }
        shmem_barrier_all();
    }
    return pass();
}
