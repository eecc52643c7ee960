/* reduce_scatter and alltoallv, or with -DWITH_MPI their counterparts in MPI. SIZE is the bytes of each PE's source, which
 * is split evenly among the PEs. Each call is timed alone, from a source that has just been rewritten, as gradients are,
 * and counts as long as its slowest PE took. The figure is the median, in nanoseconds. */
#include "bench.h"

enum { MAX_PES = 64 };

static float *source, *dest;
static size_t block; /* floats that go from one PE to another */

#ifdef WITH_MPI

static int counts[MAX_PES], offsets[MAX_PES];

static void start(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &n);
}
static void finish(void) { MPI_Finalize(); }
static void *allocate(size_t bytes) { return aligned_alloc(4096, bytes); }
static void release(void *buffer) { free(buffer); }
static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
static int maximum(double *figures, int count) { return MPI_Allreduce(MPI_IN_PLACE, figures, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD); }
static int reduce_scatter(void) { return MPI_Reduce_scatter_block(source, dest, block, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }
static int alltoallv(void) { return MPI_Alltoallv(source, counts, offsets, MPI_FLOAT, dest, counts, offsets, MPI_FLOAT, MPI_COMM_WORLD); }

#else

#include <shmemx.h>

static size_t counts[MAX_PES], offsets[MAX_PES];

static void start(void) {
    shmem_init();
    me = shmem_my_pe(), n = shmem_n_pes();
}
static void finish(void) { shmem_finalize(); }
static void *allocate(size_t bytes) { return shmem_align(4096, bytes); }
static void release(void *buffer) { shmem_free(buffer); }
static void barrier(void) { shmem_barrier_all(); }
static int maximum(double *figures, int count) { return shmem_double_max_reduce(SHMEM_TEAM_WORLD, figures, figures, count); }
static int reduce_scatter(void) { return shmemx_float_sum_reduce_scatter(SHMEM_TEAM_WORLD, dest, source, block); }
static int alltoallv(void) { return shmemx_float_alltoallv(SHMEM_TEAM_WORLD, dest, counts, offsets, source, counts, offsets); }

#endif

static void check_reduce_scatter(long turn) {
    for (size_t i = 0; i < block; i++) {
        float sum = 0;
        for (int pe = 0; pe < n; pe++) sum += value(turn, pe, me * block + i);
        expect(dest[i] == sum, "reduce_scatter");
    }
}

static void check_alltoallv(long turn) {
    for (int pe = 0; pe < n; pe++)
        for (size_t i = 0; i < block; i++) expect(dest[pe * block + i] == value(turn, pe, me * block + i), "alltoallv");
}

static double measure(int (*call)(void), void (*check)(long), size_t bytes, int calls) {
    source = allocate(bytes), dest = allocate(bytes), block = bytes / sizeof(float) / n;
    double *ns = allocate(calls * sizeof *ns);
    expect(source && dest && ns, "set-up");
    for (int pe = 0; pe < n; pe++) counts[pe] = block, offsets[pe] = pe * block;
    for (int turn = 0; turn < calls; turn++) {
        for (size_t i = 0; i < n * block; i++) source[i] = value(turn, me, i);
        barrier();
        barrier(); /* a PE that fell asleep in the first is awake now */
        double begun = now();
        int status = call();
        ns[turn] = now() - begun;
        expect(status == 0, "the call's status");
        barrier(); /* checking would take a core or the memory's bandwidth from a PE that is still timed */
        check(turn);
    }
    barrier();
    expect(maximum(ns, calls) == 0, "the times");
    double figure = median(ns, calls);
    release(ns), release(dest), release(source);
    return figure;
}

int main(int argc, char **argv) {
    start();
    expect(argc > 1 && n <= MAX_PES, "set-up");
    int calls = BATCHES * (1 + atoi(argv[1])); /* of about a millisecond each */
    for (char **pair = argv + 2; *pair; pair += 2) {
        double ns = strcmp(pair[0], "alltoallv") ? measure(reduce_scatter, check_reduce_scatter, atol(pair[1]), calls)
                                                 : measure(alltoallv, check_alltoallv, atol(pair[1]), calls);
        if (me == 0) report(pair, ns);
    }
    finish();
    return 0;
}
