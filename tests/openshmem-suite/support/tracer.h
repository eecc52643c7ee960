/* Part of the profiling library that library_test.go writes. It appends each routine's name to the file CALL_LOG. */
#include <fcntl.h>
#include <pshmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void note_call(char *noted, const char *routine) {
    if (__atomic_test_and_set(noted, __ATOMIC_RELAXED)) return;
    int log = open(getenv("CALL_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
    dprintf(log, "%s\n", routine);
    close(log);
}

#define NOTE_CALL() \
    static char noted; \
    note_call(&noted, __func__)
