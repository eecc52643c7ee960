/* Creates the threads of the Go runtime, and any others of ours, at the least cost in address space and memory. It is
 * C because the runtime's scheduler calls it. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "rlimits.h"

/* Go code runs on stacks of its own, so this is for the C libraries that it calls. They must all make do with it, since
 * it is what glibc gives a thread under ulimit -s unlimited. */
enum { STACK_SIZE = 2 << 20 };

/* These follow libcgo.h of runtime/cgo. */
struct go_stack {
    uintptr_t low, high;
};
struct go_thread {
    struct go_stack *g;
    uintptr_t *tls;
    void (*function)(void);
};
void crosscall1(void (*function)(void), void (*set_g)(void *), void *g);

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

struct creation {
    void *(*function)(void *), *argument;
    struct go_thread go; /* runs if there is no function */
    bool joinable;
    sem_t running;
    pthread_t thread;
    int error;
};

struct gs_thread_counts gs_thread_counts;
static void (*set_g)(void *);

/* Held until a new thread runs. It checks its owner, since a fork may go on without it. */
static pthread_mutex_t creating = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore)) continue;
}

/* glibc takes the static thread-local storage out of each stack. This private function of its own is the one way to
 * learn how much that is, and its result includes a few pages more. */
static size_t tls_size(void) {
    static size_t known;
    size_t size = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (size) return size;
    size_t (*least_stack)(const pthread_attr_t *) = dlsym(RTLD_DEFAULT, "__pthread_get_minstack");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    size = least_stack ? least_stack(&attributes) : (size_t)getpagesize();
    pthread_attr_destroy(&attributes);
    __atomic_store_n(&known, size, __ATOMIC_RELAXED);
    return size;
}

static bool is_zero(uintptr_t start, size_t size) {
    uint64_t bits = 0;
    for (size_t i = 0; i < size / sizeof bits; i++) bits |= ((const uint64_t *)start)[i];
    return !bits;
}

/* glibc writes all of a new thread's copy of the program's thread-local variables, which our threads never use. The
 * pages that hold only zeroes go back to the system, and still read the same. */
static int release_zeroed_tls(struct dl_phdr_info *object, size_t size, void *unused) {
    uintptr_t page = (uintptr_t)getpagesize(), data = (uintptr_t)object->dlpi_tls_data;
    for (int i = 0; data && i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_TLS) continue;
        uintptr_t end = (data + object->dlpi_phdr[i].p_memsz) & -page;
        for (uintptr_t at = (data + page - 1) & -page; at < end; at += page) {
            uintptr_t first = at;
            while (at < end && is_zero(at, page)) at += page;
            if (at > first) madvise((void *)first, at - first, MADV_DONTNEED);
        }
    }
    return 0;
}

__attribute__((weak)) void gs_thread_begins(bool runs_go) {}

static void *run(void *shared) {
    struct creation *creation = shared;
    void *(*function)(void *) = creation->function, *argument = creation->argument, *result = NULL;
    struct go_thread go = creation->go;
    pthread_setname_np(pthread_self(), "goshmem");
    gs_thread_begins(!function);
    if (tls_size() > STACK_SIZE / 8) dl_iterate_phdr(release_zeroed_tls, NULL);
    __atomic_add_fetch(&gs_thread_counts.begun, 1, __ATOMIC_SEQ_CST);
    sem_post(&creation->running);
    if (function) result = function(argument);
    else crosscall1(go.function, set_g, go.g);
    __atomic_add_fetch(&gs_thread_counts.ended, 1, __ATOMIC_SEQ_CST);
    return result;
}

/* The new thread reads its orders from this one's stack, since a call of free would give it a malloc arena. */
static void create_here(void *shared) {
    struct creation *creation = shared;
    pthread_attr_t attributes;
    sigset_t before;
    gs_block_signals(&before); /* for the new thread, and so that no handler runs under the lock */
    pthread_mutex_lock(&creating);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE + tls_size());
    pthread_attr_setdetachstate(&attributes, creation->joinable ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
    sem_init(&creation->running, 0, 0);
    creation->error = __real_pthread_create(&creation->thread, &attributes, run, creation);
    pthread_attr_destroy(&attributes);
    if (!creation->error) await(&creation->running);
    pthread_mutex_unlock(&creating);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Each thread that calls malloc gets an arena of 64 MiB of address space, and glibc's functions for threads call it.
 * Where address space is scarce, one thread therefore makes all those calls. */
static struct delegate {
    pthread_mutex_t lock;
    bool running;
    sem_t asked, done;
    void (*function)(void *), *argument;
} delegate = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *serve_as_delegate(void *unused) {
    for (;;) {
        await(&delegate.asked);
        delegate.function(delegate.argument);
        sem_post(&delegate.done);
    }
    return NULL;
}

static bool start_delegate(void) {
    struct creation creation = {.function = serve_as_delegate};
    sem_init(&delegate.asked, 0, 0);
    sem_init(&delegate.done, 0, 0);
    create_here(&creation);
    return !creation.error;
}

static void call_sparing_arenas(void (*function)(void *), void *argument) {
    bool delegated = false;
    if (gs_address_space_is_scarce()) {
        pthread_mutex_lock(&delegate.lock);
        delegated = delegate.running = delegate.running || start_delegate();
        if (delegated) {
            delegate.function = function;
            delegate.argument = argument;
            sem_post(&delegate.asked);
            await(&delegate.done);
        }
        pthread_mutex_unlock(&delegate.lock);
    }
    if (!delegated) function(argument);
}

/* Other tasks of the user may be about to end, so a refusal is final only after a fifth of a second. */
static void create_or_fail(struct creation *creation) {
    for (useconds_t milliseconds = 1;; milliseconds++) {
        call_sparing_arenas(create_here, creation);
        if (!creation->error) return;
        if (creation->error != EAGAIN || milliseconds > 20) gs_fail_for_thread(STACK_SIZE + tls_size(), tls_size(), creation->error);
        usleep(1000 * milliseconds);
    }
}

void gs_start_thread(void *(*function)(void *), void *argument) {
    create_or_fail(&(struct creation){.function = function, .argument = argument});
}

/* The linker sends our own calls here, and not the program's. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    int state = PTHREAD_CREATE_JOINABLE;
    if (attributes) pthread_attr_getdetachstate(attributes, &state);
    struct creation creation = {.function = function, .argument = argument, .joinable = state == PTHREAD_CREATE_JOINABLE};
    call_sparing_arenas(create_here, &creation);
    *thread = creation.thread;
    return creation.error;
}

/* The runtime's own version calls malloc to measure its first thread's stack. Without that it assumes 64 KiB. */
void __wrap_x_cgo_init(struct go_stack *g, void (*setter)(void *)) { set_g = setter; }

void __wrap_x_cgo_thread_start(const struct go_thread *go) {
    go->g->high = STACK_SIZE; /* from which the new thread works out its bounds */
    create_or_fail(&(struct creation){.go = *go});
}

/* The wait has a limit because the new thread may need a lock that the caller holds, such as the dynamic loader's. */
void gs_pause_thread_creation(void) {
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 5;
    pthread_mutex_timedlock(&creating, &limit);
}

void gs_resume_thread_creation(void) { pthread_mutex_unlock(&creating); }

void gs_forget_threads(void) {
    creating = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    gs_thread_counts = (struct gs_thread_counts){0};
    delegate = (struct delegate){.lock = PTHREAD_MUTEX_INITIALIZER};
}

struct measurement {
    pthread_t thread;
    size_t size;
};

static void measure_stack(void *shared) {
    struct measurement *measurement = shared;
    pthread_attr_t attributes;
    if (pthread_getattr_np(measurement->thread, &attributes)) return;
    pthread_attr_getstacksize(&attributes, &measurement->size);
    pthread_attr_destroy(&attributes);
    if (measurement->size > tls_size()) measurement->size -= tls_size();
}

/* For the main thread glibc would search /proc/self/maps, which is slow and may be hidden. */
size_t gs_own_stack_size(void) {
    struct measurement measurement = {pthread_self(), gs_soft_limit(RLIMIT_STACK)};
    if (!gs_is_main_thread()) call_sparing_arenas(measure_stack, &measurement);
    return measurement.size;
}
