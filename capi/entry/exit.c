/* The ways in which a PE ends: by exit, by shmem_global_exit, or at once. */
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "guest.h"

static bool started, exiting;
static int exit_status;
static sem_t exit_asked, exit_announced;

static void note_exit_status(int status, void *unused) { exit_status = status; }

/* Go's first goroutines may use the semaphores before gs_watch_exit runs. */
__attribute__((constructor(101))) static void make_semaphores(void) {
    sem_init(&exit_asked, 0, 0);
    sem_init(&exit_announced, 0, 0);
}

void gs_watch_exit(void) {
    started = true;
    on_exit(note_exit_status, NULL);
}

bool gs_runtime_started(void) { return started; }

/* Ends the process from any thread. The program's exit handlers would race with its other threads, so they do not run. */
void gs_exit_now(int status) {
    fflush(stdout); /* before a stream whose lock a blocked reader holds */
    fflush(NULL);
    _exit(status);
}

/* Signal handlers call this, so it hands the news to a goroutine and does not enter Go itself. */
void gs_global_exit(int status) {
    exit_status = status;
    if (started && !gs_is_forked_child() && !__atomic_exchange_n(&exiting, true, __ATOMIC_SEQ_CST)) {
        fflush(stdout);
        sem_post(&exit_asked);
        struct timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += 2;
        while (sem_timedwait(&exit_announced, &limit) && errno == EINTR) continue;
    }
    exit(status);
}

int gs_await_global_exit(void) {
    while (sem_wait(&exit_asked)) continue;
    return exit_status;
}

void gs_confirm_global_exit(void) { sem_post(&exit_announced); }

bool gs_departed(void) { return gs_is_forked_child() || __atomic_load_n(&exiting, __ATOMIC_SEQ_CST); }

/* Runs after the program's exit handlers and destructors, any of which may still call the library. */
__attribute__((destructor)) static void at_exit(void) {
    if (!started || gs_departed() || gs_thread.depth) return;
    fflush(stdout);
    gs_enter(GS_SITE("exit"));
    go_exit(exit_status);
    gs_leave();
}
