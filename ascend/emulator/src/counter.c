/* Counts of calls, bytes and live objects. */
#include "internal.h"

static struct counter *counters; /* by name */

void count(struct counter *counter, int64_t change) {
    counter->value += change;
    if (counter->listed) return;
    struct counter **slot = &counters;
    while (*slot && strcmp((*slot)->name, counter->name) < 0) slot = &(*slot)->next;
    counter->next = *slot;
    counter->listed = true;
    *slot = counter;
}

uint64_t aclemuCount(const char *name) {
    uint64_t value = 0;
    pthread_mutex_lock(&mutex);
    for (struct counter *counter = counters; counter && name; counter = counter->next)
        if (!strcmp(counter->name, name)) value = counter->value;
    pthread_mutex_unlock(&mutex);
    return value;
}

/* Takes no lock, since a program may exit from a signal handler. One write keeps the PEs' lines apart. */
__attribute__((destructor)) static void report(void) {
    if (!settings.report) return;
    char line[4096];
    size_t length = snprintf(line, sizeof line, "NPU emulator: process %d:", getpid());
    for (struct counter *counter = counters; counter && length < sizeof line; counter = counter->next)
        length += snprintf(line + length, sizeof line - length, " %s=%" PRIu64, counter->name, counter->value);
    fprintf(stderr, "%s\n", line);
}
