/* Gives a forked child memory of its own, and keeps it out of the job. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "guest.h"

static bool forked;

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
    forked = gs_runtime_started();
    gs_thread.prepared = false;
}

void gs_watch_forks(void) { pthread_atfork(gs_snapshot_globals, after_fork_in_parent, after_fork_in_child); }

bool gs_is_forked_child(void) { return forked; }

void gs_refuse_forked_child(struct gs_site site) {
    if (forked) {
        fprintf(stderr, "%s: called in a child that fork made of PE %d. A child is no PE; fork before the first call of the library, "
                        "or have the child run another program.\n", site.routine, gs_table.identity.rank);
        gs_exit_now(1);
    }
}
