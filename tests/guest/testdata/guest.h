/* What the programs here share. Each is run as `PROGRAM PES CASE [VARIANT]`. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <shmem.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define FAIL(...) (dprintf(2, "%s:%d: PE %d: ", __FILE__, __LINE__, me), dprintf(2, __VA_ARGS__), dprintf(2, "\n"), _exit(1))
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_AT_MOST(value, limit) ((value) <= (limit) ? (void)0 : FAIL("%s is %ld, above %ld", #value, (long)(value), (long)(limit)))

enum { KIB = 1024, MIB = 1024 * KIB };

static int me = -1, npes, left, right;
static const char *variant;

static inline bool is(const char *name) { return strcmp(variant, name) == 0; }

static inline void begin(void) {
    int provided;
    if (is("start_pes")) start_pes(0);
    else CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0);
    CHECK(shmem_n_pes() == npes);
    me = shmem_my_pe(), left = (me + npes - 1) % npes, right = (me + 1) % npes;
}

/* Goes through the parts of the library that are written in Go as well as those in C. */
static inline void exercise(void) {
    shmem_team_t team;
    long *block = shmem_calloc(2000, sizeof *block);
    CHECK(block != NULL && shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, NULL, 0, &team) == 0);
    shmem_long_p(&block[999], me + 1, right);
    shmem_barrier_all();
    CHECK(shmem_long_sum_reduce(team, block + 1000, block, 1000) == 0);
    CHECK(block[999] == left + 1 && block[1999] == npes * (npes + 1) / 2);
    shmem_team_destroy(team);
    shmem_free(block);
}

static inline void sleep_milliseconds(long milliseconds) {
    struct timespec rest = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&rest, &rest) != 0) {}
}

/* A field of /proc/self/status, such as "VmRSS: %ld". */
static inline long status_field(const char *format) {
    char line[256];
    long value = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, format, &value) != 1) {}
    fclose(status);
    CHECK(value >= 0);
    return value;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) {#function, function}

/* A case calls begin itself, since what it does before that is often the point. */
#define MAIN(...) \
    int main(int argc, char **argv) { \
        static const struct test_case cases[] = {__VA_ARGS__}; \
        CHECK(argc >= 3); \
        npes = atoi(argv[1]), variant = argc > 3 ? argv[3] : ""; \
        for (size_t i = 0; i < LENGTH(cases); i++) \
            if (strcmp(cases[i].name, argv[2]) == 0) cases[i].run(); \
        CHECK(me >= 0); \
        if (!is("start_pes")) shmem_finalize(); \
        printf("PE %d of %d passed\n", me, npes); \
        return 0; \
    }
