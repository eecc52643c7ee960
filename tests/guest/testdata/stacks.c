/* Large signal handlers, user-level threads and thread-local storage. */
#include "guest.h"

#include <alloca.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

static pthread_t start_thread(void *(*function)(void *), void *argument, size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    if (stack < (size_t)PTHREAD_STACK_MIN) stack = PTHREAD_STACK_MIN; /* 128 KiB on aarch64 */
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, stack) == 0);
    CHECK(pthread_create(&thread, &attributes, function, argument) == 0);
    return thread;
}

static void join(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

/* Handlers. The variant is the frame's size in KiB. */

static size_t frame_size;
static volatile sig_atomic_t handled;
static int released;

static void fill_frame(int number) {
    volatile char *frame = alloca(frame_size);
    for (size_t i = 0; i < frame_size; i += 8) frame[i] = (char)number;
    handled++;
}

static void install_handler(int flags) {
    frame_size = (size_t)atoi(variant) * KIB;
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = fill_frame, .sa_flags = flags}, NULL) == 0);
}

static void *interrupt(void *waiter) {
    for (int sent = 1; sent <= 20; sent++) {
        sleep_milliseconds(2);
        CHECK(pthread_kill(*(pthread_t *)waiter, SIGUSR1) == 0);
        while (handled < sent) sleep_milliseconds(1);
    }
    __atomic_store_n(&released, 1, __ATOMIC_RELEASE);
    return NULL;
}

/* The signals find this thread in a wait that is written in Go. An overrun would destroy the library's own data. */
static void *wait_under_signals(void *unused) {
    pthread_t self = pthread_self();
    exercise();
    pthread_t sender = start_thread(interrupt, &self, 64 * KIB);
    shmem_int_wait_until_all(&released, 1, NULL, SHMEM_CMP_EQ, 1);
    join(sender);
    exercise();
    return unused;
}

static void handler_before_init(void) {
    install_handler(0);
    begin();
    wait_under_signals(NULL);
}

static void handler_after_init(void) {
    begin();
    install_handler(0);
    wait_under_signals(NULL);
}

/* The goroutine of a thread with a small stack passes to the next thread, which needs more. */
static void *call_once(void *unused) {
    exercise();
    return unused;
}

static void handler_in_thread(void) {
    begin();
    install_handler(0);
    join(start_thread(call_once, NULL, 64 * KIB));
    join(start_thread(wait_under_signals, NULL, frame_size + 128 * KIB));
}

/* With no signal stack, SA_ONSTACK means the thread's own. Python installs its handlers so. */
static void handler_without_signal_stack(void) {
    stack_t found;
    install_handler(SA_ONSTACK);
    begin();
    CHECK(sigaltstack(NULL, &found) == 0 && found.ss_flags & SS_DISABLE);
    wait_under_signals(NULL);
}

static void handler_on_signal_stack(void) {
    install_handler(SA_ONSTACK);
    stack_t own = {.ss_sp = malloc(frame_size + 128 * KIB), .ss_size = frame_size + 128 * KIB}, found;
    CHECK(sigaltstack(&own, NULL) == 0);
    begin();
    wait_under_signals(NULL);
    CHECK(sigaltstack(NULL, &found) == 0 && found.ss_sp == own.ss_sp && found.ss_size == own.ss_size);
}

static pthread_barrier_t all_threads;

static void *call_and_stay(void *unused) {
    pthread_barrier_wait(&all_threads);
    CHECK(shmem_pe_accessible(right));
    pthread_barrier_wait(&all_threads);
    pthread_barrier_wait(&all_threads);
    return unused;
}

/* The stacks that serve the calling threads are large, and must cost no memory and leave room under a limit. */
static void many_callers(void) {
    pthread_t threads[32];
    begin();
    CHECK(pthread_barrier_init(&all_threads, NULL, LENGTH(threads) + 1) == 0);
    for (size_t i = 0; i < LENGTH(threads); i++) threads[i] = start_thread(call_and_stay, NULL, 8 * MIB);
    long before = status_field("RssAnon: %ld");
    pthread_barrier_wait(&all_threads);
    pthread_barrier_wait(&all_threads);
    CHECK_AT_MOST((status_field("RssAnon: %ld") - before) / (long)LENGTH(threads), 160);
    pthread_barrier_wait(&all_threads);
    for (size_t i = 0; i < LENGTH(threads); i++) join(threads[i]);
    exercise();
}

/* User-level threads. */

enum { FIBERS = 200, FIBER_STACK = 16 * KIB, FIBER_GUARD = 64 * KIB };
static ucontext_t scheduler, fibers[FIBERS];
static long turns;

static void run_fiber(int self) {
    static long one = 1, sum;
    for (;;) {
        if (me < 0) begin();
        if (self % 50 == 0) exercise();
        CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &one, 1) == 0 && sum == npes);
        turns++;
        CHECK(swapcontext(&fibers[self], &scheduler) == 0);
    }
}

static void make_fiber(int self) {
    char *memory = mmap(NULL, FIBER_GUARD + FIBER_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(memory, FIBER_GUARD, PROT_NONE) == 0 && getcontext(&fibers[self]) == 0);
    fibers[self].uc_stack = (stack_t){.ss_sp = memory + FIBER_GUARD, .ss_size = FIBER_STACK};
    makecontext(&fibers[self], (void (*)(void))run_fiber, 1, self);
}

static void give_each_fiber_a_turn(void) {
    for (int i = 0; i < FIBERS; i++) CHECK(swapcontext(&scheduler, &fibers[i]) == 0);
}

static volatile sig_atomic_t stack_queries;

static void count_stack_query(int number) {
    (void)number;
    stack_queries++;
}

/* Each time that glibc looks up a thread's stack, which is what is slow, it also asks for the thread's affinity. */
static void count_this_threads_stack_queries(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_getaffinity, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(signal(SIGSYS, count_stack_query) != SIG_ERR && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}) == 0);
}

/* The thread's first call comes from a fiber, and later ones from its own stack too. */
static void *schedule_fibers(void *unused) {
    give_each_fiber_a_turn();
    count_this_threads_stack_queries();
    exercise();
    give_each_fiber_a_turn();
    CHECK_AT_MOST(stack_queries, 0);
    syscall(SYS_sched_getaffinity, 0, 0, NULL);
    CHECK(stack_queries == 1);
    stack_queries = 0;
    return unused;
}

/* The same fibers run on three threads in turn. The main one is last, since new threads would inherit its filter. */
static void migrating_fibers(void) {
    for (int i = 0; i < FIBERS; i++) make_fiber(i);
    join(start_thread(schedule_fibers, NULL, MIB));
    join(start_thread(schedule_fibers, NULL, MIB));
    schedule_fibers(NULL);
    CHECK(turns == 6 * FIBERS);
}

/* Thread-local storage. */

#ifdef TLS_MIB
static _Thread_local volatile char scratch[TLS_MIB * MIB];
static _Thread_local volatile long preset = 42;

static void *use_tls(void *unused) {
    CHECK(preset == 42 && scratch[sizeof scratch / 2] == 0);
    scratch[sizeof scratch / 2] = 1;
    exercise();
    CHECK(scratch[sizeof scratch / 2] == 1);
    return unused;
}

/* The library's threads have copies too, which must not stay resident or come with stacks of ulimit -s. */
static void large_tls(void) {
    long resident = status_field("RssAnon: %ld"), data = status_field("VmData: %ld");
    begin();
    use_tls(NULL);
    long threads = status_field("Threads: %ld");
    CHECK_AT_MOST(status_field("VmData: %ld") - data, (threads * (TLS_MIB + 3) + 160) * KIB);
    /* The runtime may be starting one more just now. */
    for (int tries = 0; tries < 1000 && status_field("RssAnon: %ld") - resident > 12 * KIB; tries++) sleep_milliseconds(10);
    CHECK_AT_MOST(status_field("RssAnon: %ld") - resident, 12 * KIB);
    join(start_thread(use_tls, NULL, sizeof scratch + MIB));
}
#else
static void large_tls(void) { FAIL("built without TLS_MIB"); }
#endif

MAIN(CASE(handler_before_init), CASE(handler_after_init), CASE(handler_in_thread), CASE(handler_without_signal_stack),
     CASE(handler_on_signal_stack), CASE(many_callers), CASE(migrating_fibers), CASE(large_tls))
