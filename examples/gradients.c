/* Data-parallel training of a linear model. Each PE computes the gradient of its own samples. A reduce_scatter gives it
 * the sum for one shard of the weights, it updates that shard alone, and an fcollect hands all shards to everyone. This
 * moves as much data as one sum_reduce of the gradient, but an optimiser's work and state are split among the PEs. */
#include <math.h>
#include <shmemx.h>
#include <stdio.h>
#include <string.h>

enum { SHARD = 16, SAMPLES = 32, STEPS = 20 }; /* weights and samples per PE */
static const float RATE = 0.1f;

static int n, size;

/* Adds the gradient of the squared error over one PE's samples. They follow a model whose weight i is i % 7. */
static void add_gradient(float *gradient, const float *weights, int pe, int step) {
    uint64_t random = (uint64_t)step * n + pe;
    for (int sample = 0; sample < SAMPLES; sample++) {
        float x[size], miss = 0;
        for (int i = 0; i < size; i++) {
            random = random * 6364136223846793005u + 1;
            x[i] = random >> 63 ? 1 : -1;
            miss += x[i] * (weights[i] - i % 7);
        }
        for (int i = 0; i < size; i++) gradient[i] += miss * x[i] / SAMPLES;
    }
}

/* The same training without any communication. Returns the largest difference from its result. */
static float compare_with_one_pe(const float *trained) {
    float weights[size], gradient[size], difference = 0;
    memset(weights, 0, sizeof weights);
    for (int step = 0; step < STEPS; step++) {
        memset(gradient, 0, sizeof gradient);
        for (int pe = 0; pe < n; pe++) add_gradient(gradient, weights, pe, step);
        for (int i = 0; i < size; i++) weights[i] -= RATE * gradient[i] / n;
    }
    for (int i = 0; i < size; i++) difference = fmaxf(difference, fabsf(weights[i] - trained[i]));
    return difference;
}

int main(void) {
    static float shard[SHARD], sum[SHARD], difference, worst;
    shmem_init();
    n = shmem_n_pes(), size = n * SHARD;
    float *weights = shmem_calloc(size, sizeof(float)), *gradient = shmem_malloc(size * sizeof(float));

    for (int step = 0; step < STEPS; step++) {
        memset(gradient, 0, size * sizeof(float));
        add_gradient(gradient, weights, shmem_my_pe(), step);
        shmemx_float_sum_reduce_scatter(SHMEM_TEAM_WORLD, sum, gradient, SHARD);
        for (int i = 0; i < SHARD; i++) shard[i] -= RATE * sum[i] / n;
        shmem_float_fcollect(SHMEM_TEAM_WORLD, weights, shard, SHARD);
    }

    difference = compare_with_one_pe(weights);
    shmem_float_max_reduce(SHMEM_TEAM_WORLD, &worst, &difference, 1);
    int correct = worst < 1e-4f;
    if (shmem_my_pe() == 0) printf("gradients: %d PEs, %d steps, largest error %.1e: %s\n", n, STEPS, worst, correct ? "correct" : "WRONG");
    shmem_finalize();
    return !correct;
}
