/* Facts about the process and the calling thread, for the C that runs before or without Go. Signal handlers may ask. */
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rlimits.h"

rlim_t gs_soft_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

pid_t gs_thread_id(void) { return (pid_t)syscall(SYS_gettid); }

bool gs_is_main_thread(void) { return gs_thread_id() == getpid(); }

/* The kernel gives the folder of threads two links, and one more for each. */
unsigned long gs_count_threads(void) {
    struct stat folder;
    return stat("/proc/self/task", &folder) || folder.st_nlink < 2 ? 0 : folder.st_nlink - 2;
}

void gs_block_signals(sigset_t *before) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, before);
}
