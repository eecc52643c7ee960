/* Programs with one bottleneck each, and some with none. */
#include "cases.h"

enum { BLOCK = 1 << 16, ROUNDS = 40 };

static _Alignas(64) char in[PES][BLOCK], out[PES][BLOCK];
static long counters[PES];
static uint64_t arrived;

#define EACH_ROUND for (int round = 0; round < ROUNDS; round++, shmem_barrier_all())

CASE(small_transfers) {
    EACH_ROUND for (int i = 0; i < 500; i++) shmem_long_p((long *)out + i, i, right);
}

CASE(barrier_waits) {
    for (int round = 0; round < 5; round++, shmem_barrier_all())
        if (me == 1) usleep(200000);
}

CASE(hot_atomic) {
    for (int i = 0; i < 20000; i++) shmem_long_atomic_inc(counters, 3);
}

CASE(serial_peers) {
    EACH_ROUND for (int step = 1; step < PES; step++) shmem_getmem(out[step], in[me], BLOCK, (me + step) % PES);
}

CASE(serial_quiets) {
    EACH_ROUND for (int step = 1; step < PES; step++) shmem_putmem_nbi(out[me], in[step], BLOCK, (me + step) % PES), shmem_quiet();
}

CASE(misaligned_buffers) {
    EACH_ROUND shmem_putmem(out[0] + 3, in, BLOCK, right);
}

/* The remedies of all the others. */
CASE(balanced) {
    EACH_ROUND {
        for (int step = 1; step < PES; step++) shmem_putmem_nbi(out[me], in[step], BLOCK, (me + step) % PES);
        shmem_quiet();
        for (int i = 0; i < 8 * PES; i++) shmem_long_atomic_inc(&counters[me], i % PES);
    }
}

CASE(balanced_halo) {
    for (uint64_t step = 1; step <= 300; step++) {
        shmem_putmem_signal(out[0], in, 8, &arrived, 1, SHMEM_SIGNAL_ADD, left);
        shmem_putmem_signal(out[1], in, 8, &arrived, 1, SHMEM_SIGNAL_ADD, right);
        shmem_signal_wait_until(&arrived, SHMEM_CMP_GE, 2 * step);
    }
}

/* The test repeats these sums. */
CASE(traffic) {
    for (int pe = 0; pe < PES; pe++) shmem_putmem(out[me], in, 1000 * (me + 1) + pe, pe);
    shmem_barrier_all();
    shmem_int_iput((int *)out[0], (int *)in, 2, 3, 5, right);
    shmem_putmem_signal_nbi(out[1], in, 300, &arrived, 1, SHMEM_SIGNAL_SET, right);
    shmem_long_get((long *)out[2], (long *)in, 7, right);
    shmem_long_atomic_add(counters, 1, left);
    shmem_broadcastmem(SHMEM_TEAM_WORLD, out[3], in, 50, 1);
    shmemx_send(SHMEM_TEAM_WORLD, in, 9, SHMEMX_TYPE_INT16, left, 0);
    shmemx_recv(SHMEM_TEAM_WORLD, out[3], 9, SHMEMX_TYPE_INT16, right, 0, NULL);
}

CASE(no_finalize) {
    shmem_putmem(out, in, 100, right);
    if (chdir("/") == 0) exit(0);
}

BARE_CASE(two_jobs) {
    for (int job = 1; job <= 2; job++) start(), shmem_putmem(out, in, 100 * job, right), shmem_finalize();
}
