/* PE 0 runs one build of this file, and the others another. */
#include "cases.h"

#ifdef SWAPPED
long second = 2, first = 1;
#else
long first = 1, second = 2;
#endif
#ifdef PADDED
long padding[5000] = {9};
#endif
static const long constant = 3;
static long lock, psync[SHMEM_SYNC_SIZE];
static uint64_t signal_word;

#define ON_2(name, ...) CASE(name) { long *cell = shmem_malloc(sizeof *cell); (void)cell; if (me == 2) { __VA_ARGS__; } }

ON_2(get, shmem_long_g(&first, 0))
ON_2(put, shmem_long_put(&first, cell, 1, 0))
ON_2(atomic, shmem_long_atomic_inc(&first, 0))
ON_2(signal_only, shmem_long_put_signal(cell, cell, 1, &signal_word, 1, SHMEM_SIGNAL_SET, 0))
ON_2(get_constant, shmem_long_g(&constant, 0))
ON_2(take_lock, shmem_set_lock(&lock))
ON_2(reduce, shmem_long_sum_reduce(SHMEM_TEAM_WORLD, cell, &first, 1))
ON_2(active_set, shmem_barrier(0, 0, PES, psync))

CASE(stuck) {
    if (me == 0) shmem_long_wait_until(&first, SHMEM_CMP_EQ, 7);
    shmem_long_wait_until(&second, SHMEM_CMP_EQ, 7);
}

CASE(legal_heap) {
    long *cells = shmem_calloc(3 + SHMEM_SYNC_SIZE, sizeof *cells);
    shmem_set_lock(&cells[0]);
    shmem_long_p(&cells[1], shmem_long_g(&cells[1], 0) + 1, 0);
    shmem_clear_lock(&cells[0]);
    shmem_barrier(0, 0, PES, &cells[3]);
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, &cells[2], &cells[1], 1);
    EXPECT(cells[2] == PES);
    for (int pe = 0; pe < PES; pe++) EXPECT(shmem_addr_accessible(cells, pe));
}

CASE(legal_globals_within_a_program) {
    for (int pe = 0; pe < PES; pe++) {
        bool same = (pe == 0) == (me == 0);
        EXPECT(shmem_pe_accessible(pe) == same);
        EXPECT(shmem_addr_accessible(&first, pe) == same && shmem_addr_accessible(&constant, pe) == same);
        EXPECT(same ? shmem_long_g(&first, pe) == 1 : !shmem_ptr(&first, pe) && !shmem_ptr(&constant, pe));
    }
    shmem_team_t team;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, PES - 1, NULL, 0, &team);
    if (me > 0) EXPECT(shmem_long_sum_reduce(team, &second, &first, 1) == 0 && second == PES - 1);
}

CASE(legal_one_program) {
    EXPECT(shmem_pe_accessible(right) && shmem_long_g(&second, right) == 2);
}
