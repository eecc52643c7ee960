/* The inner loops of applications. Each lasts for a set time, so that a busy machine changes only how far it gets. */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "cases.h"

enum { LASTING_MS = 250, LATE_PE = 1, WORDS = 1 << 14, THREADS = 4, TURNS = 100 };

static volatile long flag;
static long table[WORDS];
static volatile uint64_t sink;
static volatile long turns;

static long now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Repeats a statement, at least some times. */
#define LASTING(least) for (long i = 0, end = now_ms() + LASTING_MS; i < (least) || i % 256 || now_ms() < end; i++)

static uint64_t scramble(uint64_t x) { return (x ^ x >> 29) * 0x9e3779b97f4a7c15 + 1; }

static void work(int steps) {
    for (int i = 0; i < steps; i++) sink = scramble(sink);
}

/* One PE sets every flag late, and not before the others have made some turns. Returns whether this one has to wait for that. */
static bool must_wait(long least_turns) {
    shmem_barrier_all();
    if (me != LATE_PE) return true;
    usleep(LASTING_MS * 1000);
    for (int pe = 0; pe < PES; pe++)
        while (pe != me && shmem_long_g((long *)&turns, pe) < least_turns) usleep(10000);
    for (int pe = 0; pe < PES; pe++) shmem_long_atomic_set((long *)&flag, 1, pe);
    return false;
}

CASE(polls_by_test) {
    if (must_wait(TURNS))
        while (!shmem_long_test((long *)&flag, SHMEM_CMP_EQ, 1)) turns++;
}

CASE(polls_by_get) {
    if (must_wait(TURNS))
        while (!shmem_long_g((long *)&flag, LATE_PE)) turns++;
}

CASE(polls_several_words) {
    if (must_wait(TURNS))
        for (int i = 0; !shmem_long_atomic_fetch((long *)&flag, me); i++, turns++) sink += shmem_long_atomic_fetch_add(&table[i % 3], 0, me);
}

static void poll_own_memory(void) {
    while (!flag) sink = shmem_n_pes(), turns++;
}

CASE(polls_own_memory) {
    if (must_wait(TURNS)) poll_own_memory();
}

/* The profile reads the nearest frames, and these lie just below a page that cannot be read. */
CASE(polls_on_a_fiber) {
    enum { STACK = 1 << 20 };
    char *stack = mmap(NULL, 2 * STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(stack != MAP_FAILED && !mprotect(stack, STACK, PROT_READ | PROT_WRITE));
    ucontext_t fiber, back;
    EXPECT(!getcontext(&fiber));
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    fiber.uc_link = &back;
    makecontext(&fiber, poll_own_memory, 0);
    if (must_wait(TURNS)) EXPECT(!swapcontext(&back, &fiber));
}

/* Pairs of PEs send each other buffers, and make no call while they wait for them. */
CASE(exchanges_buffers) {
    for (long turn = 1; turn <= 500; turn++) {
        work(50000);
        shmem_putmem(table, table + WORDS / 2, 4096, me ^ 1);
        shmem_fence();
        shmem_long_p((long *)&flag, turn, me ^ 1);
        while (flag < turn - 100) sched_yield();
    }
}

/* These two make the same calls as a poll, and work. */
CASE(works_between_tests) {
    for (long end = now_ms() + LASTING_MS; now_ms() < end;) work(50000), sink += shmem_long_test((long *)&flag, SHMEM_CMP_EQ, 1);
}

CASE(works_between_queries) {
    LASTING(0) work(100), sink += shmem_n_pes();
}

CASE(histogram) {
    LASTING(20000) shmem_long_atomic_add(&table[scramble(i) >> 40 & (WORDS - 1)], 1, i % PES);
}

CASE(checks_each_address) {
    LASTING(20000) EXPECT(shmem_pe_accessible(right) && shmem_addr_accessible(&table[i % WORDS], right) && shmem_ptr(table, me));
}

static void *await_flag(void *unused) {
    shmem_long_wait_until((long *)&flag, SHMEM_CMP_EQ, 1);
    return unused;
}

CASE(threads_wait) {
    if (!must_wait(0)) return;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) EXPECT(!pthread_create(&threads[i], NULL, await_flag, NULL));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

/* More calls than are ever traced, from several threads in turn and on a team that numbers the PEs backwards. */
static void *put_words(void *context) {
    for (int i = 0; i < 10000; i++) shmem_ctx_long_p(context, table, i, PES - 1 - right);
    return NULL;
}

CASE(counted) {
    shmem_team_t backwards;
    shmem_ctx_t context;
    EXPECT(!shmem_team_split_strided(SHMEM_TEAM_WORLD, PES - 1, -1, PES, NULL, 0, &backwards) && !shmem_team_create_ctx(backwards, 0, &context));
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        EXPECT(!pthread_create(&thread, NULL, put_words, context) && !pthread_join(thread, NULL));
    }
    shmem_ctx_quiet(context);
}
