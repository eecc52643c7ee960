/* Forks while the library creates a thread. This pthread_create stands for a sanitizer's, which takes locks that a child
 * would find taken for ever. */
#include "guest.h"

#include <dlfcn.h>
#include <semaphore.h>

static bool slow_once;
static volatile bool holds_locks;
static sem_t creation_began;

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *argument) {
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    if (__atomic_exchange_n(&slow_once, false, __ATOMIC_SEQ_CST)) {
        holds_locks = true;
        sem_post(&creation_began);
        sleep_milliseconds(100);
        holds_locks = false;
    }
    return create(thread, attributes, function, argument);
}

static void *fork_when_creation_begins(void *unused) {
    int status;
    CHECK(sem_wait(&creation_began) == 0);
    pid_t child = fork();
    if (child == 0) _exit(holds_locks);
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK(status == 0);
    return unused;
}

static void fork_during_creation(void) {
    pthread_t forker;
    CHECK(sem_init(&creation_began, 0, 0) == 0);
    CHECK(pthread_create(&forker, NULL, fork_when_creation_begins, NULL) == 0);
    slow_once = true;
    begin();
    CHECK(pthread_join(forker, NULL) == 0);
    exercise();
}

MAIN(CASE(fork_during_creation))
