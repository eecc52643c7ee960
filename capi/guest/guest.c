/* Keeps the Go runtime from disturbing the program: its signals, its stacks and its descriptors. It is C because
 * it runs before the runtime starts, or on a thread that is not yet ready for Go. */
#include "guest.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

__thread struct gs_thread gs_thread;
struct gs_table gs_table;

static struct sigaction actions_at_load[NSIG];
static sigset_t mask_at_load;
static void *(*runtime_main)(void *);

/* Runs before Go's own constructor, which takes over some signals and then asks for the runtime's first thread. */
__attribute__((constructor(101))) static void before_go_loads(void) {
    gs_block_signals(&mask_at_load);
    gs_divide_image();
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &actions_at_load[number]);
    gs_share_globals();
    gs_watch_main_thread();
    gs_watch_forks();
}

/* The linker sends that request here. The program gets its signals back, and the runtime waits for the first call, so
 * that a program may fork before it. GOTRACEBACK keeps Go's handlers, for those who debug the library. */
void __wrap_x_cgo_sys_thread_create(void *(*function)(void *), void *argument) {
    runtime_main = function;
    for (int number = 1; number < NSIG && !getenv("GOTRACEBACK"); number++) sigaction(number, &actions_at_load[number], NULL);
    pthread_sigmask(SIG_SETMASK, &mask_at_load, NULL);
}

/* Go asks for the bounds of the caller's stack whenever a call comes from outside the last ones, as every call from a
 * user-level thread does, and glibc needs system calls for the answer. They serve only to detect an overflow, which
 * cannot be done on such a stack, so this answer holds for all stacks. */
void __wrap_x_cgo_getstackbound(uintptr_t bounds[2]) {
    bounds[0] = 1;
    bounds[1] = INTPTR_MAX;
}

/* A descriptor of the library must not get the number of a closed standard stream, or printf would write into it.
 * Reads and writes fail on the stand-in as they did before. */
static void hold_closed_streams(void) {
    int spare;
    while ((spare = open("/dev/null", O_PATH | O_CLOEXEC)) >= 0 && spare <= STDERR_FILENO) continue;
    if (spare >= 0) close(spare);
}

static void start_runtime(void) {
    hold_closed_streams();
    struct rlimit descriptors; /* Go raises this limit, which would break select */
    getrlimit(RLIMIT_NOFILE, &descriptors);
    gs_start_thread(runtime_main, NULL);
    gs_watch_exit();
    go_prepare_thread(0); /* returns once the runtime has started */
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

/* Go's threads inherit the full mask, so they never take the program's signals. A handler may still interrupt this
 * thread on its goroutine's stack, which go_prepare_thread therefore makes large first. */
void gs_prepare_thread(struct gs_site site) {
    gs_refuse_reentry();
    gs_refuse_forked_child(site);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t before;
    gs_block_signals(&before);
    stack_t signal_stack;
    sigaltstack(NULL, &signal_stack);
    pthread_once(&once, start_runtime);
    gs_watch_main_thread(); /* in case another thread loaded the library */
    go_prepare_thread(gs_own_stack_size());
    /* Go gives a thread with no signal stack one of 32 KiB, to which handlers with SA_ONSTACK would move. */
    if (signal_stack.ss_flags & SS_DISABLE && !getenv("GOTRACEBACK")) sigaltstack(&signal_stack, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    gs_thread.prepared = true;
}
