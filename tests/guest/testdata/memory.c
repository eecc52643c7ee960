/* What is mapped, and what it costs. */
#include "guest.h"

#include <dirent.h>
#include <shmemx.h>

static long initialised = 5;
static char untouched[256 * MIB];

static void reach(long *object) {
    long *direct = shmem_ptr(object, right);
    CHECK(direct != NULL);
    *direct = 100 + me;
    shmem_barrier_all();
    CHECK(*object == 100 + left);
}

static void mapped(void) {
    static long *block;
    begin();
    block = shmem_malloc(sizeof *block);
    CHECK(initialised == 5);
    shmem_barrier_all();
    reach(block);
    reach(&initialised);
    reach((long *)(untouched + sizeof untouched) - 1);
    for (int pe = 0; pe < npes; pe++) CHECK(*(long **)shmem_ptr(&block, pe) == block);
}

static void gigabyte(void) {
    begin();
    char *block = shmem_malloc(1024 * MIB);
    CHECK(block != NULL);
    for (size_t at = 0; at < 1024 * MIB; at += 128 * MIB) reach((long *)(block + at + 128 * MIB) - 1);
}

static void idle(void) {
    begin();
    shmem_barrier_all();
    sleep_milliseconds(100);
    CHECK_AT_MOST(status_field("VmRSS: %ld"), 12 * KIB);
}

static void too_much(void) {
    begin();
    CHECK(shmem_malloc((size_t)1 << 50) == NULL);
    exercise();
}

/* No hole fits the later blocks. An allocator that looked at each would take hours. */
static void million_blocks(void) {
    enum { COUNT = 1000000 };
    char **blocks = malloc(COUNT * sizeof *blocks);
    begin();
    for (int i = 0; i < COUNT; i++) CHECK((blocks[i] = shmem_malloc(16)) != NULL);
    for (int i = 0; i < COUNT; i += 2) shmem_free(blocks[i]);
    for (int i = 0; i < COUNT; i += 2) CHECK((blocks[i] = shmem_malloc(80)) != NULL);
    for (int i = 0; i < COUNT; i++) memcpy(blocks[i], &i, sizeof i);
    for (int i = 0; i < COUNT; i++) CHECK(memcmp(blocks[i], &i, sizeof i) == 0);
}

static volatile long counters[64][KIB];
static volatile bool stop;
static pthread_t writer;

static void *count(void *unused) {
    long laps = 0;
    for (; !stop; laps++)
        for (size_t i = 0; i < LENGTH(counters); i++) counters[i][0]++;
    return (void)unused, (void *)laps;
}

static void start_writer(void) {
    CHECK(pthread_create(&writer, NULL, count, NULL) == 0);
    while (counters[0][0] == 0) sched_yield();
}

/* Runs before any library's constructor, as if an earlier library had started a thread. */
static void before_libraries(int argc, char **argv, char **environment) {
    (void)environment;
    if (argc > 3 && strcmp(argv[3], "before_load") == 0) start_writer();
}
__attribute__((section(".preinit_array"), used)) static void (*early)(int, char **, char **) = before_libraries;

static void writes_during_init(void) {
    void *laps;
    if (!is("before_load")) start_writer();
    begin();
    stop = true;
    CHECK(pthread_join(writer, &laps) == 0);
    for (size_t i = 0; i < LENGTH(counters); i++) CHECK(counters[i][0] == (long)laps);
    shmem_long_atomic_add(&initialised, me, right);
    shmem_barrier_all();
    CHECK(initialised == 5 + left && shmem_long_g(&initialised, right) == 5 + me);
}

struct usage {
    long descriptors, mappings, shared_mappings, threads;
};

static struct usage measure(void) {
    struct usage usage = {.threads = status_field("Threads: %ld")};
    char line[4096], permissions[8];
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors)) usage.descriptors++;
    closedir(descriptors);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (; fgets(line, sizeof line, maps); usage.mappings++) usage.shared_mappings += sscanf(line, "%*s %7s", permissions) == 1 && permissions[3] == 's';
    fclose(maps);
    return usage;
}

/* Go keeps a pool of threads that may still grow by a few, each with a stack and a malloc arena. A leak would show 100 times. */
static void cycles(void) {
    struct usage first = {0}, last;
    for (int cycle = 0; cycle <= 100; cycle++) {
        begin();
        exercise();
        CHECK(shmem_malloc(MIB) != NULL);
        shmem_finalize();
        last = measure();
        if (cycle == 0) first = last;
    }
    CHECK_AT_MOST(last.descriptors, first.descriptors);
    CHECK_AT_MOST(last.shared_mappings, first.shared_mappings);
    CHECK_AT_MOST(last.threads, first.threads + 8);
    CHECK_AT_MOST(last.mappings, first.mappings + 50);
    begin();
}

static long cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* PE 0 keeps the others waiting in a barrier, on a variable and for a lock. They must sleep, not spin. The bound leaves
 * room for a loaded machine; `make bench` measures the share itself. */
static void long_wait(void) {
    enum { MILLISECONDS = 3000 };
    static long lock, flag;
    begin();
    if (me == 0) shmem_set_lock(&lock);
    shmem_barrier_all();
    long before = cpu_microseconds();
    if (me == 0) sleep_milliseconds(MILLISECONDS), shmem_long_atomic_set(&flag, 1, 2), shmem_clear_lock(&lock);
    if (me == 2) shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    if (me == 3) shmem_set_lock(&lock), shmem_clear_lock(&lock);
    shmem_barrier_all();
    long used = cpu_microseconds() - before;
    CHECK_AT_MOST(used, MILLISECONDS * 1000 / 10);
}

/* The job is started with another size in its environment. */
static void setting_made_before_init(void) {
    size_t capacity, allocated;
    setenv("SHMEM_SYMMETRIC_SIZE", "64m", 1);
    begin();
    shmemx_query_heap(&capacity, &allocated);
    CHECK(capacity >= 64 * MIB && capacity < 70 * MIB);
}

MAIN(CASE(mapped), CASE(gigabyte), CASE(idle), CASE(too_much), CASE(million_blocks), CASE(writes_during_init), CASE(cycles), CASE(long_wait),
     CASE(setting_made_before_init))
