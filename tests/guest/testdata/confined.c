/* Jobs in containers, in control groups, and with little room for symmetric memory. */
#include "guest.h"

#include <sys/prctl.h>

static long word;

static void reach_neighbours(void) {
    if (is("hidden")) CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    begin();
    long *block = shmem_malloc(sizeof *block);
    CHECK(shmem_ptr(block, right) != NULL && shmem_ptr(&word, right) != NULL);
    shmem_long_p(&word, me, right);
    exercise();
    CHECK(word == left);
}

/* Returns how many bytes it was given, in a list that it then frees. */
static size_t take_all(size_t size) {
    size_t total = 0;
    void **list = NULL;
    for (void **block; (block = shmem_malloc(size)); total += size) *block = list, list = block;
    for (void **next; list; list = next) next = *list, shmem_free(list);
    return total;
}

/* The variant is the MiB that the control group has free. Nothing that is touched shows in its figures. */
static void until_null(void) {
    const size_t sizes[] = {MIB, 40 * MIB, 64 * KIB + 64, 7 * MIB, MIB};
    begin();
    size_t share = (size_t)atoi(variant) * MIB / npes;
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t total = take_all(sizes[i]);
        CHECK_AT_MOST(total, share);
        CHECK_AT_MOST(share * 8 / 10, total + sizes[i]);
    }
    /* A block that stays in the middle leaves the next one no place among the freed pages. */
    char *low = shmem_malloc(share / 5), *kept = shmem_malloc(64);
    shmem_free(low);
    char *grown = shmem_realloc(shmem_malloc(MIB), share * 8 / 10);
    CHECK(low && kept && grown && shmem_realloc(grown, share + MIB) == NULL);
}

static void heap_ends(void) {
    begin();
    CHECK_AT_MOST((size_t)atoi(variant) * MIB, take_all(MIB));
}

static void hundreds_of_groups(void) {
    enum { TEAMS = 200, SETS = 200, COUNT = 2000 };
    static long psync[SETS][SHMEM_SYNC_SIZE], in[COUNT], out[COUNT];
    static shmem_team_t teams[TEAMS];
    begin();
    for (int i = 0; i < TEAMS; i++) {
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &teams[i]) == 0);
        in[COUNT - 1] = i;
        CHECK(shmem_long_sum_reduce(teams[i], out, in, COUNT) == 0 && out[COUNT - 1] == i * npes);
    }
    for (int i = 0; i < SETS; i++) shmem_barrier(0, 0, npes, psync[i]);
    exercise();
}

static void set_after_all_teams(void) {
    static long psync[SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE], sum;
    static shmem_team_t teams[20000];
    size_t made = 0;
    begin();
    while (shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &teams[made]) == 0) {
        shmem_team_sync(teams[made++]);
        CHECK(made < LENGTH(teams));
    }
    while (made) shmem_team_destroy(teams[--made]);
    if (me == 0) sleep_milliseconds(20);
    word = me + 1;
    shmem_long_sum_to_all(&sum, &word, 1, 0, 0, npes, work, psync);
    CHECK(sum == npes * (npes + 1) / 2);
}

MAIN(CASE(reach_neighbours), CASE(until_null), CASE(heap_ends), CASE(hundreds_of_groups), CASE(set_after_all_teams))
