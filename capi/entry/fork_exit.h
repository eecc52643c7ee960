/* What the library does when the program forks or ends. */
#pragma once
#include "calls.h"

#pragma GCC visibility push(hidden)

/* exit.c */
void gs_watch_exit(void); /* once, as Go's runtime starts */
bool gs_runtime_started(void);
__attribute__((noreturn)) void gs_global_exit(int status);

/* True after shmem_global_exit and in a forked child. There the routines that exit handlers and destructors call to
 * clean up do nothing, since no other PE would join in. */
bool gs_departed(void);

/* fork.c */
void gs_watch_forks(void); /* once, at load */
bool gs_is_forked_child(void);
void gs_refuse_forked_child(struct gs_site site); /* ends such a child with a message */

/* globals.c */
void gs_share_globals(void);
void gs_snapshot_globals(void);
void gs_settle_snapshot(bool child);

#pragma GCC visibility pop
