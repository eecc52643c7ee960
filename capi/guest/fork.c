/* Gives a forked child memory of its own, and keeps it out of the job.
 *
 * The child inherits no writable mapping of the parent's globals or of any heap. Our handler fills the gaps: with a copy
 * of the globals and a private view of the heap. Should the child touch them even earlier, its fault does the same.
 * It is C because Go does not survive a fork. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../include/shmem.h"
#include "guest.h"

static bool forked, runs_first;
static const char *first_routine;

/* The fork in progress. */
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;
static pid_t parent;
static bool has_gaps;
static sigset_t program_mask;
static struct sigaction program_fault_action;

static void each_peer_mapping(int (*change)(void *, size_t, int), int how) {
    const struct gs_context *world = &gs_table.contexts[(uintptr_t)SHMEM_CTX_DEFAULT % GS_HANDLES];
    const size_t sizes[GS_SEGMENTS] = {[GS_HEAP] = gs_table.heap.size, [GS_GLOBALS] = gs_program.globals.size};
    if (!runs_first || !gs_table.initialized) return; /* an earlier handler could write to them */
    for (unsigned pe = 0; pe < world->size; pe++) {
        for (int id = 0; id < GS_SEGMENTS; id++) {
            uintptr_t base = world->peers[pe].base[id];
            if (base && (int)pe != gs_table.identity.rank) change((void *)base, sizes[id], how);
        }
    }
}

static void restore_fault_action(void) {
    sigaction(SIGSEGV, &program_fault_action, NULL);
    has_gaps = false;
}

static void fill_gaps(void) {
    if (gs_globals_are_shared()) gs_adopt_snapshot();
    struct gs_range heap = gs_table.heap;
    if (heap.size)
        mmap((void *)heap.base, heap.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             gs_table.heap_file, (off_t)gs_table.heap_file_offset);
    each_peer_mapping(mprotect, PROT_READ);
    restore_fault_action();
}

static void on_fault(int number, siginfo_t *info, void *context) {
    const struct sigaction *program = &program_fault_action;
    if (getpid() != parent) fill_gaps();
    else if (program->sa_handler == SIG_DFL || program->sa_handler == SIG_IGN) sigaction(SIGSEGV, program, NULL);
    else program->sa_sigaction(number, info, context);
}

static bool holds(struct gs_range range, const void *address) { return (uintptr_t)address - range.base < range.size; }

/* Parent and child return from the system call on the same stack, before any handler could separate them. */
static void explain_shared_stack(void) {
    const void *stack = __builtin_frame_address(0);
    if (holds(gs_table.heap, stack))
        dprintf(STDERR_FILENO, "fork: the caller's stack is in the symmetric heap, so the child will crash. Get the stack from malloc.\n");
    if (gs_globals_are_shared() && holds(gs_program.globals, stack))
        dprintf(STDERR_FILENO, "fork: the caller's stack is a global variable, which other PEs can map, so the child will crash. "
                               "Get the stack from malloc, or set SHMEM_GLOBALS=private.\n");
}

static void before_fork(void) {
    sigset_t all_but_faults, before;
    sigfillset(&all_but_faults);
    sigdelset(&all_but_faults, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all_but_faults, &before);
    pthread_mutex_lock(&forking);
    program_mask = before;
    parent = getpid();
    has_gaps = gs_globals_are_shared() || gs_table.initialized;
    if (!has_gaps) return;
    explain_shared_stack();
    if (gs_globals_are_shared()) gs_snapshot_globals();
    each_peer_mapping(madvise, MADV_DOFORK); /* so that the child can read what shmem_ptr gave */
    sigaction(SIGSEGV, NULL, &program_fault_action);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
}

static void end_fork(void) {
    sigset_t before = program_mask;
    pthread_mutex_unlock(&forking);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void after_fork_in_parent(void) {
    int fork_error = errno;
    if (has_gaps) {
        if (gs_globals_are_shared()) gs_drop_snapshot();
        each_peer_mapping(madvise, MADV_DONTFORK);
        restore_fault_action();
    }
    end_fork();
    errno = fork_error;
}

/* Go's threads are gone in a child, so it is no PE. */
static void after_fork_in_child(void) {
    if (has_gaps) fill_gaps();
    gs_forget_threads();
    gs_close_listed_sockets();
    gs_close_direct_path();
    gs_table.heap.size = 0;
    gs_table.initialized = false;
    forked = gs_runtime_started();
    gs_thread.prepared = false;
    end_fork();
}

void gs_watch_forks(void) {
    runs_first = gs_register_first((struct gs_fork_handlers){before_fork, after_fork_in_parent, after_fork_in_child});
    /* A starting thread takes locks that a child would inherit: the loader's, and those of a sanitizer's allocator. These
     * handlers keep their place in the list, so that the wait comes before an allocator's own handler locks it. */
    pthread_atfork(gs_pause_thread_creation, gs_resume_thread_creation, NULL);
}

/* The table keeps its pointers, or a sanitizer would report them as leaks. */
void gs_close_direct_path(void) {
    memset(gs_table.segments, 0, sizeof gs_table.segments);
    gs_table.open = false;
    gs_table.complete = false;
}

void gs_keep_from_children(int socket) {
    pthread_mutex_lock(&forking);
    gs_list_socket(socket);
    pthread_mutex_unlock(&forking);
}

bool gs_is_forked_child(void) { return forked; }

void gs_refuse_forked_child(struct gs_site site) {
    if (!forked) {
        if (!first_routine) first_routine = site.routine;
        return;
    }
    if (gs_table.identity.size)
        fprintf(stderr, "%s: called in a child that fork made of PE %d. A child is no PE; fork before the first call of the library, "
                        "or have the child run another program.\n", site.routine, gs_table.identity.rank);
    else if (strstr(first_routine, "get_uniqueid"))
        fprintf(stderr, "%s: called in a child that fork made after its parent had called %s. Fork first, and let one of the "
                        "job's PEs make the id and pass it to the others.\n", site.routine, first_routine);
    else
        fprintf(stderr, "%s: called in a child that fork made after its parent had called %s. Move that call into the child, "
                        "or have the child run another program, as Python's start method spawn does.\n", site.routine, first_routine);
    gs_exit_at_once(1);
}
