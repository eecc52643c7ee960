/* The program's signals stay its own. */
#include "guest.h"

#include <sys/mman.h>

static const int timer_signals[] = {[ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};
static volatile sig_atomic_t received[NSIG];

/* Needs more stack than a goroutine starts with, as a handler that calls printf does. */
static void note(int number) {
    volatile char frame[16 * KIB];
    for (size_t i = 0; i < sizeof frame; i += 64) frame[i] = (char)number;
    received[number]++;
}

/* With neither SA_ONSTACK nor SA_RESTART. */
static void handle(int number, void (*handler)(int)) { CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL) == 0); }

static void set_timer(int timer, long microseconds) { CHECK(setitimer(timer, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL) == 0); }

static void start_timers(void) {
    for (int timer = 0; timer < 3; timer++) handle(timer_signals[timer], note), set_timer(timer, 200);
}

static void timers(void) {
    static int fewest, own;
    if (is("before")) start_timers();
    begin();
    if (is("after")) start_timers();
    while (fewest < 10) {
        exercise();
        own = received[SIGALRM] / 20 < received[SIGPROF] ? received[SIGALRM] / 20 : received[SIGPROF];
        if (received[SIGVTALRM] == 0) own = 0;
        CHECK(shmem_int_min_reduce(SHMEM_TEAM_WORLD, &fewest, &own, 1) == 0);
    }
    /* The timers run on through a long wait and through finalize. */
    if (me == 0) sleep_milliseconds(50);
}

static void count(int number) { received[number]++; }

/* Enough signals to land on most instructions of calls that are written in Go. */
static void frequent_signals(void) {
    begin();
    handle(SIGALRM, count);
    set_timer(ITIMER_REAL, 200);
    while (received[SIGALRM] < 10000) exercise();
    set_timer(ITIMER_REAL, 0);
}

static const int ordinary_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGTERM, SIGCHLD, SIGURG, SIGPROF, SIGWINCH, SIGIO,
                                       __SIGRTMIN + 2 /* SIGRTMIN, which is no constant */};

static void handlers(void) {
    if (is("after")) begin();
    for (size_t i = 0; i < LENGTH(ordinary_signals); i++) handle(ordinary_signals[i], note);
    if (is("before")) begin();
    for (int round = 1; round <= 2; round++)
        for (size_t i = 0; i < LENGTH(ordinary_signals); i++) {
            int number = ordinary_signals[i];
            CHECK(kill(getpid(), number) == 0);
            exercise();
            while (received[number] < round) sleep_milliseconds(1);
        }
    for (size_t i = 0; i < LENGTH(ordinary_signals); i++) CHECK(received[ordinary_signals[i]] == 2);
}

/* A signal that the program blocks waits for it: no thread of the library takes it, and no call unblocks it. */
static void blocked(void) {
    sigset_t set, mask;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigisemptyset(&mask));
    sigemptyset(&set);
    for (size_t i = 0; i < LENGTH(ordinary_signals); i++) sigaddset(&set, ordinary_signals[i]);
    CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0);
    begin();
    for (size_t i = 0; i < LENGTH(ordinary_signals); i++) {
        int number = ordinary_signals[i];
        CHECK(kill(getpid(), number) == 0);
        exercise();
        CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
        if (!sigismember(&mask, number)) FAIL("signal %d is no longer blocked", number);
        if (sigtimedwait(&set, NULL, &(struct timespec){0, 0}) != number) FAIL("signal %d was taken", number);
    }
}

static char *guarded;

static void unguard(int number) {
    note(number);
    mprotect(guarded, 1, PROT_READ | PROT_WRITE);
}

static void own_fault_handler(void) {
    guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is("after")) begin();
    handle(SIGSEGV, unguard);
    if (is("before")) begin();
    exercise();
    *(volatile char *)guarded = 1;
    exercise();
    CHECK(received[SIGSEGV] == 1);
}

static int recurse(volatile int *depth) {
    volatile int deeper = *depth + 1;
    return deeper > 0 ? recurse(&deeper) + deeper : 0;
}

static ssize_t write_to_closed_pipe(void) {
    int ends[2];
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    return write(ends[1], "x", 1);
}

static void *misbehave(void *unused) {
    if (is("null")) *(volatile int *)unused = 1;
    if (is("overflow")) recurse(&(int){0});
    if (is("bus")) *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0) = 1;
    if (is("abort")) abort();
    if (is("arithmetic")) raise(SIGFPE);
    if (is("pipe")) write_to_closed_pipe();
    if (is("quit")) kill(getpid(), SIGQUIT);
    if (is("terminate")) kill(getpid(), SIGTERM);
    sleep_milliseconds(20000);
    FAIL("the process survived");
    return NULL;
}

static void crash_before_init(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    misbehave(NULL);
}

static void *crash_last_pe(void *unused) {
    exercise();
    if (me == npes - 1) crash_before_init();
    return unused;
}

static void crash(void) {
    begin();
    crash_last_pe(NULL);
}

static void crash_in_thread(void) {
    pthread_t thread;
    begin();
    CHECK(pthread_create(&thread, NULL, crash_last_pe, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* With "inherited", the program's parent has ignored SIGPIPE. */
static void ignored_pipe(void) {
    if (!is("inherited")) handle(SIGPIPE, SIG_IGN);
    begin();
    exercise();
    CHECK(write_to_closed_pipe() == -1 && errno == EPIPE);
}

static void give_up(int number) { shmem_global_exit(number); }

/* The alarm finds the last PE inside the library: in a long wait, or with "busy" anywhere. */
static void exit_from_handler(void) {
    begin();
    if (me == npes - 1) {
        printf("PE %d of %d gives up\n", me, npes);
        handle(SIGALRM, give_up);
        CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 30000}}, NULL) == 0);
    }
    while (is("busy")) exercise();
    while (me != npes - 1) pause();
    shmem_barrier_all();
    FAIL("the barrier ended");
}

MAIN(CASE(timers), CASE(frequent_signals), CASE(handlers), CASE(blocked), CASE(own_fault_handler), CASE(crash_before_init), CASE(crash),
     CASE(crash_in_thread), CASE(ignored_pipe), CASE(exit_from_handler))
