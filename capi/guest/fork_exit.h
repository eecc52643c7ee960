/* What the library does when the program forks or ends. */
#pragma once
#include <sys/types.h>

#include "../entry/calls.h"

#pragma GCC visibility push(hidden)

/* exit.c */
void gs_watch_exit(void); /* once, as Go's runtime starts */
bool gs_runtime_started(void);
__attribute__((noreturn)) void gs_global_exit(int status);
__attribute__((noreturn)) void gs_exit_at_once(int status); /* flushes, but runs no handlers */

/* True once the job is ending, and in a forked child. There the routines that exit handlers and destructors call to
 * clean up do nothing, since no other PE would join in. */
bool gs_departed(void);

/* True, with the call's result, in an exit handler of a job that is ending. It returns so that a destructor goes on to
 * flush its members. On other threads it does not return in such a job. */
bool gs_skips_collective(const struct gs_collective *call, int *result);

/* Ends an exit handler that would enter Go on a thread whose last call never returned. */
void gs_refuse_reentry(void);

/* flush.c */
void gs_flush_streams(void);
void gs_unlock_input(void);

/* stop.c */
#define GS_STOP_SIGNAL SIGURG /* which is never queued twice, and which debuggers pass on silently */
enum gs_activity { GS_RUNNING, GS_WRITING, GS_BLOCKED, GS_IN_LIBRARY, GS_ACTIVITIES };
enum gs_resumed { GS_NO_THREADS, GS_SLEEPING_THREADS, GS_ALL_THREADS }; /* the main thread is never among the sleeping */
enum gs_activity gs_activity_of(pid_t thread);
void gs_stop_threads(pid_t spared);
void gs_resume_threads(enum gs_resumed which);
void gs_answer_stop(void *context); /* in the handler of GS_STOP_SIGNAL */
void gs_nap(long milliseconds);     /* no cancellation point */

/* fork.c */
void gs_watch_forks(void); /* once, at load */
bool gs_is_forked_child(void);
void gs_refuse_forked_child(struct gs_site site); /* ends such a child with a message */
void gs_close_direct_path(void);
void gs_keep_from_children(int socket);

/* sockets.c. No fork may come in between. */
void gs_list_socket(int descriptor);
void gs_close_listed_sockets(void);

/* atfork.c */
struct gs_fork_handlers {
    void (*prepare)(void), (*parent)(void), (*child)(void);
};
bool gs_register_first(struct gs_fork_handlers handlers); /* false if they had to stay last */

/* globals.c */
void gs_share_globals(void);
bool gs_globals_are_shared(void);
bool gs_is_single_threaded(void);

/* Around a fork, while the globals are shared: the child inherits a copy in their stead, and puts it in their place. */
void gs_snapshot_globals(void);
void gs_drop_snapshot(void);
void gs_adopt_snapshot(void);

#pragma GCC visibility pop
