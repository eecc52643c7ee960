/* A process whose main thread calls pthread_exit ends with its last thread. Go's threads never end, so the library
 * counts them, and ends the process when only they are left. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest.h"

static pthread_key_t departure;
static bool has_key;

/* The folder of threads has two links and one for each, the departed main thread included. The order of the three
 * readings makes one of ours that comes or goes meanwhile count as the program's. */
static bool program_runs(void) {
    struct stat threads;
    unsigned long ours = __atomic_load_n(&gs_thread_counts.begun, __ATOMIC_SEQ_CST);
    return stat("/proc/self/task", &threads) || threads.st_nlink + __atomic_load_n(&gs_thread_counts.ended, __ATOMIC_SEQ_CST) != ours + 3;
}

static void *await_last_thread(void *unused) {
    while (program_runs()) usleep(50000);
    exit(0);
}

static void main_thread_departs(void *unused) { gs_start_thread(await_last_thread, NULL); }

void gs_watch_main_thread(void) {
    if (syscall(SYS_gettid) != getpid()) return;
    if ((has_key = has_key || !pthread_key_create(&departure, main_thread_departs))) pthread_setspecific(departure, &departure);
}
