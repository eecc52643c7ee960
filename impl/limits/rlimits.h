/* What keeps the Go runtime within the process's resource limits. */
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/types.h>

#pragma GCC visibility push(hidden)

/* process.c */
rlim_t gs_soft_limit(int resource);
pid_t gs_thread_id(void);
bool gs_is_main_thread(void);
unsigned long gs_count_threads(void);    /* 0 without /proc */
void gs_block_signals(sigset_t *before); /* all of them; before may be NULL */

/* memory.c */
bool gs_address_space_is_scarce(void);

/* threads.c. Every thread that the library or a command creates is detached or not as asked, and otherwise alike: it has
 * all signals blocked, 2 MiB of stack, and a place in these counts. */
extern struct gs_thread_counts {
    unsigned long begun, ended;
} gs_thread_counts;
void gs_start_thread(void *(*function)(void *), void *argument); /* detached, or else the process ends */
void gs_pause_thread_creation(void);                             /* before a fork; waits for one in progress */
void gs_resume_thread_creation(void);                            /* after it, in the parent */
void gs_forget_threads(void);                                    /* in a forked child */
size_t gs_own_stack_size(void);
void gs_thread_begins(bool runs_go); /* on each new one; the library replaces the commands' version */

/* messages.c */
__attribute__((noreturn)) void gs_fail_for_memory(size_t size, int error);
__attribute__((noreturn)) void gs_fail_for_thread(size_t stack_size, size_t tls_size, int error);

/* Prints a message and ends the process, without Go. The library replaces the commands' version. */
__attribute__((noreturn)) void gs_fail_without_go(const char *message);

#pragma GCC visibility pop
