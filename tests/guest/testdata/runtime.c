/* The effect of each measure that rests on Go's insides. capi/guest/runtime.mk lists them. */
#include "guest.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void handle(int number, void (*handler)(int)) {
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL) == 0);
}

/* The allocator's records are Go's memory, so this keeps the thread in Go and the collector at work. */
static void cause_collections(void) {
    for (int i = 0; i < 300000; i++) CHECK(shmem_malloc(64) != NULL);
}

static volatile uintptr_t handler_frame;
static int released;

static void note_frame(int number) {
    (void)number;
    handler_frame = (uintptr_t)__builtin_frame_address(0);
}

static bool is_in_stack_of(pthread_t thread, uintptr_t address) {
    pthread_attr_t attributes;
    void *base;
    size_t size;
    CHECK(pthread_getattr_np(thread, &attributes) == 0);
    CHECK(pthread_attr_getstack(&attributes, &base, &size) == 0);
    pthread_attr_destroy(&attributes);
    return address - (uintptr_t)base < size;
}

/* A waiting thread is on its own stack now and then, for the runtime's sake. */
static void *interrupt_until_in_go(void *argument) {
    pthread_t waiter = *(pthread_t *)argument;
    for (int tries = 0; !handler_frame || is_in_stack_of(waiter, handler_frame); tries++) {
        CHECK_AT_MOST(tries, 5000);
        handler_frame = 0;
        CHECK(pthread_kill(waiter, SIGUSR1) == 0);
        while (!handler_frame) sleep_milliseconds(1);
    }
    __atomic_store_n(&released, 1, __ATOMIC_RELEASE);
    return NULL;
}

/* Returns an address near the top of the stack of this thread's goroutine, which lies in Go's heap. */
static uintptr_t find_goroutine_stack(void) {
    pthread_t self = pthread_self(), sender;
    handle(SIGUSR1, note_frame);
    handler_frame = 0;
    released = 0;
    CHECK(pthread_create(&sender, NULL, interrupt_until_in_go, &self) == 0);
    shmem_int_wait_until_all(&released, 1, NULL, SHMEM_CMP_EQ, 1);
    CHECK(pthread_join(sender, NULL) == 0);
    return handler_frame;
}

/* impl/limits puts the runtime's tables below 256 GiB, and device addresses start at 16 TiB. */
static void heap_is_low(void) {
    begin();
    uintptr_t gib = find_goroutine_stack() >> 30;
    if (gib < 256 || gib >= 1024) FAIL("Go's heap lies at %" PRIuPTR " GiB", gib);
}

/* A stack that grows or shrinks moves, and a large one to an address that differs by at least its size. */
static void stack_stays_large(void) {
    begin();
    uintptr_t before = find_goroutine_stack();
    cause_collections();
    uintptr_t after = find_goroutine_stack();
    CHECK_AT_MOST(labs((long)(after - before)), 64 * KIB);

    /* Nothing else lives in the room that a handler may use. */
    enum { OWN_FRAMES = 128 * KIB, ROOM = 7 * MIB };
    for (uintptr_t at = after - ROOM; at < after - OWN_FRAMES; at++) CHECK(*(char *)at == 0);
}

static bool mapping_has_flag(uintptr_t address, const char *flag) {
    char line[512];
    bool inside = false, found = false;
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, maps)) {
        uintptr_t start, end;
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2) inside = start <= address && address < end;
        if (inside && strstr(line, "VmFlags:")) found = strstr(line, flag);
    }
    fclose(maps);
    return found;
}

static void no_huge_pages(void) {
    begin();
    void *probe = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    bool kernel_has_them = madvise(probe, 1, MADV_NOHUGEPAGE) == 0;
    if (kernel_has_them) CHECK(mapping_has_flag(find_goroutine_stack(), " nh"));
}

static volatile sig_atomic_t preemptions;

static void count_preemption(int number) {
    (void)number;
    preemptions++;
}

static void no_preemption_signals(void) {
    begin();
    handle(SIGURG, count_preemption);
    cause_collections();
    CHECK_AT_MOST(preemptions, 0);
}

/* A thread's own faults cannot be blocked to any purpose, and glibc keeps the signals just below SIGRTMIN. */
static bool must_be_blocked(int number) {
    const int others[] = {SIGKILL, SIGSTOP, SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV};
    for (size_t i = 0; i < LENGTH(others); i++)
        if (number == others[i]) return false;
    return number <= SIGSYS || number >= SIGRTMIN;
}

static uint64_t blocked_signals(int thread) {
    char line[256];
    uint64_t mask = 0;
    snprintf(line, sizeof line, "/proc/self/task/%d/status", thread);
    FILE *status = fopen(line, "r");
    CHECK(status != NULL);
    while (fgets(line, sizeof line, status) && sscanf(line, "SigBlk: %" SCNx64, &mask) != 1) {}
    fclose(status);
    return mask;
}

static void threads_block_signals(void) {
    begin();
    cause_collections();
    int checked = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(threads));) {
        int thread = atoi(entry->d_name);
        if (!thread || thread == getpid()) continue;
        uint64_t mask = blocked_signals(thread);
        for (int number = 1; number <= SIGRTMAX; number++)
            if (must_be_blocked(number) && !(mask >> (number - 1) & 1)) FAIL("a thread of the library takes signal %d", number);
        checked++;
    }
    closedir(threads);
    CHECK(checked >= 3);
}

static void check_no_handlers(void) {
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0);
        if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) FAIL("signal %d has a handler", number);
    }
}

static void runtime_starts_late(void) {
    CHECK_AT_MOST(status_field("Threads: %ld"), 1);
    check_no_handlers();
    begin();
    check_no_handlers();
}

static long sleeps(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_nvcsw;
}

/* This thread never sleeps, and stays in C for long enough that the monitor takes its processor. Left alone, the monitor then
 * wakes about 60 times. */
static void monitor_seldom_wakes(void) {
    enum { STAYS = 10, MILLISECONDS = 25 };
    begin();
    struct timespec start, now;
    long before = sleeps(), elapsed = 0;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int stay = 0; stay < STAYS; stay++) {
        shmem_free(shmem_malloc(8));
        for (long end = elapsed + MILLISECONDS; elapsed < end;) {
            clock_gettime(CLOCK_MONOTONIC, &now);
            elapsed = (now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000;
        }
    }
    CHECK_AT_MOST(sleeps() - before, elapsed); /* once in a millisecond */
}

MAIN(CASE(heap_is_low), CASE(stack_stays_large), CASE(no_huge_pages), CASE(no_preemption_signals), CASE(threads_block_signals),
     CASE(runtime_starts_late), CASE(monitor_seldom_wakes))
