/* A program is a list of cases, of which its first argument picks one. Every job has PES PEs. */
#include <shmem.h>
#include <shmemx.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PES = 4, WRONG_RESULT = 40, WRONG_USE };

static int me, left, right;

/* CASE(name) { ... } defines a case that runs between shmem_init and shmem_finalize, and BARE_CASE one that calls them itself. */
static void (*body)(void);
static bool bare;
#define DEFINE_CASE(name, is_bare)                                                     \
    static void name(void);                                                            \
    __attribute__((constructor)) static void offer_##name(int argc, char **argv) {     \
        if (argc > 1 && !strcmp(argv[1], #name)) body = name, bare = is_bare;          \
    }                                                                                  \
    static void name(void)
#define CASE(name) DEFINE_CASE(name, false)
#define BARE_CASE(name) DEFINE_CASE(name, true)

#define EXPECT(condition)                                                         \
    do {                                                                          \
        if (!(condition)) {                                                       \
            fprintf(stderr, "PE %d, line %d: %s\n", me, __LINE__, #condition);    \
            shmem_global_exit(WRONG_RESULT);                                      \
        }                                                                         \
    } while (0)

static void start(void) {
    shmem_init();
    if (shmem_n_pes() != PES) shmem_global_exit(WRONG_USE);
    me = shmem_my_pe(), left = (me + PES - 1) % PES, right = (me + 1) % PES;
}

/* Prints the code and message that PE 2 has been given. */
static void show_error(void) {
    char message[2048];
    int code = shmemx_get_error(message, sizeof message);
    if (me == 2) printf("%d %s\n", code, message);
}

int main(void) {
    if (!body) return WRONG_USE;
    if (getenv("SHOW_ERROR")) shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    if (!bare) start();
    body();
    if (getenv("SHOW_ERROR")) show_error();
    if (!bare) shmem_barrier_all(), shmem_finalize();
    return 0;
}
