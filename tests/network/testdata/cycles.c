/* A hundred cycles with traffic leak nothing, and leave the program's signal handlers alone. */
#include "common.h"

#include <dirent.h>

enum { WARM = 20, CYCLES = 100, BYTES = 256 << 10 };

static char private[BYTES];

static long descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    long count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static long mappings(void) {
    FILE *file = fopen("/proc/self/maps", "r");
    long count = 0;
    for (int c; (c = getc(file)) != EOF;) count += c == '\n';
    fclose(file);
    return count;
}

int main(void) {
    const int signals[] = {SIGHUP, SIGILL, SIGBUS, SIGFPE, SIGSEGV};
    struct sigaction before[5], after;
    long open = 0, mapped = 0, threads = 0, resident = 0;
    for (int i = 0; i < 5; i++) sigaction(signals[i], NULL, &before[i]);
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        int peer = 1 - start_pair();
        for (int i = 0; i < 5; i++) CHECK(sigaction(signals[i], NULL, &after) == 0 && after.sa_handler == before[i].sa_handler);
        char *block = shmem_malloc(BYTES);
        memset(private, cycle, BYTES);
        shmem_putmem(block, private, BYTES, peer);
        shmem_barrier_all();
        shmem_getmem(private, block, BYTES, peer);
        CHECK(block[BYTES - 1] == cycle && private[0] == cycle);
        shmem_finalize();
        if (cycle == WARM) open = descriptors(), mapped = mappings(), threads = own_status("Threads:"), resident = own_status("VmRSS:");
    }
    /* The runtime may add a few threads with their stacks. A leak adds at least one of something per cycle. */
    CHECK(descriptors() == open);
    CHECK(mappings() - mapped < 40);
    CHECK(own_status("Threads:") - threads < 8);
    CHECK(own_status("VmRSS:") - resident < 12 << 10);
    return 0;
}
