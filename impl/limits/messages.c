/* Names the limit that has stopped the process. It is C because the runtime's locks may be held, and no memory may be left. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "rlimits.h"

__attribute__((weak)) void gs_fail_without_go(const char *message) {
    char *name = program_invocation_short_name;
    struct iovec line[] = {{name, strlen(name)}, {": ", 2}, {(char *)message, strlen(message)}, {"\n", 1}};
    while (writev(STDERR_FILENO, line, sizeof line / sizeof *line) < 0 && errno == EINTR) continue;
    _exit(1);
}

/* Several threads may meet the limit at once, and the first speaks. */
__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...) {
    static bool failing;
    static char message[512];
    while (__atomic_exchange_n(&failing, true, __ATOMIC_SEQ_CST)) pause();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    gs_fail_without_go(message);
}

static bool can_map(size_t size, int protection) {
    void *probe = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && !munmap(probe, size);
}

static size_t in_kib(size_t bytes) { return (bytes + 1023) >> 10; }

__attribute__((noreturn)) static void fail_for_memory(size_t size, const char *purpose, int error) {
    rlim_t addresses = gs_soft_limit(RLIMIT_AS), data = gs_soft_limit(RLIMIT_DATA);
    if (error == EAGAIN) fail("cannot lock %zu KiB more%s, as mlockall demands. Raise ulimit -l.", in_kib(size), purpose);
    if (addresses != RLIM_INFINITY && (data >= addresses || !can_map(size, PROT_NONE)))
        fail("the limit of %zu KiB of address space leaves no room for %zu KiB more%s. Raise ulimit -v.", in_kib(addresses), in_kib(size), purpose);
    if (data != RLIM_INFINITY)
        fail("the limit of %zu KiB of data leaves no room for %zu KiB more%s. Raise ulimit -d.", in_kib(data), in_kib(size), purpose);
    fail("the system refuses %zu KiB more%s. Free some memory, or see the sysctls vm.overcommit_memory and vm.max_map_count.",
         in_kib(size), purpose);
}

void gs_fail_for_memory(size_t size, int error) { fail_for_memory(size, "", error); }

/* glibc gives the same error for a stack that it cannot map as for a task that the kernel refuses. */
void gs_fail_for_thread(size_t stack_size, size_t tls_size, int error) {
    const size_t bookkeeping = 1 << 20; /* malloc may need this much as well */
    if (error != EAGAIN && error != ENOMEM) fail("cannot start a thread: %s.", strerror(error));
    if (error == ENOMEM || !can_map(stack_size + bookkeeping, PROT_READ | PROT_WRITE))
        fail_for_memory(stack_size, tls_size > stack_size / 2 ? " for a thread's copy of the thread-local variables" : " for a thread", ENOMEM);
    rlim_t tasks = gs_soft_limit(RLIMIT_NPROC);
    if (tasks == RLIM_INFINITY)
        fail("cannot start a thread: the limit on tasks is reached. Raise pids.max of the container or batch job, since ulimit -u is unlimited.");
    fail("cannot start a thread: the limit of %lu processes and threads for this user is reached, or that of a control group (pids.max). "
         "Raise ulimit -u.", (unsigned long)tasks);
}
