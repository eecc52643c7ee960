#include "suite.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "device.h"

int me = -1, npes, left, right;
shmem_team_t reversed_team;
shmem_ctx_t reversed_ctx;

enum memory { HEAP, GLOBALS, DEVICE };

static enum memory kinds[4];
static size_t kind_count, allocations;
static bool uses_device;

static _Alignas(64) char globals[16 * MIB];
static size_t globals_used;

static struct {
    uintptr_t start, end;
} device_blocks[64];
static size_t device_block_count;

static void parse_kinds(const char *list) {
    static const char *const names[] = {"heap", "globals", "device"};
    for (kind_count = 0; *list; kind_count++) {
        size_t length = strcspn(list, ","), kind = 0;
        while (kind < LENGTH(names) && strncmp(list, names[kind], length) != 0) kind++;
        CHECK(kind < LENGTH(names) && kind_count < LENGTH(kinds));
        kinds[kind_count] = (enum memory)kind;
        uses_device |= kind == DEVICE;
        list += length + (list[length] == ',');
    }
}

void suite_begin(int argc, char **argv) {
    shmem_init();
    suite_join(argc, argv);
}

void suite_join(int argc, char **argv) {
    me = shmem_my_pe();
    npes = shmem_n_pes();
    CHECK(argc >= 2 && npes <= MAX_PES);
    CHECK_EQUAL(npes, atoi(argv[1]));
    CHECK(0 <= me && me < npes);
    left = (me + npes - 1) % npes;
    right = (me + 1) % npes;
    parse_kinds(argc > 2 ? argv[2] : "heap");
    if (uses_device) device_begin();
    shmem_team_config_t config = {.num_contexts = 1};
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, npes - 1, -1, npes, &config, SHMEM_TEAM_NUM_CONTEXTS, &reversed_team), 0);
    CHECK_EQUAL(shmem_team_create_ctx(reversed_team, 0, &reversed_ctx), 0);
}

int suite_end(void) {
    shmem_ctx_destroy(reversed_ctx);
    shmem_barrier_all();
    if (uses_device) device_end();
    shmem_finalize();
    return suite_passed();
}

int suite_passed(void) {
    printf("PE %d of %d passed\n", me, npes);
    return 0;
}

void *symmetric(size_t bytes) {
    char *block = NULL;
    switch (kinds[allocations++ % kind_count]) {
    case HEAP:
        block = shmem_calloc(1, bytes);
        break;
    case GLOBALS:
        block = globals + globals_used;
        globals_used += (bytes + 63) / 64 * 64;
        CHECK(globals_used <= sizeof globals);
        shmem_barrier_all();
        break;
    case DEVICE:
        block = device_allocate(bytes);
        CHECK(device_block_count < LENGTH(device_blocks));
        device_blocks[device_block_count].start = (uintptr_t)block;
        device_blocks[device_block_count++].end = (uintptr_t)block + bytes;
        break;
    }
    CHECK(block != NULL);
    return block;
}

static bool on_device(const void *address) {
    for (size_t i = 0; i < device_block_count; i++)
        if (device_blocks[i].start <= (uintptr_t)address && (uintptr_t)address < device_blocks[i].end) return true;
    return false;
}

void store(void *symmetric_address, const void *from, size_t bytes) {
    if (bytes > 0 && on_device(symmetric_address)) device_store(symmetric_address, from, bytes);
    else memcpy(symmetric_address, from, bytes);
}

void load(void *to, const void *symmetric_address, size_t bytes) {
    if (bytes > 0 && on_device(symmetric_address)) device_load(to, symmetric_address, bytes);
    else memcpy(to, symmetric_address, bytes);
}

void store_long(long *symmetric_address, long value) { store(symmetric_address, &value, sizeof value); }

long load_long(const long *symmetric_address) {
    long value;
    __atomic_thread_fence(__ATOMIC_ACQUIRE); /* Callers poll. */
    load(&value, symmetric_address, sizeof value);
    return value;
}

void fail(const char *file, int line, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: PE %d of %d: %s\n", file, line, me, npes, message);
    _exit(1);
}

void check_equal(const char *file, int line, const char *text, long long got, long long want) {
    if (got != want) fail(file, line, "%s is %lld (%#llx), not %lld (%#llx)", text, got, got, want, want);
}

void check_bytes(const char *what, const void *got, const void *want, size_t bytes) {
    if (memcmp(got, want, bytes) == 0) return;
    const unsigned char *g = got, *w = want;
    size_t at = 0;
    while (at < bytes - 1 && g[at] == w[at]) at++;
    FAIL("%s: byte %zu of %zu is %#x, not %#x", what, at, bytes, g[at], w[at]);
}

uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = (a + 1) * 0x9e3779b97f4a7c15u + b;
    x = (x ^ x >> 31) * 0xd6e8feb86659fd93u;
    x = (x ^ x >> 29) * 0xd6e8feb86659fd93u;
    return x ^ x >> 32;
}

void fill(void *to, size_t bytes, uint64_t seed) {
    size_t whole = bytes / 8;
    for (size_t i = 0; i < whole; i++) {
        uint64_t word = mix(seed, i);
        memcpy((char *)to + 8 * i, &word, 8);
    }
    uint64_t last = mix(seed, whole);
    memcpy((char *)to + 8 * whole, &last, bytes % 8);
}

void sleep_microseconds(long microseconds) {
    struct timespec rest = {microseconds / 1000000, microseconds % 1000000 * 1000};
    while (nanosleep(&rest, &rest) != 0) {}
}

void lag(int pe) {
    if (pe == me) sleep_microseconds(2000);
}
