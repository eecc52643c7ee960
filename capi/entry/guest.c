/* Keeps the Go runtime from disturbing the program: its signals and its limits. */
#include "guest.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

__thread struct gs_thread gs_thread;
struct gs_table gs_table;

static struct sigaction actions_at_load[NSIG];
static sigset_t mask_at_load;
static void *(*runtime_main)(void *);

void gs_block_signals(sigset_t *before) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, before);
}

/* Runs before Go's own constructor, which takes over some signals and then asks for the runtime's first thread. */
__attribute__((constructor(101))) static void before_go_loads(void) {
    gs_block_signals(&mask_at_load);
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

/* Go reserves address space as it starts, and answers a refusal with a traceback. */
static void require_address_space(void) {
    enum { NEEDED = 1800 << 20 };
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY) return;
    void *probe = mmap(NULL, NEEDED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED) {
        fprintf(stderr, "shmem: the library needs %d MiB of address space to start, though little of it is used. Raise ulimit -v.\n", NEEDED >> 20);
        gs_exit_now(1);
    }
    munmap(probe, NEEDED);
}

/* A descriptor of the library must not get the number of a closed standard stream, or printf would write into it.
 * Reads and writes fail on the stand-in as they did before. */
static void hold_closed_streams(void) {
    int spare;
    while ((spare = open("/dev/null", O_PATH | O_CLOEXEC)) >= 0 && spare <= STDERR_FILENO) continue;
    if (spare >= 0) close(spare);
}

static void start_runtime(void) {
    require_address_space();
    hold_closed_streams();
    struct rlimit descriptors; /* Go raises this limit, which would break select */
    getrlimit(RLIMIT_NOFILE, &descriptors);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, runtime_main, NULL);
    if (error) {
        fprintf(stderr, "shmem: cannot start a thread: %s. Raise ulimit -u or ulimit -v.\n", strerror(error));
        gs_exit_now(1);
    }
    gs_watch_exit();
    go_prepare_thread();
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

/* Go's threads inherit the full mask, so they never take the program's signals. A handler may still interrupt this
 * thread on its goroutine's stack, which go_prepare_thread therefore makes large first. */
void gs_prepare_thread(struct gs_site site) {
    gs_refuse_forked_child(site);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sigset_t before;
    gs_block_signals(&before);
    pthread_once(&once, start_runtime);
    gs_watch_main_thread(); /* in case another thread loaded the library */
    go_prepare_thread();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    gs_thread.prepared = true;
}

/* Loading and starting have read our relocations and Go's tables, and Linux maps such files megabytes at a time. Few of
 * those pages are read again, yet they would count in every PE's resident size. Code stays: it may hold breakpoints. */
void gs_shed_startup_pages(void) {
    extern const ElfW(Ehdr) __ehdr_start;
    uintptr_t base = (uintptr_t)&__ehdr_start, page = (uintptr_t)getpagesize();
    const ElfW(Phdr) *segments = (const void *)(base + __ehdr_start.e_phoff);
    for (int i = __ehdr_start.e_phnum; i--;) { /* backwards, since this list lies in the first */
        uintptr_t start = (base + segments[i].p_vaddr + page - 1) & -page, end = (base + segments[i].p_vaddr + segments[i].p_filesz) & -page;
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags == PF_R && start < end) madvise((void *)start, end - start, MADV_DONTNEED);
    }
}
