/* Stops the program's threads, so that exit handlers and destructors do not race with them. A signal asks each thread
 * again and again, until it finds the thread where it is unlikely to hold a lock of malloc or be inside a stream.
 * Nothing here allocates, since a stopped thread may hold such a lock after all. It is C because it runs in a signal
 * handler, and beside threads that may have stopped with Go's own locks. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "guest.h"

enum {
    MOST_ASKS = 100,       /* after which a thread stops anywhere but at a write */
    MOST_TRANSFERS = 2000, /* after which it stops there too */
    MOST_ROUNDS = 2500,    /* after which a thread that does not answer is left running */
};

/* A thread that blocks this signal is not asked: it has been stopped, is the library's, or blocks all signals. The signal
 * that asks cannot tell, since it is blocked during each answer too. */
#define SPARED_SIGNAL SIGWINCH

static _Atomic enum gs_resumed resumed;
static _Atomic bool main_thread_stopped, write_unfinished;

static __thread struct {
    unsigned asks, transfers;
    bool cut_short; /* a signal may have ended its last write early */
} self __attribute__((tls_model("initial-exec")));

void gs_nap(long milliseconds) { syscall(SYS_nanosleep, &(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL); }

/* The registers of a thread around a system call. The kernel sets a call that it will restart back to its instruction. */
struct position {
    uintptr_t code;
    long call, descriptor; /* before it */
    long size, result;     /* after it */
};

#ifdef __x86_64__
static const unsigned char system_call[] = {0x0f, 0x05};

static struct position position_of(const mcontext_t *machine) {
    const greg_t *registers = machine->gregs;
    return (struct position){registers[REG_RIP], registers[REG_RAX], registers[REG_RDI], registers[REG_RDX], registers[REG_RAX]};
}
#else
static const unsigned char system_call[] = {0x01, 0x00, 0x00, 0xd4};

static struct position position_of(const mcontext_t *machine) {
    return (struct position){machine->pc, machine->regs[8], machine->regs[0], machine->regs[2], machine->regs[0]};
}
#endif

/* Reads only the page that the thread is running in. */
static bool has_system_call(uintptr_t start, uintptr_t running) {
    enum { PAGE = 4096 };
    return start / PAGE == running / PAGE && (start + sizeof system_call - 1) / PAGE == running / PAGE &&
           !memcmp((void *)start, system_call, sizeof system_call);
}

static bool is_write(long call) { return call == SYS_write || call == SYS_writev; }

/* Returns which call of gs_resume_threads is to end the thread's stop, or GS_NO_THREADS if it cannot stop here. */
static enum gs_resumed judge(struct position at) {
    if (at.code - gs_program.constants.base < gs_program.constants.size) return GS_ALL_THREADS; /* in the executable */
    bool before_call = has_system_call(at.code, at.code);
    bool after_call = has_system_call(at.code - sizeof system_call, at.code);
    if (after_call && at.result > 0) {
        /* A stream does not yet know that these bytes are written, so a flush would repeat them. */
        self.cut_short = at.result != at.size;
        return ++self.transfers > MOST_TRANSFERS ? GS_ALL_THREADS : GS_NO_THREADS;
    }
    if (before_call && is_write(at.call)) {
        /* The same holds while it writes the rest. Only the standard streams are sure to have a reader. */
        if (!self.cut_short || (at.descriptor != STDOUT_FILENO && at.descriptor != STDERR_FILENO)) return GS_ALL_THREADS;
        write_unfinished = true;
        self.asks = MOST_ASKS;
        return GS_NO_THREADS;
    }
    if (before_call || (after_call && at.result == -EINTR)) return GS_SLEEPING_THREADS;
    return ++self.asks > MOST_ASKS ? GS_ALL_THREADS : GS_NO_THREADS;
}

void gs_answer_stop(void *context) {
    ucontext_t *thread = context;
    enum gs_resumed until = judge(position_of(&thread->uc_mcontext));
    if (until == GS_NO_THREADS) return;
    gs_block_signals(NULL);
    sigaddset(&thread->uc_sigmask, SPARED_SIGNAL);
    if (gs_is_main_thread()) { /* nothing joins this one, and it would go on with the program */
        main_thread_stopped = true;
        until = GS_ALL_THREADS;
    }
    while (resumed < until) gs_nap(10);
}

void gs_resume_threads(enum gs_resumed which) {
    if (which > resumed) resumed = which;
}

static bool read_thread_file(pid_t thread, const char *name, char *text, size_t room) {
    snprintf(text, room, "/proc/self/task/%d/%s", thread, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t length = read(file, text, room - 1);
    close(file);
    if (length > 0) text[length] = '\0';
    return length > 0;
}

/* Until a new thread first runs, glibc blocks all of its signals, with one of glibc's own that nobody else can block. The
 * thread may also have started since it was seen to block the spared signal, so one reading has to tell both. */
__attribute__((noinline)) static bool was_starting(pid_t thread) {
    enum { GLIBC_SIGNAL = 32 };
    char status[4096];
    const char *mask = read_thread_file(thread, "status", status, sizeof status) ? strstr(status, "SigBlk:") : NULL;
    if (!mask) return false;
    unsigned long long blocked = strtoull(mask + strlen("SigBlk:"), NULL, 16);
    return (blocked >> (GLIBC_SIGNAL - 1) & 1) || !(blocked >> (SPARED_SIGNAL - 1) & 1);
}

static bool needs_asking(pid_t thread) {
    enum { STATE_FIELD = 3, BLOCKED_FIELD = 32 };
    char stat[768];
    const char *field = read_thread_file(thread, "stat", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    if (!field || field[2] == 'Z') return false;
    bool is_runnable = field[2] == 'R';
    for (int number = STATE_FIELD; field && number <= BLOCKED_FIELD; number++) field = strchr(field + 1, ' ');
    bool is_spared = !field || atol(field) & 1L << (SPARED_SIGNAL - 1);
    return !is_spared || (is_runnable && was_starting(thread));
}

static bool ask(pid_t thread) { return !syscall(SYS_tgkill, getpid(), thread, GS_STOP_SIGNAL); }

/* Returns whether any thread had to be asked. Without a /proc that lists this process, only the main thread is known. */
static bool ask_all(pid_t spared) {
    pid_t own = gs_thread_id();
    bool asked = false, listed = false;
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char entries[512] __attribute__((aligned(8)));
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (const char *entry = entries; entry < entries + size; entry += ((const struct dirent64 *)entry)->d_reclen) {
            pid_t thread = atoi(entry + offsetof(struct dirent64, d_name));
            listed |= thread == own;
            if (thread && thread != spared && needs_asking(thread)) asked |= ask(thread);
        }
    }
    if (folder >= 0) close(folder);
    if (listed) return asked;
    return getpid() != spared && !main_thread_stopped && ask(getpid());
}

void gs_stop_threads(pid_t spared) {
    for (int round = 0; round < MOST_ROUNDS && ask_all(spared); round++) {
        usleep(200);
        if (!write_unfinished) continue;
        /* This has no limit, since the reader may be a pager. It may also be a thread of this program. */
        write_unfinished = false;
        gs_resume_threads(GS_SLEEPING_THREADS);
        gs_nap(1);
        round = 0;
    }
}

static bool is_output_full(void) {
    struct pollfd streams[] = {{.fd = STDOUT_FILENO, .events = POLLOUT}, {.fd = STDERR_FILENO, .events = POLLOUT}};
    return poll(streams, 2, 0) < 2;
}

enum gs_activity gs_activity_of(pid_t thread) {
    char text[64];
    if (!read_thread_file(thread, "syscall", text, sizeof text)) return is_output_full() ? GS_WRITING : GS_BLOCKED;
    if (!strncmp(text, "running", strlen("running"))) return GS_RUNNING;
    long call = atol(text);
    if (call == SYS_wait4 || call == SYS_waitid) return GS_WRITING; /* pclose, while a pager or a compressor takes the rest */
    return is_write(call) || call == SYS_pwrite64 || call == SYS_close || call == SYS_fsync || call == SYS_fdatasync ? GS_WRITING : GS_BLOCKED;
}
