/* The ways in which a PE ends. When the job ends early, by shmem_global_exit or a mistake, every PE goes through exit,
 * because only destructors flush C++ files. One thread, the finisher, calls it. Another supervises: it stops the
 * program's other threads, and has the finisher skip a handler that does not return. It is C because signal
 * handlers call it, and because Go may be stuck behind a thread that has been stopped. */
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest.h"

#define NORETURN __attribute__((noreturn))

static bool started;
static int program_status; /* what the program itself passed to exit */

static pid_t ending_process; /* not a flag, which a child would inherit */
static int job_status;
static sem_t exit_asked;
static _Atomic bool supervised, threads_stopped;
static _Atomic bool handlers_have_run, exit_held;

/* The first thread to call exit, of its own accord or because the job ends. */
static struct {
    pid_t id;
    struct gs_thread *_Atomic state;
    sigjmp_buf restart;
    _Atomic unsigned starts; /* of finish */
    _Atomic bool overdue;
    bool left_go; /* in the middle of a call */
} finisher;

static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

static bool is_ending(void) {
    pid_t process = __atomic_load_n(&ending_process, __ATOMIC_SEQ_CST);
    return process && process == getpid();
}

static bool is_finisher(void) { return finisher.state == &gs_thread; }

static bool become_finisher(void) {
    if (__sync_bool_compare_and_swap(&finisher.id, 0, gs_thread_id())) finisher.state = &gs_thread;
    return is_finisher();
}

NORETURN static void stay_stopped(void) {
    gs_block_signals(NULL);
    for (;;) gs_nap(1000);
}

/* The program's timers stay blocked, but the user can still end a PE that waits for a pager. */
static void set_finisher_mask(void) {
    const int requests[] = {GS_STOP_SIGNAL, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t mask;
    sigfillset(&mask);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&mask, faults[i]);
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) sigdelset(&mask, requests[i]);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* Each call of exit goes on with the handlers that have not been started. */
NORETURN static void finish(void) {
    enum { MOST_STARTS = 100 }; /* exit itself may be what crashes */
    static volatile bool flushing;
    if (finisher.starts) siglongjmp(finisher.restart, 1);
    sigsetjmp(finisher.restart, false);
    if (++finisher.starts > MOST_STARTS) _exit(job_status);
    finisher.overdue = false;
    gs_close_direct_path();
    if (gs_thread.depth) {
        finisher.left_go = true;
        gs_thread.prepared = false;
        gs_thread.depth = 0;
    }
    set_finisher_mask();
    if (!flushing) { /* before the handlers, since a launcher may not wait for them */
        flushing = true;
        gs_flush_streams();
        flushing = false;
    }
    exit(job_status);
}

/* For code that cannot go on in a job that is ending. */
NORETURN static void give_up(void) {
    if (is_finisher()) finish();
    stay_stopped();
}

/* Avoids stdio's streams, whose locks a stopped thread may hold. */
__attribute__((format(printf, 1, 2))) static void report(const char *format, ...) {
    char line[256];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    syscall(SYS_write, STDERR_FILENO, line, strlen(line));
}

static void report_skipped(const char *reason) {
    report("shmem: PE %d: an exit handler or destructor %s while the job was ending, and was cut short.\n", gs_table.identity.rank, reason);
}

static void on_stop_signal(int number, siginfo_t *info, void *context) {
    int error = errno;
    if (is_ending() && !is_finisher()) gs_answer_stop(context);
    else if (is_ending() && finisher.overdue) finish();
    errno = error;
}

/* A thread that runs beside the destructors may use what they have destroyed. */
static void on_fault(int number) {
    if (!is_ending()) { /* in a child of a handler */
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    if (is_finisher()) report_skipped("crashed");
    give_up();
}

/* The stop signal does without SA_ONSTACK: the exit handlers may run inside its handler, and the program's signal stack
 * may be small. Go's threads block it, and the goroutine of any other thread has room for it. */
static void take_signals(void) {
    sigaction(GS_STOP_SIGNAL, &(struct sigaction){.sa_sigaction = on_stop_signal, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigaction(faults[i], &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
}

/* Returns once the finisher has spent too long at one kind of activity. Writing has no limit: the reader may be a pager. */
static void await_stall(void) {
    enum { INTERVAL_MS = 10 };
    const unsigned limits_ms[GS_ACTIVITIES] = {[GS_RUNNING] = 10000, [GS_BLOCKED] = 2000, [GS_IN_LIBRARY] = 100};
    unsigned spent_ms[GS_ACTIVITIES] = {0};
    enum gs_activity activity;
    do {
        gs_nap(INTERVAL_MS);
        while (handlers_have_run && exit_held) gs_nap(INTERVAL_MS);
        activity = gs_activity_of(finisher.id);
        if (activity != GS_WRITING && __atomic_load_n(&finisher.state->depth, __ATOMIC_SEQ_CST)) activity = GS_IN_LIBRARY;
        spent_ms[activity] += INTERVAL_MS;
        /* A destructor may join a thread, write to one, or need a lock that one holds. */
        if (spent_ms[GS_BLOCKED] + spent_ms[GS_WRITING] >= 30) gs_resume_threads(GS_SLEEPING_THREADS);
        if (spent_ms[GS_BLOCKED] >= 100 || spent_ms[GS_RUNNING] >= 1000) gs_resume_threads(GS_ALL_THREADS);
    } while (activity == GS_WRITING || spent_ms[activity] < limits_ms[activity]);
    if (activity != GS_IN_LIBRARY) report_skipped("did not return");
}

NORETURN static void *supervise(void *unused) {
    enum { MOST_STALLS = 8 };
    supervised = true;
    gs_block_signals(NULL);
    while (!finisher.state) gs_nap(1);
    gs_stop_threads(finisher.id);
    threads_stopped = true;
    for (int stalls = 0; stalls < MOST_STALLS; stalls++) {
        await_stall();
        finisher.overdue = true;
        syscall(SYS_tgkill, getpid(), finisher.id, GS_STOP_SIGNAL);
    }
    gs_exit_at_once(job_status);
}

/* Returns only to the first thread that ends the job. */
static void claim_ending(int status) {
    gs_block_signals(NULL);
    if (__atomic_exchange_n(&ending_process, getpid(), __ATOMIC_SEQ_CST) == getpid()) give_up();
    job_status = status;
    take_signals();
    become_finisher();
}

/* The supervisor may never start, if Go is stuck behind the thread that a signal interrupted. */
NORETURN static void finish_when_stopped(void) {
    enum { PATIENCE_MS = 2000 };
    for (unsigned waited_ms = 0; !threads_stopped && (supervised || waited_ms < PATIENCE_MS); waited_ms++) gs_nap(1);
    if (!supervised) gs_tell_shmemrun(job_status, ""); /* or it would take this exit for a failure, even with status 0 */
    give_up();
}

void gs_exit_at_once(int status) {
    gs_flush_streams();
    _exit(status);
}

void gs_exit_now(int status) {
    claim_ending(status);
    pthread_t supervisor;
    if (pthread_create(&supervisor, NULL, supervise, NULL)) gs_exit_at_once(status);
    finish_when_stopped();
}

/* Signal handlers call this, so it does not enter Go. A goroutine tells the job, and then supervises. */
void gs_global_exit(int status) {
    if (!started || gs_is_forked_child()) {
        gs_unlock_input();
        exit(status);
    }
    claim_ending(status);
    sem_post(&exit_asked);
    finish_when_stopped();
}

int gs_await_global_exit(void) {
    while (sem_wait(&exit_asked)) continue;
    return job_status;
}

void gs_confirm_global_exit(void) { supervise(NULL); }

void gs_hold_exit(bool held) { exit_held = held; }

bool gs_handlers_have_run(void) { return handlers_have_run; }

static void await_other_pes(void) {
    enum { PATIENCE_MS = 3000 };
    if (!exit_held) return;
    gs_flush_streams();
    handlers_have_run = true;
    for (unsigned waited_ms = 0; exit_held && waited_ms < PATIENCE_MS; waited_ms++) gs_nap(1);
    exit_held = false;
}

bool gs_departed(void) {
    if (!is_ending()) return gs_is_forked_child();
    /* The main thread would take the return of shmem_finalize for success. Others may be joined by a destructor. */
    if (!is_finisher() && gs_is_main_thread()) stay_stopped();
    return true;
}

bool gs_skips_collective(const struct gs_collective *call, int *result) {
    static bool reported;
    if (!is_ending()) return false;
    if (!is_finisher()) give_up();
    *result = call->kind == GS_BARRIER || call->kind == GS_SYNC ? 0 : -1;
    if (*result && !reported) {
        reported = true;
        report("%s: PE %d: the job is ending, so this call in an exit handler or destructor gives no result.\n", call->site.routine,
               gs_table.identity.rank);
    }
    return true;
}

void gs_refuse_reentry(void) {
    if (finisher.left_go && is_finisher()) finish();
}

/* Two threads in exit would share out the handlers, and from glibc 2.41 on the second waits for good. */
static void note_exit(void *unused) {
    if (!become_finisher() && is_ending()) stay_stopped();
}

static void note_exit_status(int status, void *unused) {
    program_status = status;
    note_exit(NULL);
}

int __cxa_thread_atexit_impl(void (*destructor)(void *), void *argument, void *library);

__attribute__((constructor(101))) static void prepare_exit(void) {
    sem_init(&exit_asked, 0, 0); /* Go's first goroutines may use it before gs_watch_exit runs */
    /* The main thread's thread-local destructors run only in exit, and there before all handlers. */
    if (gs_is_main_thread()) __cxa_thread_atexit_impl(note_exit, NULL, &started);
}

void gs_watch_exit(void) {
    started = true;
    on_exit(note_exit_status, NULL);
}

bool gs_runtime_started(void) { return started; }

/* Runs after the program's exit handlers and destructors, any of which may still call the library. */
__attribute__((destructor)) static void at_exit(void) {
    if (!started || gs_is_forked_child()) return;
    gs_unlock_input();
    if (!is_ending() && !gs_thread.depth) {
        fflush(stdout);
        gs_enter(GS_SITE("exit"));
        go_exit(program_status);
        gs_leave();
    }
    /* The program called exit itself, and the job's status is to replace its own. */
    if (is_ending() && !(is_finisher() && finisher.starts)) give_up();
    if (is_ending()) await_other_pes();
}
