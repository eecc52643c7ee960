/* A profile first meets a thread in its first call, which may come from a signal handler or a forked child. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "cases.h"

static long word;
static __thread volatile bool in_handler;

/* The handler might have interrupted one of these, with its lock held. */
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static void refuse_in_handler(void) {
    if (in_handler) _exit(WRONG_RESULT);
}
void *malloc(size_t size) { return refuse_in_handler(), __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return refuse_in_handler(), __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return refuse_in_handler(), __libc_realloc(block, size); }

static void put_word(int signal) {
    in_handler = true;
    shmem_long_p(&word, signal, (shmem_my_pe() + 1) % PES);
    in_handler = false;
}

static void *take_signal(void *unused) {
    raise(SIGUSR2);
    return unused;
}

CASE(handlers_and_children) {
    signal(SIGUSR2, put_word);
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        EXPECT(!pthread_create(&thread, NULL, take_signal, NULL) && !pthread_join(thread, NULL));
    }
    pid_t child = fork();
    if (!child) exit(shmem_my_pe() != me);
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}
