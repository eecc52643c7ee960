/* A child has its own memory from its first instruction on. The library is loaded after the program has registered fork
 * handlers: by dlopen if LIBRARY names it, and otherwise at the start, where they come from .preinit_array. */
#include "guest.h"

#include <dlfcn.h>
#include <spawn.h>

static void *library;
#define CALL(routine, ...) ((__typeof__(routine) *)dlsym(library, #routine))(__VA_ARGS__)

static volatile long prepared, in_parent, in_child, variable;
static long *volatile block;
static int wake_up[2] = {-1, -1};

static void prepare(void) { __atomic_add_fetch(&prepared, 1, __ATOMIC_SEQ_CST); }
static void resume_parent(void) { __atomic_add_fetch(&in_parent, 1, __ATOMIC_SEQ_CST); }

static void resume_child(void) {
    if (is("system_call")) CHECK(pipe(wake_up) == 0);
    in_child = 1;
    if (block) *block = -1;
}

static void register_handlers(void) { pthread_atfork(prepare, resume_parent, resume_child); }
__attribute__((section(".preinit_array"), used)) static void (*const before_libraries)(void) = register_handlers;

static int wait_for(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

static void fork_and_write(void) {
    long before = prepared;
    pid_t child = fork();
    if (child == 0) {
        CHECK(prepared > before && prepared > in_parent && in_child == 1 && variable == 7 && *block == -1);
        variable = block[1] = -1;
        pid_t grandchild = fork();
        if (grandchild == 0) _exit(variable != -1 || block[1] != -1);
        _exit(wait_for(grandchild) != 0);
    }
    CHECK(wait_for(child) == 0);
}

static void *fork_often(void *unused) {
    for (int round = 0; round < 20; round++) fork_and_write();
    return unused;
}

static void fork_in_threads(void) {
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++) CHECK(pthread_create(&threads[i], NULL, fork_often, NULL) == 0);
    for (size_t i = 0; i < LENGTH(threads); i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void fork_under_limit(int resource) {
    struct rlimit before;
    CHECK(getrlimit(resource, &before) == 0 && setrlimit(resource, &(struct rlimit){0, before.rlim_max}) == 0);
    fork_and_write();
    CHECK(setrlimit(resource, &before) == 0);
}

/* In the child, libc marks the other threads as gone, in records that lie in their stacks. */
static void fork_beside_static_stack(void) {
    static char stack[MIB] __attribute__((aligned(4096)));
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stack, sizeof stack) == 0);
    CHECK(pthread_create(&thread, &attributes, idle, NULL) == 0);
    fork_and_write();
    CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY && pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
}

static void write_to_peer(long *symmetric) {
    long *theirs = CALL(shmem_ptr, symmetric, (me + 1) % npes);
    CHECK(theirs != NULL);
    pid_t reader = fork();
    if (reader == 0) _exit(*theirs != 7);
    CHECK(wait_for(reader) == 0);
    pid_t writer = fork();
    if (writer == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        *theirs = -1;
        _exit(0);
    }
    CHECK(WTERMSIG(wait_for(writer)) == SIGSEGV);
}

#ifdef BARE_FORK
static void fork_without_handlers(void) {
    pid_t child = _Fork();
    if (child == 0) {
        variable = -1;
        _exit(0);
    }
    CHECK(wait_for(child) == 0);
}
#endif

static void run_programs(void) {
    fork_and_write();
    pid_t child = vfork();
    if (child == 0) _exit(5);
    CHECK(WEXITSTATUS(wait_for(child)) == 5 && WEXITSTATUS(system("exit 6")) == 6);
    CHECK(WEXITSTATUS(pclose(popen("exit 7", "r"))) == 7);
    CHECK(posix_spawnp(&child, "false", NULL, NULL, (char *[]){"false", NULL}, environ) == 0 && WEXITSTATUS(wait_for(child)) == 1);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    npes = atoi(argv[1]);
    variant = argv[2];
    pthread_t thread;
    if (is("threaded_host")) CHECK(pthread_create(&thread, NULL, idle, NULL) == 0);
    library = dlopen(getenv("LIBRARY"), RTLD_NOW);
    CALL(shmem_init);
    me = CALL(shmem_my_pe);
    CHECK(CALL(shmem_n_pes) == npes);
    block = CALL(shmem_malloc, 2 * sizeof *block);
    variable = block[0] = block[1] = 7;
    CALL(shmem_barrier_all);

    if (is("threads")) fork_in_threads();
    else if (is("no_file_size")) fork_under_limit(RLIMIT_FSIZE);
    else if (is("no_descriptors")) fork_under_limit(RLIMIT_NOFILE);
    else if (is("static_stack")) fork_beside_static_stack();
    else if (is("peers_heap")) write_to_peer(block);
    else if (is("peers_globals")) write_to_peer((long *)&variable);
    else if (is("programs")) run_programs();
#ifdef BARE_FORK
    else if (is("bare")) fork_without_handlers();
#endif
    else fork_and_write();

    CALL(shmem_barrier_all);
    CHECK(in_child == 0 && prepared == in_parent && wake_up[0] == -1 && variable == 7 && block[0] == 7 && block[1] == 7);
    CHECK(CALL(shmem_long_g, (long *)&variable, (me + 1) % npes) == 7);
    struct sigaction on_fault;
    CHECK(sigaction(SIGSEGV, NULL, &on_fault) == 0 && on_fault.sa_handler == SIG_DFL);
    CALL(shmem_finalize);
    printf("PE %d of %d passed\n", me, npes);
    return 0;
}
