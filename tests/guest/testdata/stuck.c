/* A signal handler can interrupt Go while that holds a lock of its runtime, and then no goroutine runs again. */
#include "guest.h"

#include <dlfcn.h>
#include <semaphore.h>

static __thread int go_is_stuck;

/* This is how shmem_global_exit wakes its goroutine. */
int sem_post(sem_t *semaphore) {
    int (*post)(sem_t *) = dlsym(RTLD_NEXT, "sem_post");
    return go_is_stuck ? 0 : post(semaphore);
}

static void global_exit(void) {
    begin();
    while (me != npes - 1) pause();
    printf("PE %d of %d gives up\n", me, npes);
    go_is_stuck = 1;
    shmem_global_exit(is("failure") ? 5 : 0);
}

MAIN(CASE(global_exit))
