/* A process whose main thread calls pthread_exit ends with its last thread. Go's threads never end, so the library
 * counts them, and ends the process when only they are left. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest.h"

struct start {
    void *(*function)(void *), *argument;
};

static unsigned long begun, ended;
static pthread_key_t departure;
static bool has_key;

static void *run_counted(void *allocated) {
    struct start start = *(struct start *)allocated;
    free(allocated);
    pthread_setname_np(pthread_self(), "goshmem");
    __atomic_add_fetch(&begun, 1, __ATOMIC_SEQ_CST);
    void *result = start.function(start.argument);
    __atomic_add_fetch(&ended, 1, __ATOMIC_SEQ_CST);
    return result;
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* The linker sends the library's own calls here, Go's among them, and not the program's. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    struct start *start = malloc(sizeof *start);
    if (!start) return EAGAIN;
    *start = (struct start){function, argument};
    int error = __real_pthread_create(thread, attributes, run_counted, start);
    if (error) free(start);
    return error;
}

/* The folder of threads has two links and one for each, the departed main thread included. The order of the three
 * readings makes one of ours that comes or goes meanwhile count as the program's. */
static bool program_runs(void) {
    struct stat threads;
    unsigned long ours = __atomic_load_n(&begun, __ATOMIC_SEQ_CST);
    return stat("/proc/self/task", &threads) || threads.st_nlink + __atomic_load_n(&ended, __ATOMIC_SEQ_CST) != ours + 3;
}

static void *await_last_thread(void *unused) {
    while (program_runs()) usleep(50000);
    exit(0);
}

static void main_thread_departs(void *unused) {
    sigset_t before;
    pthread_t thread;
    gs_block_signals(&before);
    pthread_create(&thread, NULL, await_last_thread, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void gs_watch_main_thread(void) {
    if (syscall(SYS_gettid) != getpid()) return;
    if ((has_key = has_key || !pthread_key_create(&departure, main_thread_departs))) pthread_setspecific(departure, &departure);
}

void gs_forget_threads(void) { begun = ended = 0; }
