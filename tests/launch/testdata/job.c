/* One program for all launch tests. Its first argument says what to do between two checked exchanges. */
#include <shmem.h>
#include <shmemx.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        exit(99);
    }
}

static void exchange(void) {
    static long received;
    int me = shmem_my_pe(), n = shmem_n_pes();
    long *sum = shmem_calloc(1, sizeof *sum);
    shmem_long_p(&received, 100 + me, (me + 1) % n);
    shmem_long_atomic_add(sum, me + 1, 0);
    shmem_barrier_all();
    require(received == 100 + (me + n - 1) % n, "put");
    require(shmem_long_g(sum, 0) == n * (n + 1L) / 2, "atomic");
    shmem_free(sum);
}

static void await_file(const char *path) {
    while (access(path, F_OK) != 0) usleep(5000);
}

/* The last PE makes the id and passes it on in a file. */
static void init_by_id(const char *path, int me, int n) {
    shmemx_uniqueid_t id;
    char draft[4096];
    int provided;
    FILE *file;
    if (me == n - 1) {
        snprintf(draft, sizeof draft, "%s.draft", path);
        require(shmemx_get_uniqueid(&id) == 0, "shmemx_get_uniqueid");
        require((file = fopen(draft, "w")) && fwrite(&id, sizeof id, 1, file) && !fclose(file) && !rename(draft, path), "write");
    }
    await_file(path);
    require((file = fopen(path, "r")) && fread(&id, sizeof id, 1, file) && !fclose(file), "read");
    require(shmemx_init_uniqueid(&id, me, n, SHMEM_THREAD_SINGLE, &provided) == 0, "shmemx_init_uniqueid");
}

int main(int argc, char **argv) {
    const char *self = argv[0];
    if (argc > 4 && !strcmp(argv[1], "id")) {
        init_by_id(argv[2], atoi(argv[3]), atoi(argv[4]));
        argc -= 4, argv += 4;
    } else {
        shmem_init();
    }
    const char *mode = argc > 1 ? argv[1] : "";
    int me = shmem_my_pe(), last = me == shmem_n_pes() - 1;
    exchange();
    if (!strcmp(mode, "hold")) { /* the last PE waits for a file, and the others in a barrier */
        printf("holding %d %d\n", me, (int)getpid());
        fflush(stdout);
        if (last) await_file(argv[2]);
    } else if (!strcmp(mode, "global-exit")) {
        printf("buffered %d\n", me);
        shmem_barrier_all();
        if (last) shmem_global_exit(atoi(argv[2]));
    } else if (!strcmp(mode, "raise") && last) {
        raise(atoi(argv[2]));
    } else if (!strcmp(mode, "_exit") && last) {
        _exit(atoi(argv[2]));
    } else if (!strcmp(mode, "child") && last) {
        require(system(self) == 0, "the child");
    } else if (!strcmp(mode, "cycles")) {
        for (int i = 0; i < 5; i++) {
            shmem_finalize();
            shmem_init();
        }
    }
    shmem_barrier_all();
    exchange();
    printf("PE %d of %d\n", me, shmem_n_pes());
    shmem_finalize();
    return 0;
}
