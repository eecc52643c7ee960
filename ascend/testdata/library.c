/* What the core must get right on a device. The argument says whether the PEs map each other. */
#include <acl/emulator.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s does not hold\n", __LINE__, #condition), exit(99)))

static int me, pes, next;

static int start(void) {
    me = atoi(getenv("SHMEMRUN_RANK")), pes = atoi(getenv("SHMEMRUN_SIZE"));
    next = (me + 1) % pes;
    aclshmemx_init_attr_t attributes = ACLSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.my_pe = me, attributes.n_pes = pes, attributes.local_mem_size = 2 << 20;
    return aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes);
}

static void strided_transfers_take_few_calls(void) {
    enum { COUNT = 5000 };
    static int32_t values[COUNT], back[COUNT];
    int32_t *source = aclshmem_malloc(sizeof values * 2), *target = aclshmem_malloc(sizeof values * 3);
    for (int i = 0; i < COUNT; i++) values[i] = me * COUNT + i;
    uint64_t calls = aclemuCount("calls");
    shmem_int32_iput(source, values, 2, 1, COUNT, me);
    shmem_int32_iput(target, source, 3, 2, COUNT, next);
    shmem_barrier_all();
    shmem_int32_iget(back, target, 1, 3, COUNT, next);
    shmem_barrier_all();
    CHECK(!memcmp(values, back, sizeof values));
    CHECK(aclemuCount("calls") - calls < COUNT / 20);
}

/* The emulator writes a word in two halves, which a wait must not take for a new value. */
static void waits_see_whole_signals(void) {
    uint64_t *signal = aclshmem_calloc(1, sizeof *signal), value = 0;
    for (int round = 0; round < 50 && me < 2; round++, value = ~value) {
        if (me == 0) shmem_signal_set(signal, ~value, 1);
        CHECK(shmem_signal_wait_until(signal, SHMEM_CMP_NE, value) == ~value);
        if (me == 1) shmem_signal_set(signal, ~value, 0);
    }
}

static uint64_t word_at(uint64_t address) {
    uint64_t word;
    CHECK(aclemuKernelLoad(&word, (void *)address, sizeof word) == 0);
    return word;
}

/* A kernel knows the state's address, a team's index and a symmetric pointer. */
static void kernels_find_a_split_team(void) {
    const uint64_t state = 0x17FFBE010000;
    aclshmem_team_t team;
    int32_t *word = aclshmem_calloc(1, sizeof *word), rank = me + 1;
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 2, 2, &team) == 0);
    if (me != 1) {
        uint64_t record = word_at(state + 16472 + 8 * team);
        int32_t other = word_at(record + 88 + 4 * (1 - (int32_t)word_at(record)));
        uint64_t remote = word_at(word_at(state + 32) + 8 * other) + ((uint64_t)word - word_at(state + 16));
        CHECK(aclemuKernelStore((void *)remote, &rank, sizeof rank) == 0);
    }
    aclshmem_barrier_all();
    CHECK(shmem_int32_g(word, me) == (me == 1 ? 0 : 3 - me));
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && start() == 0 && pes == 3);
    if (!strcmp(argv[1], "mapped")) kernels_find_a_split_team();
    strided_transfers_take_few_calls();
    waits_see_whole_signals();
    CHECK(aclshmem_finalize() == 0);
    CHECK(aclemuCount("live") == 0 && aclemuCount("refused") == 0 && aclemuCount("stalls") == 0);
    printf("PE %d of %d passed\n", me, pes);
}
