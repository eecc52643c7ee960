/* Heat spreads along a ring, of which each PE holds a stretch. A PE sends its two edge cells to its neighbours, updates
 * the cells that need no neighbour while those travel, and only then waits. No barrier is needed. */
#include <math.h>
#include <shmem.h>
#include <stdio.h>

enum { CELLS = 4096, STEPS = 200, LEFT = 0, RIGHT = 1 };

/* Two halos, used in turn, since a neighbour can be one step ahead. */
static double halo[2][2];
static uint64_t arrived[2];
static double cells[2][CELLS], error, worst;

static double smooth(double left, double middle, double right) { return 0.25 * left + 0.5 * middle + 0.25 * right; }

int main(void) {
    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes(), left = (me + n - 1) % n, right = (me + 1) % n;

    /* A sine wave keeps its shape and decays at a known rate, which lets us check the answer. */
    double angle = 2 * acos(-1) * 100 / ((double)n * CELLS);
    for (int i = 0; i < CELLS; i++) cells[0][i] = sin(angle * (me * CELLS + i));

    for (int step = 0; step < STEPS; step++) {
        double *now = cells[step % 2], *next = cells[1 - step % 2], *edge = halo[step % 2];
        shmem_double_put_signal_nbi(&edge[RIGHT], &now[0], 1, &arrived[RIGHT], 1, SHMEM_SIGNAL_ADD, left);
        shmem_double_put_signal_nbi(&edge[LEFT], &now[CELLS - 1], 1, &arrived[LEFT], 1, SHMEM_SIGNAL_ADD, right);

        for (int i = 1; i < CELLS - 1; i++) next[i] = smooth(now[i - 1], now[i], now[i + 1]);

        shmem_signal_wait_until(&arrived[LEFT], SHMEM_CMP_GT, step);
        shmem_signal_wait_until(&arrived[RIGHT], SHMEM_CMP_GT, step);
        next[0] = smooth(edge[LEFT], now[0], now[1]);
        next[CELLS - 1] = smooth(now[CELLS - 2], now[CELLS - 1], edge[RIGHT]);
        shmem_quiet(); /* the next step overwrites what was sent */
    }

    double decay = pow(0.5 + 0.5 * cos(angle), STEPS);
    for (int i = 0; i < CELLS; i++) error = fmax(error, fabs(cells[STEPS % 2][i] - decay * sin(angle * (me * CELLS + i))));
    shmem_double_max_reduce(SHMEM_TEAM_WORLD, &worst, &error, 1);
    if (me == 0) printf("stencil: %d PEs, %d steps, largest error %.1e: %s\n", n, STEPS, worst, worst < 1e-9 ? "correct" : "WRONG");
    shmem_finalize();
    return worst < 1e-9 ? 0 : 1;
}
