/* An all-gather around a ring, pipelined. Each PE's shard travels in chunks that have a signal each, so a PE passes a
 * chunk on, and starts to use it, while later chunks are still on their way. No barrier is needed. */
#include "example.h"

enum { CHUNKS = 8, CHUNK = 4096 }; /* per shard; floats */

static float value(int chunk, int i) { return (float)((chunk * 31 + i) % 10007); }

int main(int argc, char **argv) {
    start(argc, argv);
    float(*gathered)[CHUNK] = allocate(n * CHUNKS, sizeof *gathered), values[CHUNK];
    uint64_t *arrived = allocate(n * CHUNKS, sizeof *arrived);
    int next = (me + 1) % n;

    for (int chunk = me * CHUNKS; chunk < (me + 1) * CHUNKS; chunk++) {
        for (int i = 0; i < CHUNK; i++) values[i] = value(chunk, i);
        store(gathered[chunk], values, CHUNK);
    }

    long wrong = 0;
    for (int hops = 0; hops < n; hops++) {
        int owner = (me + n - hops) % n;
        for (int chunk = owner * CHUNKS; chunk < (owner + 1) * CHUNKS; chunk++) {
            if (owner != me) shmem_signal_wait_until(&arrived[chunk], SHMEM_CMP_EQ, 1);
            if (owner != next) shmem_float_put_signal_nbi(gathered[chunk], gathered[chunk], CHUNK, &arrived[chunk], 1, SHMEM_SIGNAL_SET, next);

            /* The work on this chunk overlaps its transfer. */
            load(values, gathered[chunk], CHUNK);
            for (int i = 0; i < CHUNK; i++) wrong += values[i] != value(chunk, i);
        }
    }
    shmem_quiet();
    return finish("allgather", wrong);
}
