/* What the benchmark programs share. Each is run as
 *     program BATCH_MS [OPERATION SIZE]...
 * and one PE prints "OPERATION SIZE PES FIGURE" for each pair. Every operation checks its data, and fails the job if
 * that is wrong. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef WITH_MPI
#include <mpi.h>
#define END_JOB() MPI_Abort(MPI_COMM_WORLD, 1)
#else
#include <shmem.h>
#define END_JOB() shmem_global_exit(1)
#endif

enum { BATCHES = 5 };

static int me, n;

static inline double clock_ns(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static inline double now(void) { return clock_ns(CLOCK_MONOTONIC); }

static inline void expect(int ok, const char *what) {
    if (ok) return;
    fprintf(stderr, "PE %d: wrong result in %s\n", me, what);
    END_JOB();
}

/* Whole numbers, so that sums are exact in any order, which differ by PE, place and turn. */
static inline float value(long turn, int pe, size_t i) { return (float)((turn * 31 + pe * 7 + i) % 1009); }

static inline int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *figures, size_t count) {
    qsort(figures, count, sizeof *figures, ascending);
    return figures[count / 2];
}

static inline void report(char **pair, double figure) {
    printf("%s %s %d %.4f\n", pair[0], pair[1], n, figure);
    fflush(stdout);
}
