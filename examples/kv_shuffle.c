/* Moves a transformer's KV cache from one layout to another, layer by layer. At first each PE has all heads of some
 * tokens, as after a prefill that is split by sequence; each needs one head of all tokens. Two inboxes take turns, so
 * the next layer travels while this one is used. */
#include "example.h"

enum { LAYERS = 6, TOKENS = 32, HEAD = 128 }; /* tokens per PE; floats per token and head */

static float *cache;             /* [LAYERS][TOKENS][n][HEAD] */
static float *inbox[2];          /* [n * TOKENS][HEAD] */
static uint64_t *filled, *freed; /* per inbox: how often PEs have written to mine, and have emptied theirs */

static float value(int layer, int token, int head, int i) { return (float)((layer * 7919 + token * 131 + head * 17 + i) % 10007); }

static void send_layer(int layer) {
    int turn = layer % 2;
    size_t row = HEAD * sizeof(float);
    shmem_signal_wait_until(&freed[turn], SHMEM_CMP_GE, layer / 2 * n);
    for (int step = 1; step <= n; step++) {
        int pe = (me + step) % n; /* each PE starts at a different one */
        shmemx_putmem_2d_nbi(inbox[turn] + me * TOKENS * HEAD, cache + (layer * TOKENS * n + pe) * HEAD, TOKENS, row, row, n * row, pe);
    }
    shmem_fence(); /* no signal overtakes the data */
    for (int pe = 0; pe < n; pe++) shmem_signal_add(&filled[turn], 1, pe);
}

/* Returns the number of wrong values. */
static long use_layer(int layer) {
    int turn = layer % 2;
    float values[TOKENS][HEAD];
    long wrong = 0;
    shmem_signal_wait_until(&filled[turn], SHMEM_CMP_GE, (layer / 2 + 1) * n);
    for (int pe = 0; pe < n; pe++) {
        load(&values[0][0], inbox[turn] + pe * TOKENS * HEAD, TOKENS * HEAD);
        for (int t = 0; t < TOKENS; t++)
            for (int i = 0; i < HEAD; i++) wrong += values[t][i] != value(layer, pe * TOKENS + t, me, i);
    }
    for (int pe = 0; pe < n; pe++) shmem_signal_add(&freed[turn], 1, pe);
    return wrong;
}

static void prefill(int layer) {
    float(*values)[n][HEAD] = malloc(TOKENS * sizeof *values);
    for (int t = 0; t < TOKENS; t++)
        for (int head = 0; head < n; head++)
            for (int i = 0; i < HEAD; i++) values[t][head][i] = value(layer, me * TOKENS + t, head, i);
    store(cache + layer * TOKENS * n * HEAD, &values[0][0][0], TOKENS * n * HEAD);
    free(values);
}

int main(int argc, char **argv) {
    start(argc, argv);
    cache = allocate(LAYERS * TOKENS * n * HEAD, sizeof(float));
    for (int turn = 0; turn < 2; turn++) inbox[turn] = allocate(n * TOKENS * HEAD, sizeof(float));
    filled = allocate(2, sizeof *filled);
    freed = allocate(2, sizeof *freed);
    for (int layer = 0; layer < LAYERS; layer++) prefill(layer);

    long wrong = 0;
    send_layer(0);
    for (int layer = 0; layer < LAYERS; layer++) {
        if (layer + 1 < LAYERS) send_layer(layer + 1);
        wrong += use_layer(layer);
    }
    shmem_quiet();
    return finish("kv_shuffle", wrong);
}
