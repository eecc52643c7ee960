/* Loads the library named by its second argument at run time, when it already has a signal handler. */
#include "guest.h"

#include <dlfcn.h>

#define CALL(routine, ...) ((__typeof__(routine) *)dlsym(library, #routine))(__VA_ARGS__)

static long global;

static void ignore(int number) { (void)number; }

int main(int argc, char **argv) {
    struct sigaction before, after;
    CHECK(argc == 3 && signal(SIGALRM, ignore) != SIG_ERR && sigaction(SIGALRM, NULL, &before) == 0);
    for (long round = 1; round <= 2; round++) {
        void *library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL);
        if (library == NULL) FAIL("%s", dlerror());
        CALL(shmem_init);
        me = CALL(shmem_my_pe), npes = CALL(shmem_n_pes);
        CHECK(npes == atoi(argv[1]));
        CALL(shmem_long_p, &global, round * me, (me + 1) % npes);
        CALL(shmem_finalize);
        CHECK(global == round * ((me + npes - 1) % npes) && dlclose(library) == 0);
    }
    CHECK(sigaction(SIGALRM, NULL, &after) == 0 && after.sa_handler == ignore && after.sa_flags == before.sa_flags);
    printf("PE %d of %d passed\n", me, npes);
    return 0;
}
