/* A process whose main thread calls pthread_exit ends with its last thread. Go's threads never end, so the library
 * counts them, and ends the process when only they are left. It is C because the main thread may leave before Go starts. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "guest.h"

static pthread_key_t departure;
static bool has_key;

/* The departed main thread still counts. The order of the three readings makes one of ours that comes or goes meanwhile
 * count as the program's. */
static bool program_runs(void) {
    unsigned long begun = __atomic_load_n(&gs_thread_counts.begun, __ATOMIC_SEQ_CST);
    unsigned long all = gs_count_threads();
    unsigned long ended = __atomic_load_n(&gs_thread_counts.ended, __ATOMIC_SEQ_CST);
    return !all || all + ended != begun + 1;
}

static void *await_last_thread(void *unused) {
    while (program_runs()) usleep(50000);
    exit(0);
}

static void main_thread_departs(void *unused) { gs_start_thread(await_last_thread, NULL); }

void gs_watch_main_thread(void) {
    if (!gs_is_main_thread()) return;
    if (!has_key) has_key = !pthread_key_create(&departure, main_thread_departs);
    if (has_key) pthread_setspecific(departure, &departure);
}
