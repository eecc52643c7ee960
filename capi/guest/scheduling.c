/* How the kernel schedules the library's threads. It is C because each thread has to ask for itself, before it runs Go. */
#include <sched.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest.h"

enum { SHORTEST_SLICE_NS = 100000, MONITOR_SLACK_NS = 5000000 };

/* struct sched_attr, which only recent C libraries declare. */
struct attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* These threads serve other PEs while the program's may keep every core busy. Since Linux 6.12 a thread with a short time slice
 * runs as soon as it wakes, and gets no larger share of the core. Older kernels ignore the request. */
static void shorten_slice(void) {
    struct attributes attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) || attributes.policy != SCHED_OTHER) return;
    attributes.runtime = SHORTEST_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* The runtime's first thread is its monitor. That takes a processor from any thread that it finds in C or in a system call, and
 * then wakes every 20 µs for a while, on the program's cores. There are processors for all threads, so it may as well be late. */
void gs_thread_begins(bool runs_go) {
    static int usual_slack;
    int slack = __atomic_load_n(&usual_slack, __ATOMIC_RELAXED);
    if (runs_go && !slack) {
        __atomic_store_n(&usual_slack, prctl(PR_GET_TIMERSLACK) | 1, __ATOMIC_RELAXED);
        prctl(PR_SET_TIMERSLACK, MONITOR_SLACK_NS);
        return;
    }
    if (slack) prctl(PR_SET_TIMERSLACK, slack); /* the monitor may have started this one */
    shorten_slice();
}
