/* Each thread's watch, its traces, and the sampler's view of them. It takes no lock and calls no malloc, since a signal
 * handler may call the library, and a watch is never freed, since its thread may be in a call when the profile ends. */
#include "watch.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

unsigned gs_watching;
struct gs_members gs_members[GS_HANDLES];
__thread struct gs_watch *gs_own_watch;

static struct gs_watch *watches;
static size_t job_size;
static pthread_key_t thread_end;

static int64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Linux's encoding, which unlike pthread_getcpuclockid is safe for a thread that has ended. */
static clockid_t cpu_clock_of(int thread) { return (clockid_t)(~(unsigned)thread << 3 | 6); }

static void *map_zeroes(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void forget_call(struct gs_watch *watch) {
    watch->trace = NULL;
    watch->began_in_enter = false;
    watch->probed = 0;
    gs_watch_move(watch, GS_IN_PROGRAM);
}

/* A signal handler may have ended the thread in a call. */
static void release(void *own) {
    struct gs_watch *watch = own;
    gs_own_watch = NULL;
    forget_call(watch);
    __atomic_store_n(&watch->thread, 0, __ATOMIC_RELEASE);
}

/* Takes over the watch of a thread that has ended, with its counts, or else makes one. */
static struct gs_watch *claim(int thread) {
    for (struct gs_watch *watch = __atomic_load_n(&watches, __ATOMIC_ACQUIRE); watch; watch = watch->next)
        if (__atomic_compare_exchange_n(&watch->thread, &(int){0}, thread, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) return watch;
    struct gs_watch *watch = map_zeroes(sizeof *watch);
    if (!watch) return NULL;
    watch->thread = thread;
    while (!__atomic_compare_exchange_n(&watches, &watch->next, watch, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED)) continue;
    return watch;
}

static bool reset(struct gs_watch *watch) {
    struct gs_watched_peer *peers = map_zeroes(job_size * sizeof *peers);
    if (!peers) return false;
    if (watch->peers) munmap(watch->peers, watch->peer_count * sizeof *peers);
    if (watch->calls) memset(watch->sites, 0, sizeof watch->sites);
    memset(watch->sizes, 0, sizeof watch->sizes);
    watch->peers = peers;
    watch->peer_count = job_size;
    forget_call(watch);
    watch->sent = GS_NO_DATA;
    watch->calls = watch->actions = watch->synchronisations = watch->flags = watch->traced = watch->read = 0;
    watch->may_trace = GS_TRACES;
    return true;
}

/* Returns the thread's watch, ready for the present profile, or NULL if there is no memory or no profile. */
struct gs_watch *gs_watch_join(void) {
    unsigned profile = __atomic_load_n(&gs_watching, __ATOMIC_ACQUIRE);
    if (!profile) return NULL;
    struct gs_watch *watch = gs_own_watch;
    if (!watch) {
        watch = claim((int)syscall(SYS_gettid));
        if (!watch) return NULL;
        pthread_setspecific(thread_end, watch);
        gs_own_watch = watch;
    }
    if (watch->profile != profile && !reset(watch)) return NULL;
    __atomic_store_n(&watch->profile, profile, __ATOMIC_RELEASE);
    return watch;
}

/* Looks at a number of entries, of which the first is at a hash, and fills the first empty one. */
static struct gs_watched_site *find_site(struct gs_watched_site *table, size_t size, size_t hash, size_t looks, struct gs_site site, int kind) {
    for (size_t i = 0; i < looks; i++) {
        struct gs_watched_site *known = &table[(hash + i) % size];
        if (!known->site.routine) *known = (struct gs_watched_site){.site = site, .kind = kind};
        if (gs_is_site(known, site, kind)) return known;
    }
    return NULL;
}

struct gs_watched_site *gs_watch_add_site(struct gs_watch *watch, struct gs_site site, int kind) {
    enum { LOOKS = 8, UNPLACED = GS_SITES - GS_PLACED_SITES };
    struct gs_watched_site *known = find_site(watch->sites, GS_PLACED_SITES, gs_site_hash(site, kind), LOOKS, site, kind);
    if (known) return known;
    site.caller = 0;
    known = find_site(watch->sites + GS_PLACED_SITES, UNPLACED, (uintptr_t)site.routine, UNPLACED, site, kind);
    return known ? known : &watch->sites[GS_PLACED_SITES];
}

static uint64_t digest(uint64_t sum, const uint64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) sum = ((sum << 5 | sum >> 59) ^ words[i]) * 0x9e3779b97f4a7c15;
    return sum;
}

/* Has the kernel read a word, by a futex operation that wakes and moves nobody. */
static bool is_readable(uintptr_t word) {
    int program_error = errno;
    bool readable = syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, word, 0) >= 0 || errno == EAGAIN;
    errno = program_error;
    return readable;
}

/* Returns how much of the nearest frames can be read. A stack, which may be a fiber's, can end with any page. */
static size_t nearest_bytes(struct gs_watch *watch, uintptr_t frames) {
    enum { NEAREST = 1024, SMALLEST_PAGE = 4096 };
    size_t in_page = SMALLEST_PAGE - frames % SMALLEST_PAGE;
    if (in_page >= NEAREST) return NEAREST;
    if (__atomic_exchange_n(&watch->probed, frames, __ATOMIC_RELAXED) != frames) watch->stack_goes_on = is_readable(frames + in_page);
    return watch->stack_goes_on ? NEAREST : in_page;
}

/* A digest of what the program keeps across this call: the saved registers and the nearest frames. A loop that gets
 * anywhere changes one of them. */
__attribute__((noinline)) static uint64_t program_state(void) {
    (void)_setjmp(gs_own_watch->registers);
    struct gs_watch *watch = gs_own_watch;
    const uint64_t *frames = __builtin_dwarf_cfa();
    uint64_t sum = digest(1, (const uint64_t *)watch->registers, sizeof watch->registers[0].__jmpbuf / sizeof sum);
    return digest(sum, frames, nearest_bytes(watch, (uintptr_t)frames) / sizeof sum);
}

/* Reads a clock far down the stack, or its leavings would lie in the unused words of later frames, and change their digest. */
__attribute__((noinline)) static void stamp(int64_t *into, clockid_t clock) {
    struct timespec times[128];
    clock_gettime(clock, times);
    *into = times->tv_sec * 1000000000 + times->tv_nsec;
}

__attribute__((noinline)) static void open_trace(struct gs_watch *watch, int index) {
    struct gs_trace *trace = &watch->traces[watch->traced % GS_TRACES];
    *trace = (struct gs_trace){.number = watch->calls, .synchronisations = watch->synchronisations, .site = index, .pe = -1};
    if (__atomic_exchange_n(&watch->sampled, false, __ATOMIC_RELAXED)) stamp(&trace->cpu, CLOCK_THREAD_CPUTIME_ID);
    __atomic_store_n(&watch->trace, trace, __ATOMIC_RELAXED);
}

/* The digest comes after the CPU time, or it would seem to be the program's work. No register may hold the trace meanwhile. */
void gs_watch_begin_trace(struct gs_watch *watch, int index, bool may_be_idle) {
    open_trace(watch, index);
    uint64_t state = may_be_idle ? program_state() : 0;
    struct gs_trace *trace = __atomic_load_n(&watch->trace, __ATOMIC_RELAXED);
    trace->effect = may_be_idle ? GS_EFFECT_IDLE : GS_EFFECT_PROGRESS;
    trace->value = state;
    stamp(&trace->start, CLOCK_MONOTONIC);
}

void gs_watch_end_trace(struct gs_watch *watch) {
    stamp(&watch->trace->end, CLOCK_MONOTONIC);
    __atomic_store_n(&watch->traced, watch->traced + 1, __ATOMIC_RELEASE);
    __atomic_store_n(&watch->trace, NULL, __ATOMIC_RELEASE);
}

/* A routine that has no part in the direct path is watched from here. Go tells later what kind it is. */
void gs_watch_enter(struct gs_site site) {
    struct gs_watched_call call = gs_watch_begin(site, GS_KIND_QUERY);
    if (call.watch) call.watch->began_in_enter = true;
    else if (gs_own_watch) gs_own_watch->reached_go = true;
}

void gs_watch_leave(void) {
    struct gs_watch *watch = gs_own_watch;
    if (!watch || !watch->began_in_enter) return;
    watch->began_in_enter = false;
    gs_watch_end((struct gs_watched_call){watch, NULL});
}

struct gs_trace *gs_watch_undescribed(bool *direct) {
    const struct gs_watch *watch = gs_own_watch;
    *direct = watch && watch->place != GS_IN_PROGRAM && !watch->began_in_enter;
    return watch && watch->began_in_enter ? watch->trace : NULL;
}

unsigned gs_watch_start(size_t pes) {
    static unsigned profiles;
    if (!profiles) pthread_key_create(&thread_end, release);
    job_size = pes;
    __atomic_store_n(&gs_watching, ++profiles, __ATOMIC_RELEASE);
    return profiles;
}

/* The call that ends a profile has not returned yet, and belongs to it. */
void gs_watch_stop(void) {
    gs_watch_leave();
    __atomic_store_n(&gs_watching, 0, __ATOMIC_RELEASE);
    syscall(SYS_futex, &gs_watching, FUTEX_WAKE_PRIVATE, 1);
}

/* The thread runs on meanwhile. In this order of reading, one that has traced all its calls never seems to be in another. */
static struct gs_sample sample_of(struct gs_watch *watch, uint64_t more_traces) {
    struct gs_sample sample = {.watch = watch};
    sample.calls = __atomic_load_n(&watch->calls, __ATOMIC_ACQUIRE);
    sample.place = __atomic_load_n(&watch->place, __ATOMIC_ACQUIRE);
    sample.tracing = __atomic_load_n(&watch->trace, __ATOMIC_ACQUIRE);
    sample.traced = __atomic_load_n(&watch->traced, __ATOMIC_ACQUIRE);
    sample.tracing |= sample.traced >= sample.calls;
    sample.thread = __atomic_load_n(&watch->thread, __ATOMIC_RELAXED);
    sample.actions = __atomic_load_n(&watch->actions, __ATOMIC_RELAXED);
    sample.flags = __atomic_load_n(&watch->flags, __ATOMIC_RELAXED);
    uint64_t wanted = watch->may_trace + more_traces;
    uint64_t room = watch->read + GS_TRACES;
    __atomic_store_n(&watch->sampled, true, __ATOMIC_RELAXED);
    __atomic_store_n(&watch->probed, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&watch->may_trace, wanted < room ? wanted : room, __ATOMIC_RELEASE);
    watch->read = sample.traced;
    if (sample.thread) sample.cpu = read_clock(cpu_clock_of(sample.thread));
    return sample;
}

size_t gs_watch_sample(unsigned profile, int64_t sleep, uint64_t more_traces, struct gs_sample *samples, size_t room, int64_t *time) {
    if (sleep) syscall(SYS_futex, &gs_watching, FUTEX_WAIT_PRIVATE, profile, &(struct timespec){sleep / 1000000000, sleep % 1000000000});
    *time = read_clock(CLOCK_MONOTONIC);
    size_t count = 0;
    for (struct gs_watch *watch = __atomic_load_n(&watches, __ATOMIC_ACQUIRE); watch && count < room; watch = watch->next)
        if (__atomic_load_n(&watch->profile, __ATOMIC_ACQUIRE) == profile) samples[count++] = sample_of(watch, more_traces);
    return count;
}
