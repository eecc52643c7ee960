/* Keeps the Go runtime from disturbing the program: its signals, its limits, fork and exit. */
#include "guest.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

__thread struct gs_thread gs_thread;
struct gs_table gs_table;

static struct sigaction actions_at_load[NSIG];
static sigset_t mask_at_load;
static void *(*runtime_main)(void *);
static bool started, forked, exiting;
static int exit_status;
static sem_t exit_asked, exit_announced;

void gs_block_signals(sigset_t *before) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, before);
}

static void after_fork_in_parent(void) { gs_settle_snapshot(false); }

/* Go's threads are gone in a child, so it is no PE. It keeps a private view of the heap. */
static void after_fork_in_child(void) {
    gs_settle_snapshot(true);
    gs_forget_threads();
    struct gs_range heap = gs_table.heap;
    if (heap.size)
        mmap((void *)heap.base, heap.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             gs_table.heap_file, (off_t)gs_table.heap_file_offset);
    /* Every call now leaves the direct path. The table keeps its pointers, or a sanitizer would report them as leaks. */
    memset(gs_table.segments, 0, sizeof gs_table.segments);
    gs_table.heap.size = 0;
    gs_table.complete = gs_table.initialized = false;
    for (int i = 0; i < GS_HANDLES; i++)
        if (gs_table.teams[i].handle) gs_table.teams[i].handle++; /* which no lookup of this entry matches */
    forked = started;
    gs_thread.prepared = false;
}

/* Runs before Go's own constructor, which takes over some signals and then asks for the runtime's first thread. */
__attribute__((constructor(101))) static void before_go_loads(void) {
    gs_block_signals(&mask_at_load);
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &actions_at_load[number]);
    sem_init(&exit_asked, 0, 0);
    sem_init(&exit_announced, 0, 0);
    gs_share_globals();
    gs_watch_main_thread();
    pthread_atfork(gs_snapshot_globals, after_fork_in_parent, after_fork_in_child);
}

/* The linker sends that request here. The program gets its signals back, and the runtime waits for the first call, so
 * that a program may fork before it. GOTRACEBACK keeps Go's handlers, for those who debug the library. */
void __wrap_x_cgo_sys_thread_create(void *(*function)(void *), void *argument) {
    runtime_main = function;
    for (int number = 1; number < NSIG && !getenv("GOTRACEBACK"); number++) sigaction(number, &actions_at_load[number], NULL);
    pthread_sigmask(SIG_SETMASK, &mask_at_load, NULL);
}

static void note_exit_status(int status, void *unused) { exit_status = status; }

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
    started = true;
    on_exit(note_exit_status, NULL);
    go_prepare_thread();
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

/* Go's threads inherit the full mask, so they never take the program's signals. A handler may still interrupt this
 * thread on its goroutine's stack, which go_prepare_thread therefore makes large first. */
void gs_prepare_thread(struct gs_site site) {
    if (forked) {
        fprintf(stderr, "%s: called in a child that fork made of PE %d. A child is no PE; fork before the first call of the library, "
                        "or have the child run another program.\n", site.routine, gs_table.identity.rank);
        gs_exit_now(1);
    }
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

/* Ends the process from any thread. The program's exit handlers would race with its other threads, so they do not run. */
void gs_exit_now(int status) {
    fflush(stdout); /* before a stream whose lock a blocked reader holds */
    fflush(NULL);
    _exit(status);
}

/* Signal handlers call this, so it hands the news to a goroutine and does not enter Go itself. */
void gs_global_exit(int status) {
    exit_status = status;
    if (started && !forked && !__atomic_exchange_n(&exiting, true, __ATOMIC_SEQ_CST)) {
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

bool gs_departed(void) { return forked || __atomic_load_n(&exiting, __ATOMIC_SEQ_CST); }

/* Runs after the program's exit handlers and destructors, any of which may still call the library. */
__attribute__((destructor)) static void at_exit(void) {
    if (!started || gs_departed() || gs_thread.depth) return;
    fflush(stdout);
    gs_enter(GS_SITE("exit"));
    go_exit(exit_status);
    gs_leave();
}
