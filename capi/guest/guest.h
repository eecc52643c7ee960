/* What the C files of this package share. */
#pragma once
#include <signal.h>

#include "../../impl/limits/rlimits.h"
#include "../entry/thread.h"
#include "fork_exit.h"

#pragma GCC visibility push(hidden)

/* complaint.c */
bool gs_tell_shmemrun(int status, char *text);

/* image.c */
void gs_divide_image(void);

/* threads.c */
void gs_watch_main_thread(void);

#pragma GCC visibility pop
