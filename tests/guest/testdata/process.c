/* Children, limits, streams and stacks. */
#include "guest.h"

#include <sys/mman.h>
#include <ucontext.h>

static volatile long initialised = 1, zeroed[100000];

static int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* The child has the globals as they were at the fork, and neither side sees the other's later writes. */
static void fork_once(long value) {
    int ends[2];
    char byte;
    initialised = zeroed[50000] = value;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(ends[0], &byte, 1) == 1 && initialised == value && zeroed[50000] == value && zeroed[90000] == 0);
        initialised = zeroed[50000] = zeroed[90000] = -1;
        pid_t grandchild = fork();
        if (grandchild == 0) exit(initialised == -1 ? 42 : 1);
        exit(status_of(grandchild));
    }
    initialised = zeroed[50000] = value + 1;
    CHECK(write(ends[1], "x", 1) == 1 && status_of(child) == 42);
    CHECK(initialised == value + 1 && zeroed[50000] == value + 1 && zeroed[90000] == 0);
    close(ends[0]), close(ends[1]);
}

static void forks(void) {
    fork_once(10);
    begin();
    for (long round = 1; round <= 3; round++) {
        fork_once(100 * round + me);
        exercise();
        CHECK(shmem_long_g((long *)&zeroed[50000], right) == 100 * round + right + 1);
        shmem_barrier_all();
    }
}

static void call_in_child(void) {
    begin();
    if (me == 0) {
        pid_t child = fork();
        if (child == 0) shmem_malloc(8), _exit(0);
        CHECK(status_of(child) != 0);
    }
    exercise();
}

static long number_printed_by(const char *command) {
    long number;
    FILE *output = popen(command, "r");
    CHECK(output != NULL && fscanf(output, "%lx", &number) == 1 && pclose(output) == 0);
    return number;
}

/* A command inherits none of the library's descriptors and no blocked signal. */
static void commands(void) {
    const char *count_descriptors = "ls /proc/self/fd | wc -l";
    long before_init = number_printed_by(count_descriptors);
    begin();
    exercise();
    int status = system("exit 7");
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    CHECK_AT_MOST(number_printed_by(count_descriptors), before_init);
    CHECK(number_printed_by("exec sed -n s/SigBlk://p /proc/self/status") == 0);
    exercise();
    CHECK(wait(NULL) == -1 && errno == ECHILD);
}

static void descriptor_limit(void) {
    struct rlimit at_start, after_init;
    getrlimit(RLIMIT_NOFILE, &at_start);
    begin();
    exercise();
    getrlimit(RLIMIT_NOFILE, &after_init);
    CHECK(at_start.rlim_cur == (rlim_t)atoi(variant) && after_init.rlim_cur == at_start.rlim_cur);
}

static void say_goodbye(void) { printf("PE %d ran its exit handler\n", me); }

/* Every PE has buffered text for stdout and for a file in the working folder when PE 0 ends the job. */
static void flush_at_global_exit(void) {
    begin();
    FILE *file = fopen((char[]){(char)('0' + me), '\0'}, "w");
    fprintf(file, "written by PE %d", me);
    printf("PE %d of %d printed\n", me, npes);
    shmem_barrier_all();
    if (me == 0) atexit(say_goodbye), shmem_global_exit(3);
    while (me == 1) pause();
    shmem_barrier_all();
}

static ucontext_t scheduler, fibres[3];

static void run_fibre(int self) {
    for (;;) exercise(), swapcontext(&fibres[self], &scheduler);
}

static void in_fibres(void) {
    enum { STACK = 64 * KIB, GUARD = 64 * KIB };
    begin();
    for (int i = 0; i < (int)LENGTH(fibres); i++) {
        char *memory = mmap(NULL, GUARD + STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(mprotect(memory, GUARD, PROT_NONE) == 0 && getcontext(&fibres[i]) == 0);
        fibres[i].uc_stack = (stack_t){.ss_sp = memory + GUARD, .ss_size = STACK};
        makecontext(&fibres[i], (void (*)(void))run_fibre, 1, i);
    }
    for (size_t turn = 0; turn < 9; turn++) {
        CHECK(swapcontext(&scheduler, &fibres[turn % LENGTH(fibres)]) == 0);
        if (turn % 4 == 0) exercise();
    }
}

static void *take_turn(void *unused) {
    if (me < 0) begin();
    exercise();
    return unused;
}

/* Even init is called by a thread with the least stack allowed, which is gone before the next call. */
static void in_small_threads(void) {
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN) == 0);
    for (int turn = 0; turn < 12; turn++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &attributes, take_turn, NULL) == 0 && pthread_join(thread, NULL) == 0);
    }
}

static void *finish(void *main_thread) {
    CHECK(pthread_join(*(pthread_t *)main_thread, NULL) == 0);
    sleep_milliseconds(120);
    if (me < 0) begin();
    exercise();
    if (!is("start_pes")) shmem_finalize();
    printf("PE %d of %d passed\n", me, npes);
    return NULL;
}

/* The process must last as long as the other thread, and then end as if by exit(0). */
static void main_thread_leaves(void) {
    static pthread_t self, other;
    if (!is("before_init")) begin(), exercise();
    self = pthread_self();
    CHECK(pthread_create(&other, NULL, finish, &self) == 0);
    pthread_exit(NULL);
}

/* The process is started without stdin and stdout. */
static void closed_streams(void) {
    char byte;
    for (int round = 0; round < 2; round++) {
        CHECK(read(STDIN_FILENO, &byte, 1) == -1 && errno == EBADF && write(STDOUT_FILENO, "x", 1) == -1 && errno == EBADF);
        if (round == 0) begin(), exercise();
    }
}

MAIN(CASE(main_thread_leaves), CASE(closed_streams),
     CASE(forks), CASE(call_in_child), CASE(commands), CASE(descriptor_limit), CASE(flush_at_global_exit), CASE(in_fibres), CASE(in_small_threads))
