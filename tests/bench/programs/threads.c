/* SIZE threads of PE 0, each with a context and a target word of its own, put to or add at the last PE. The figure is the
 * nanoseconds that a core spends per call: the elapsed time, times the cores that the threads can use, over all calls. */
#include "bench.h"

#include <pthread.h>
#include <sched.h>

enum { MAX_THREADS = 64, WORDS_APART = 32 };

static long *words, calls;
static int adding;

static struct worker {
    pthread_t thread;
    shmem_ctx_t ctx;
    long *word;
} workers[MAX_THREADS];

static void *work(void *argument) {
    const struct worker w = *(struct worker *)argument;
    const long k = calls, peer = n - 1, first = shmem_ctx_long_atomic_fetch(w.ctx, w.word, peer);
    if (adding)
        for (long i = 0; i < k; i++) shmem_ctx_long_atomic_fetch_add(w.ctx, w.word, 1, peer);
    else
        for (long i = 0; i < k; i++) shmem_ctx_long_p(w.ctx, w.word, first + k, peer);
    shmem_ctx_quiet(w.ctx);
    expect(shmem_ctx_long_g(w.ctx, w.word, peer) == first + k, adding ? "fetch_add" : "p");
    return NULL;
}

static double batch(int threads) {
    double start = now();
    for (int t = 0; t < threads; t++) expect(!pthread_create(&workers[t].thread, NULL, work, &workers[t]), "pthread_create");
    for (int t = 0; t < threads; t++) pthread_join(workers[t].thread, NULL);
    return now() - start;
}

static double measure(int threads, double batch_ns) {
    cpu_set_t allowed;
    expect(threads <= MAX_THREADS && !sched_getaffinity(0, sizeof allowed, &allowed), "set-up");
    int cores = CPU_COUNT(&allowed) < threads ? CPU_COUNT(&allowed) : threads;
    for (int t = 0; t < threads; t++) {
        workers[t].word = words + t * WORDS_APART;
        expect(!shmem_ctx_create(SHMEM_CTX_SERIALIZED, &workers[t].ctx), "shmem_ctx_create");
    }
    /* Batches are longer than elsewhere, so that the scheduler has time to spread the threads over the cores. */
    for (calls = 2; batch(threads) < 5 * batch_ns;) calls *= 2;
    double ns[BATCHES];
    for (int b = 0; b < BATCHES; b++) ns[b] = batch(threads) * cores / threads / calls;
    for (int t = 0; t < threads; t++) shmem_ctx_destroy(workers[t].ctx);
    return median(ns, BATCHES);
}

int main(int argc, char **argv) {
    int provided;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
    me = shmem_my_pe(), n = shmem_n_pes();
    words = shmem_calloc(MAX_THREADS * WORDS_APART, sizeof *words);
    expect(argc > 1 && provided == SHMEM_THREAD_MULTIPLE && words, "set-up");
    for (char **pair = argv + 2; me == 0 && *pair; pair += 2) {
        adding = !strcmp(pair[0], "fetch_add");
        report(pair, measure(atoi(pair[1]), atof(argv[1]) * 1e6));
    }
    shmem_finalize();
    return 0;
}
