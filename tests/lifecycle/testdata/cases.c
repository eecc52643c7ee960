/* Usage: cases NAME [PE [WAY]]. The PE is the one that goes. */
#include "job.h"

#include <dirent.h>
#include <sys/resource.h>
#include <time.h>

static int leaver;
static const char *way;

static void expect_failure_naming(int pe) {
    char name[16];
    snprintf(name, sizeof name, "PE %d", pe);
    EXPECT(take_error() == SHMEMX_ERR_PE_FAILED);
    const char *cause = strstr(message, ": PE "); /* after which the message has named the PE that shows it */
    EXPECT(cause && strstr(cause + strlen(": PE "), name));
}

static void expect_sum(shmem_team_t team, long *words) {
    words[0] = 1;
    EXPECT(!shmem_long_sum_reduce(team, &words[1], &words[0], 1));
    EXPECT(words[1] == shmem_team_n_pes(team));
}

static void await_arrivals(int count) {
    shared->arrived++;
    AWAIT(shared->arrived >= count);
}

/* As a DataLoader's worker does. The child lives as long as another PE's process. */
static void fork_worker(void) {
    if (fork()) return;
    alarm(60);
    for (int pe = 0; pe < PES; pe++) AWAIT(shared->ended[pe]);
    _exit(0);
}

static void die(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (!strcmp(way, "status")) exit(1);
    raise(!strcmp(way, "crash") ? SIGSEGV : SIGKILL);
}

/* The survivors wait in different ways, and then start a job of their own. */
static void death(void) {
    join(me, PES);
    long *words = shmem_calloc(3, sizeof *words);
    fork_worker();
    expect_sum(SHMEM_TEAM_WORLD, words);
    await_arrivals(PES);
    if (me == leaver) die();
    if (me == 1) shmem_long_wait_until(&words[2], SHMEM_CMP_NE, 0);
    else shmem_barrier_all();
    expect_failure_naming(leaver);
    shmem_finalize();
    expect_failure_naming(leaver);
    join(me - (me > leaver), PES - 1);
    expect_sum(SHMEM_TEAM_WORLD, shmem_calloc(2, sizeof(long)));
    shmem_finalize();
    EXPECT(!take_error());
}

/* Returns the team of all PEs but the leaver, which is the first or the last. */
static shmem_team_t split_off_leaver(void) {
    shmem_team_t rest;
    EXPECT(!shmem_team_split_strided(SHMEM_TEAM_WORLD, leaver == 0, 1, PES - 1, NULL, 0, &rest));
    return rest;
}

/* In the way "alone" the leaver's process must end while the others run. */
static void early_exit(void) {
    join(me, PES);
    long *words = shmem_calloc(3, sizeof *words);
    shmem_team_t rest = split_off_leaver();
    fork_worker();
    if (me == leaver) return;
    if (!strcmp(way, "alone")) AWAIT(shared->ended[leaver]);
    shmem_barrier_all();
    expect_failure_naming(leaver);
    if (me == 1) usleep(450000); /* the others' waits outlast all that could fail them */
    expect_sum(rest, words);
    if (me == 2) shmem_finalize();
    if (me == 1) {
        shmem_long_wait_until(&words[2], SHMEM_CMP_NE, 0);
        EXPECT(take_error() == SHMEMX_ERR_PE_FAILED && strstr(message, "exited or finalized"));
    }
    EXPECT(!take_error());
}

/* No coordinator is left to tell of the death. */
static void death_after_first_exit(void) {
    join(me, PES);
    shmem_team_t rest = split_off_leaver();
    fork_worker();
    if (me == leaver) return;
    AWAIT(shared->ended[leaver]);
    await_arrivals(PES - 1);
    if (me == 2) die();
    EXPECT(shmem_team_sync(rest));
    EXPECT(take_error() == SHMEMX_ERR_PE_FAILED && strstr(message, "lost PE 2"));
    await_arrivals(2 * PES - 3);
}

static void expect_tests_to_find_failure(int source) {
    shmemx_request_t request;
    int value;
    EXPECT(!shmemx_recv_nb(SHMEM_TEAM_WORLD, &value, 1, SHMEMX_TYPE_INT32, source, 0, SHMEMX_NO_STREAM, &request));
    AWAIT(shmemx_request_test(request, 0));
    EXPECT(shmemx_request_wait(&request, NULL));
    expect_failure_naming(source);
}

/* A program that never waits learns of an exit, and then of a death that no coordinator tells of. */
static void only_tests(void) {
    join(me, PES);
    if (me == leaver) return;
    expect_tests_to_find_failure(leaver);
    AWAIT(shared->ended[leaver]);
    await_arrivals(PES - 1);
    if (me == 2) die();
    expect_tests_to_find_failure(2);
    await_arrivals(2 * PES - 3);
}

/* A destroy that the leaver's exit cancels, and one that it never comes to. */
static void pending_destroys(void) {
    join(me, PES);
    shmem_team_t teams[2];
    shmemx_request_t request;
    for (int i = 0; i < 2; i++) EXPECT(!shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, PES, NULL, 0, &teams[i]));
    if (me == leaver) {
        EXPECT(!shmemx_team_destroy_nb(teams[0], &request));
        return;
    }
    AWAIT(shared->ended[leaver]);
    for (int i = 0; i < 2; i++) {
        EXPECT(!shmemx_team_destroy_nb(teams[i], &request));
        EXPECT(shmemx_request_wait(&request, NULL) && take_error());
    }
}

static void all_wait_for_exited(void) {
    join(me, PES);
    long *flag = shmem_calloc(1, sizeof *flag);
    if (me == leaver) return;
    shmem_long_wait_until(flag, SHMEM_CMP_NE, 0);
    EXPECT(take_error() == SHMEMX_ERR_PE_FAILED);
}

static void exit_at_once(void) {
    join(me, PES);
    expect_sum(SHMEM_TEAM_WORLD, shmem_calloc(2, sizeof(long)));
    if (me == leaver) shmem_finalize();
    EXPECT(!take_error());
}

/* The PE that finalizes closes the heap together with those that only exit. */
static void exit_with_device_heap(void) {
    join(me, PES);
    EXPECT(!shmemx_device_select(SHMEMX_DEVICE_CUDA, 0));
    EXPECT(shmemx_device_malloc(4096));
    if (me == leaver) shmem_finalize();
    EXPECT(!take_error());
}

/* Messages arrive although their sender has exited, and further ones fail. */
static void messages(void) {
    join(me, PES);
    static char large[1 << 20];
    int value = me;
    if (me == leaver) {
        for (int pe = 1; pe < PES; pe++) EXPECT(!shmemx_send(SHMEM_TEAM_WORLD, &value, 1, SHMEMX_TYPE_INT32, pe, 0));
        return;
    }
    EXPECT(shmemx_recv(SHMEM_TEAM_WORLD, &value, 1, SHMEMX_TYPE_INT32, leaver, 1, NULL));
    expect_failure_naming(leaver);
    EXPECT(!shmemx_recv(SHMEM_TEAM_WORLD, &value, 1, SHMEMX_TYPE_INT32, leaver, 0, NULL) && value == leaver);
    EXPECT(shmemx_send(SHMEM_TEAM_WORLD, large, sizeof large, SHMEMX_TYPE_UINT8, leaver, 0));
    expect_failure_naming(leaver);
    if (me != 1) {
        EXPECT(!shmemx_send(SHMEM_TEAM_WORLD, large, sizeof large, SHMEMX_TYPE_UINT8, 1, 2));
        return;
    }
    for (int pe = 2; pe < PES; pe++) EXPECT(!shmemx_recv(SHMEM_TEAM_WORLD, large, sizeof large, SHMEMX_TYPE_UINT8, pe, 2, NULL));
    EXPECT(shmemx_recv(SHMEM_TEAM_WORLD, &value, 1, SHMEMX_TYPE_INT32, SHMEMX_ANY_SOURCE, 0, NULL));
    EXPECT(take_error() == SHMEMX_ERR_PE_FAILED && strstr(message, "PEs 0,2-3 have exited"));
}

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static int count_shared_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) count += strstr(line, "memfd:") != NULL;
    fclose(maps);
    return count;
}

static void cycle(void) {
    join(me, PES);
    expect_sum(SHMEM_TEAM_WORLD, shmem_calloc(2, sizeof(long)));
    shmem_finalize();
    EXPECT(!take_error());
}

static void cycles(void) {
    enum { CYCLES = 30, SPARE_THREADS = 12 }; /* Go keeps idle threads, but not one for each cycle */
    cycle();
    int descriptors = count_entries("/proc/self/fd");
    int threads = count_entries("/proc/self/task");
    int mappings = count_shared_mappings();
    for (int i = 0; i < CYCLES; i++) cycle();
    AWAIT(count_entries("/proc/self/fd") <= descriptors); /* a goroutine may be about to close one */
    EXPECT(count_entries("/proc/self/task") <= threads + SPARE_THREADS);
    EXPECT(count_shared_mappings() == mappings);
}

static long global;

static void mistakes(void) {
    EXPECT(shmemx_init_flags(NULL, 0, 0, SHMEM_THREAD_SINGLE, 1u << 20) == SHMEMX_ERR_ARGUMENT);
    EXPECT(take_error() && strstr(message, "flags is 0x100000"));
    EXPECT(shmemx_get_uniqueid_for_host(NULL, "localhost") == SHMEMX_ERR_ARGUMENT && take_error());
    EXPECT(try_join(me, PES, me == 2 ? SHMEMX_INIT_NO_GLOBALS : FLAGS) == SHMEMX_ERR_MISMATCH);
    EXPECT(take_error() && strstr(message, "SHMEMX_INIT_REPORT_FAILURES=false"));
    join(me, PES);
    shmem_long_p(&global, 1, 0);
    EXPECT(take_error() == SHMEMX_ERR_ARGUMENT && strstr(message, "SHMEMX_INIT_NO_GLOBALS"));
    EXPECT(shmemx_init_flags(&shared->ids[1], me, PES + 1, SHMEM_THREAD_SINGLE, FLAGS) == SHMEMX_ERR_ARGUMENT);
    EXPECT(take_error() && strstr(message, "already one of 4 PEs"));
}

static void without_the_flag(void) {
    EXPECT(!try_join(me, PES, 0) && shmem_n_pes() == PES);
    await_arrivals(PES);
    if (me == leaver) die();
    for (;;) pause();
}

static volatile sig_atomic_t first_calls, second_calls;
static struct sigaction before_second;

static void first_handler(int number) { first_calls += number == SIGPROF; }

static void second_handler(int number, siginfo_t *info, void *context) {
    second_calls += info->si_signo == SIGPROF;
    before_second.sa_sigaction(number, info, context);
}

static void expect_signal_to_cancel(long *flag) {
    timer_t timer;
    struct timespec period = {.tv_nsec = 20000000};
    EXPECT(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF}, &timer));
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    shmem_long_wait_until(flag, SHMEM_CMP_NE, 0);
    timer_delete(timer);
    EXPECT(take_error() == SHMEMX_ERR_CANCELLED);
}

static void signals(void) {
    struct sigaction action;
    signal(SIGUSR1, SIG_IGN);
    EXPECT(!shmemx_cancel_on_signal(SIGUSR1) && !sigaction(SIGUSR1, NULL, &action) && action.sa_handler == SIG_IGN);
    signal(SIGPROF, first_handler);
    for (int i = 0; i < 20; i++) EXPECT(!shmemx_cancel_on_signal(SIGPROF));
    EXPECT(count_entries("/proc/self/task") == 3); /* one thread, and the folder's two dots */
    EXPECT(shmemx_cancel_on_signal(SIGKILL) == SHMEMX_ERR_ARGUMENT && take_error());
    EXPECT(shmemx_cancel_on_signal(1000) == SHMEMX_ERR_ARGUMENT && take_error());
    join(me, PES);
    long *flag = shmem_calloc(1, sizeof *flag);
    expect_signal_to_cancel(flag);
    EXPECT(first_calls > 0);
    first_calls = 0;
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = second_handler, .sa_flags = SA_SIGINFO}, &before_second);
    EXPECT(!shmemx_cancel_on_signal(SIGPROF));
    expect_signal_to_cancel(flag);
    EXPECT(second_calls > 0 && first_calls == second_calls);
    await_arrivals(PES);
}

int main(int argc, char **argv) {
#define NAMED(body) {#body, body}
    const struct {
        const char *name;
        void (*body)(void);
    } cases[] = {NAMED(death),  NAMED(early_exit), NAMED(death_after_first_exit), NAMED(all_wait_for_exited), NAMED(exit_at_once),
                 NAMED(cycles), NAMED(mistakes),   NAMED(without_the_flag),       NAMED(signals),             NAMED(messages),
                 NAMED(exit_with_device_heap), NAMED(only_tests), NAMED(pending_destroys)};
    leaver = argc > 2 ? atoi(argv[2]) : 0;
    way = argc > 3 ? argv[3] : "";
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (argc > 1 && !strcmp(argv[1], cases[i].name)) return run_processes(cases[i].body);
    return WRONG_RESULT;
}
