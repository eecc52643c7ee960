/* A host with more PEs than one subgroup, whose PEs map most of their neighbours at first use. */
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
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
    if (me == 0) printf("%d PEs\n", n);
}

/* PE 0 first uses a neighbour when it can open no file, or when that has ended. */
static void too_late(int neighbour_ends) {
    shmem_init();
    int far = shmem_n_pes() - 1;
    if (shmem_my_pe() == far && neighbour_ends) {
        shmem_long_p(&global, getpid(), 0);
        _exit(0);
    }
    if (shmem_my_pe() == 0) {
        printf("%d PEs\n", shmem_n_pes());
        if (neighbour_ends) {
            char path[64];
            shmem_long_wait_until(&global, SHMEM_CMP_NE, 0);
            snprintf(path, sizeof path, "/proc/%ld", global);
            while (access(path, F_OK) == 0) usleep(1000);
        } else {
            REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
        }
        shmem_long_g(&global, far);
        puts("went on");
    }
    shmem_finalize();
}

int main(int argc, char **argv) {
    if (argc > 1) too_late(!strcmp(argv[1], "ended"));
    else first_use();
}
