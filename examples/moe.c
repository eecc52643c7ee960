/* Dispatch and combine in a mixture-of-experts layer, with one expert on each PE. Every token chooses two experts, so
 * the amounts differ from pair to pair: an alltoall tells them, one alltoallv takes the tokens to their experts, and the
 * same alltoallv with its sides swapped brings the results back. */
#include "example.h"

enum { TOKENS = 48, CHOICES = 2, HIDDEN = 64, ROUTED = TOKENS * CHOICES * HIDDEN };

static const float gate[CHOICES] = {0.75f, 0.25f};

static float input(int token, int i) { return (float)((me * 101 + token * 13 + i) % 257); }
static int expert_of(int token, int choice) { return (token * token + me / 2 + choice) % n; }
static float expert(int which, float x) { return (float)(which + 2) * x + 1; }

int main(int argc, char **argv) {
    start(argc, argv);
    float *sent = allocate(ROUTED, sizeof(float)), *returned = allocate(ROUTED, sizeof(float));
    float *received = allocate((size_t)n * ROUTED, sizeof(float)); /* every token may choose this expert */
    size_t *send_counts = shmem_calloc(n, sizeof(size_t)), *receive_counts = shmem_calloc(n, sizeof(size_t));
    size_t send_offsets[n], receive_offsets[n], place[TOKENS][CHOICES];
    float *values = malloc((size_t)n * ROUTED * sizeof(float));

    /* Sort the tokens by expert. */
    size_t end = 0;
    for (int pe = 0; pe < n; pe++) {
        send_offsets[pe] = end;
        for (int token = 0; token < TOKENS; token++)
            for (int choice = 0; choice < CHOICES; choice++) {
                if (expert_of(token, choice) != pe) continue;
                place[token][choice] = end;
                for (int i = 0; i < HIDDEN; i++) values[end++] = input(token, i);
            }
        send_counts[pe] = end - send_offsets[pe];
    }
    store(sent, values, ROUTED);

    /* Dispatch. */
    shmem_size_alltoall(SHMEM_TEAM_WORLD, receive_counts, send_counts, 1);
    size_t total = 0;
    for (int pe = 0; pe < n; pe++) receive_offsets[pe] = total, total += receive_counts[pe];
    shmemx_float_alltoallv(SHMEM_TEAM_WORLD, received, receive_counts, receive_offsets, sent, send_counts, send_offsets);

    load(values, received, total);
    for (size_t i = 0; i < total; i++) values[i] = expert(me, values[i]);
    store(received, values, total);

    /* Combine. */
    shmemx_float_alltoallv(SHMEM_TEAM_WORLD, returned, send_counts, send_offsets, received, receive_counts, receive_offsets);
    load(values, returned, ROUTED);
    long wrong = 0;
    for (int token = 0; token < TOKENS; token++)
        for (int i = 0; i < HIDDEN; i++) {
            float output = 0, wanted = 0;
            for (int choice = 0; choice < CHOICES; choice++) {
                output += gate[choice] * values[place[token][choice] + i];
                wanted += gate[choice] * expert(expert_of(token, choice), input(token, i));
            }
            wrong += output != wanted;
        }
    free(values);
    return finish("moe", wrong);
}
