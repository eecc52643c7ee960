/* A host with more PEs than one subgroup, whose PEs map most of their neighbours at first use. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <shmem.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(99)))

static long global;

/* Counts the mappings of the PEs' memory files that begin at a file's start. */
static int mapped_pes(void) {
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, "shmem-heap") && strstr(line, " 00000000 ");
    fclose(maps);
    return count;
}

static void *initialize(void *unused) {
    int provided;
    REQUIRE(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0);
    return unused;
}

static void *add_to_all(void *sum) {
    for (int pe = 0; pe < shmem_n_pes(); pe++) {
        shmem_long_atomic_inc(sum, pe);
        shmem_long_atomic_inc(&global, pe);
    }
    return NULL;
}

static int open_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 200; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void first_use(void) {
    pthread_t threads[3];
    pthread_create(threads, NULL, initialize, NULL); /* which ends before any neighbour looks for its files */
    pthread_join(threads[0], NULL);
    int me = shmem_my_pe(), n = shmem_n_pes(), status;
    REQUIRE(mapped_pes() == 2);
    long *sum = shmem_calloc(1, sizeof *sum);
    int far = (me + n - 3) % n;
    REQUIRE(shmem_pe_accessible(far) && shmem_addr_accessible(sum, far));
    long *theirs = shmem_ptr(sum, far);
    REQUIRE(theirs && theirs == shmem_ptr(sum, far) && mapped_pes() < n);
    for (int i = 0; i < 3; i++) pthread_create(threads + i, NULL, add_to_all, sum);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    shmem_barrier_all();
    REQUIRE(*sum == 3 * n && global == 3 * n && *theirs == 3 * n && mapped_pes() == n);
    if (fork() == 0) _exit(mapped_pes() > 1);
    REQUIRE(wait(&status) > 0 && status == 0);
    shmem_finalize();
    REQUIRE(mapped_pes() == 0);
    int descriptors = open_descriptors();
    shmem_init();
    shmem_finalize();
    REQUIRE(open_descriptors() == descriptors);
    if (me == 0) printf("%d PEs\n", n);
}

/* Root has to give up its capabilities too, or /proc would still show it the others. */
static void hide(void) {
    struct __user_cap_data_struct none[2] = {0};
    REQUIRE(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none) == 0);
    REQUIRE(prctl(PR_SET_DUMPABLE, 0) == 0);
}

static void use_up_descriptors(void) {
    while (dup(STDERR_FILENO) >= 0) {}
}

static void confine(const char *how) {
    int user = 60000 + shmem_my_pe();
    struct rlimit files;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &files) == 0);
    if (!strcmp(how, "hidden")) hide();
    else if (!strcmp(how, "user")) REQUIRE(setgid(user) == 0 && setuid(user) == 0);
    else if (!strcmp(how, "root")) REQUIRE(chroot(getenv("EMPTY")) == 0 && chdir("/") == 0);
    else if (!strcmp(how, "network")) REQUIRE(unshare(CLONE_NEWNET) == 0);
    else if (!strcmp(how, "locked")) REQUIRE(mlockall(MCL_FUTURE) == 0);
    else if (!strcmp(how, "soft-limit")) REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max}) == 0);
    else if (!strcmp(how, "descriptors")) REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}) == 0), use_up_descriptors();
    else REQUIRE(!"a known confinement");
}

/* A page far behind a heap's first block has not been committed. */
static int is_sparse(void *first_block) {
    uintptr_t far = ((uintptr_t)first_block + (8 << 20)) & -(uintptr_t)getpagesize();
    unsigned char committed;
    return mincore((void *)far, 1, &committed) == 0 && !committed;
}

/* The PEs confine themselves before they first use each other, and then only spin, so no call of theirs serves the others. */
static void confined(char **ways) {
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){128 << 20, 128 << 20}) == 0); /* bounds what a fault could commit */
    shmem_init();
    int me = shmem_my_pe(), n = shmem_n_pes();
    REQUIRE(mapped_pes() == 2);
    while (*ways) confine(*ways++);
    struct rlimit before, after;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &before) == 0);
    long *sum = shmem_calloc(1, sizeof *sum);
    for (int pe = 0; pe < n; pe++) {
        REQUIRE(shmem_ptr(sum, pe) && shmem_ptr(&global, pe));
        REQUIRE(is_sparse(shmem_ptr(sum, pe)));
        if (before.rlim_cur == 100) use_up_descriptors();
    }
    add_to_all(sum);
    while (__atomic_load_n(&global, __ATOMIC_ACQUIRE) < n) sched_yield();
    REQUIRE(*sum == n);
    REQUIRE(getrlimit(RLIMIT_NOFILE, &after) == 0 && after.rlim_cur == before.rlim_cur);
    shmem_finalize();
    if (me == 0) printf("%d PEs\n", n);
}

/* The process is in one of these states, or has gone. */
static int is_in(long process, const char *states) {
    char path[64], state = 'X';
    snprintf(path, sizeof path, "/proc/%ld/stat", process);
    FILE *file = fopen(path, "r");
    if (!file) return 1;
    int fields = fscanf(file, "%*d %*s %c", &state);
    fclose(file);
    return fields == 1 && strchr(states, state);
}

/* PE 0 first uses a neighbour when it may open no file at all, or when that has ended or stands still. */
static void too_late(const char *fault) {
    int ends = !strcmp(fault, "ended"), stops = !strcmp(fault, "stopped");
    shmem_init();
    int far = shmem_n_pes() - 1;
    if (stops) hide();
    if (shmem_my_pe() == far && (ends || stops)) {
        shmem_long_p(&global, getpid(), 0);
        if (ends) _exit(0);
        raise(SIGSTOP);
    }
    if (shmem_my_pe() != 0)
        for (;;) pause();
    printf("%d PEs\n", shmem_n_pes());
    if (ends || stops) {
        while (!__atomic_load_n(&global, __ATOMIC_ACQUIRE) || !is_in(global, stops ? "T" : "X")) usleep(1000);
    } else {
        REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    }
    shmem_long_g(&global, far);
    puts("went on");
    shmem_finalize();
}

int main(int argc, char **argv) {
    if (argc == 1) first_use();
    else if (!strcmp(argv[1], "confined")) confined(argv + 2);
    else too_late(argv[1]);
}
