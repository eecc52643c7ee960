/* Starts a job as PyTorch's launchers do: a parent that never calls the library forks the PEs, which meet by unique ids. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <shmemx.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PES = 4, MOST_JOBS = 64, WRONG_RESULT = 40, FLAGS = SHMEMX_INIT_NO_GLOBALS | SHMEMX_INIT_REPORT_FAILURES };

static struct {
    shmemx_uniqueid_t ids[MOST_JOBS];
    atomic_int made;        /* of those ids */
    atomic_int arrived;     /* at the points where a case waits without the library */
    atomic_bool ended[PES]; /* by process, once the parent has seen that */
} *shared;

static int me; /* the process's number, which is its PE's in the first job */
static int jobs;
static char message[4096];

#define EXPECT(condition)                                                                             \
    do {                                                                                              \
        if (!(condition)) {                                                                           \
            fprintf(stderr, "PE %d, line %d: %s; last error: %s\n", me, __LINE__, #condition, message); \
            _exit(WRONG_RESULT);                                                                      \
        }                                                                                             \
    } while (0)

#define AWAIT(condition) \
    while (!(condition)) usleep(1000)

static int take_error(void) { return shmemx_get_error(message, sizeof message); }

static int try_join(int rank, int size, unsigned flags) {
    shmemx_uniqueid_t *id = &shared->ids[jobs++];
    if (rank == 0) {
        EXPECT(!shmemx_get_uniqueid_for_host(id, getenv("HOST")));
        shared->made = jobs;
    }
    AWAIT(shared->made >= jobs);
    return shmemx_init_flags(id, rank, size, SHMEM_THREAD_SINGLE, flags);
}

static void join(int rank, int size) {
    try_join(rank, size, FLAGS);
    EXPECT(!take_error());
    EXPECT(shmem_my_pe() == rank && shmem_n_pes() == size);
}

/* SECOND_HOST, if set, is the network namespace of the upper half of the processes. */
static void enter_host(void) {
    const char *path = getenv("SECOND_HOST");
    if (path && me >= PES / 2) EXPECT(!setns(open(path, O_RDONLY), CLONE_NEWNET));
}

/* Prints each process's status, which is 128 plus the signal if one ended it. */
static int run_processes(void (*body)(void)) {
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t processes[PES];
    int statuses[PES];
    for (me = 0; me < PES; me++) {
        if ((processes[me] = fork())) continue;
        alarm(60);
        enter_host();
        shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
        body();
        exit(0);
    }
    int status;
    for (pid_t ended; (ended = wait(&status)) > 0;) {
        for (int i = 0; i < PES; i++) {
            if (processes[i] != ended) continue;
            statuses[i] = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
            shared->ended[i] = true;
        }
    }
    for (int i = 0; i < PES; i++) printf("%d%s", statuses[i], i + 1 < PES ? " " : "\n");
    return 0;
}
