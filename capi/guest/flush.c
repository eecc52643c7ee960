/* Writes out the program's buffered output. fflush(NULL) would wait for the lock of every stream, and a thread that is
 * blocked reading one holds that lock for good. It is C because it runs where Go may be stuck, or gone after a fork. */
#include <stdio.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "guest.h"

extern FILE *_IO_list_all; /* glibc's open streams */

/* These are absent from a program without libstdc++. */
extern void *cxx_cout __asm__("_ZSt4cout") __attribute__((weak));
extern void *cxx_clog __asm__("_ZSt4clog") __attribute__((weak));
extern void cxx_flush(void **stream) __asm__("_ZNSo5flushEv") __attribute__((weak));

static bool lock(FILE *stream) {
    enum { PATIENCE_MS = 50 };
    for (int waited = 0; ftrylockfile(stream); waited++) {
        if (!__fpending(stream) || waited == PATIENCE_MS) return false;
        usleep(1000);
    }
    return true;
}

static void flush_c_stream(FILE *stream) {
    bool locked = lock(stream);
    if (!locked) __fsetlocking(stream, FSETLOCKING_BYCALLER); /* so that exit and its handlers do not wait for it either */
    if (__fpending(stream)) fflush_unlocked(stream);
    if (locked) funlockfile(stream);
}

/* Newer versions of glibc wait for the lock of stdin in exit. */
void gs_unlock_input(void) { flush_c_stream(stdin); }

/* A stream's first word is zero until it has been constructed. */
static void flush_cxx_stream(void **stream) {
    if (cxx_flush && stream && *stream) cxx_flush(stream);
}

void gs_flush_streams(void) {
    for (FILE *stream = _IO_list_all; stream; stream = stream->_chain) flush_c_stream(stream);
    flush_cxx_stream(&cxx_cout);
    flush_cxx_stream(&cxx_clog);
}
