/* Random transfers and reductions at any address, compared with plain copies. The arguments are the seed, the number of
 * PEs, and "device" or "host" for the heap. */
#include "support.h"

enum { AREA = 24 << 10, CHUNK = 4 << 10, ROUNDS = 160, LINE = 64 };
enum operation { PUT, GET, PUT_NBI, GET_NBI, PUT_ON_STREAM, GET_ON_STREAM, PUT_ROWS, GET_ROWS, PUT_SIGNAL, OPERATIONS };

struct transfer {
    enum operation operation;
    int pe;
    size_t here, there, rows, width, local_pitch, remote_pitch;
};

static aclrtStream stream;
static uint64_t *signal_word;

static size_t below(size_t limit) { return (size_t)random() % limit; }

/* Half of all numbers are aligned, so that every mix of aligned and other ends occurs. */
static size_t sometimes_aligned(size_t number) { return below(2) ? number / LINE * LINE : number; }

static size_t random_pitch(size_t width) {
    size_t pitch = sometimes_aligned(width + below((size_t)1 << below(12)));
    return pitch < width ? pitch + LINE : pitch;
}

static struct transfer random_transfer(void) {
    struct transfer t = {.operation = below(OPERATIONS), .pe = below(pes), .rows = 1};
    t.width = 1 + below((size_t)2 << below(14));
    t.local_pitch = t.remote_pitch = t.width;
    if (t.operation == PUT_ROWS || t.operation == GET_ROWS) {
        t.local_pitch = random_pitch(t.width);
        t.remote_pitch = random_pitch(t.width);
        t.rows = 1 + below(AREA / (t.local_pitch > t.remote_pitch ? t.local_pitch : t.remote_pitch));
    }
    t.here = sometimes_aligned(below(AREA - t.rows * t.local_pitch + 1));
    t.there = sometimes_aligned(below(AREA - t.rows * t.remote_pitch + 1));
    return t;
}

static void perform(struct transfer t, unsigned char *local, unsigned char *remote) {
    switch (t.operation) {
    case PUT: aclshmem_putmem(remote, local, t.width, t.pe); break;
    case GET: aclshmem_getmem(local, remote, t.width, t.pe); break;
    case PUT_NBI: shmem_putmem_nbi(remote, local, t.width, t.pe); break;
    case GET_NBI: shmem_getmem_nbi(local, remote, t.width, t.pe); break;
    case PUT_ON_STREAM: aclshmemx_putmem_on_stream(remote, local, t.width, t.pe, stream); break;
    case GET_ON_STREAM: aclshmemx_getmem_on_stream(local, remote, t.width, t.pe, stream); break;
    case PUT_ROWS: shmem_ibput8(remote, local, t.remote_pitch, t.local_pitch, t.width, t.rows, t.pe); break;
    case GET_ROWS: shmem_ibget8(local, remote, t.local_pitch, t.remote_pitch, t.width, t.rows, t.pe); break;
    default: shmem_putmem_signal(remote, local, t.width, signal_word, 1, SHMEM_SIGNAL_ADD, t.pe);
    }
    CHECK(aclrtSynchronizeStream(stream) == 0);
    shmem_quiet();
}

static void fill(unsigned char *model, void *memory) {
    for (int i = 0; i < AREA; i++) model[i] = random();
    if (memory) copy(memory, model, AREA);
}

/* Each PE has an area on every PE. All of both areas is compared, so a write beside the target shows. */
static void check_transfer(struct transfer t, unsigned char *local, unsigned char *remote) {
    static unsigned char local_model[AREA], remote_model[AREA], found[AREA];
    fill(local_model, local);
    fill(remote_model, NULL);
    aclshmem_putmem(remote, remote_model, AREA, t.pe);
    perform(t, local + t.here, remote + t.there);
    int is_get = t.operation == GET || t.operation == GET_NBI || t.operation == GET_ON_STREAM || t.operation == GET_ROWS;
    for (size_t row = 0; row < t.rows; row++) {
        unsigned char *here = local_model + t.here + row * t.local_pitch, *there = remote_model + t.there + row * t.remote_pitch;
        memcpy(is_get ? here : there, is_get ? there : here, t.width);
    }
    char what[200];
    snprintf(what, sizeof what, "operation %d with PE %d, %zu rows of %zu at %p+%zu (pitch %zu) and %zu (pitch %zu),", t.operation, t.pe,
             t.rows, t.width, (void *)local, t.here, t.local_pitch, t.there, t.remote_pitch);
    copy(found, local, AREA);
    check(!memcmp(found, local_model, AREA), what, __FILE__, __LINE__);
    aclshmem_getmem(found, remote, AREA, t.pe);
    check(!memcmp(found, remote_model, AREA), what, __FILE__, __LINE__);
}

/* All PEs put the bytes of the same lines at once. One that rewrote the bytes around its own would lose another's. */
static void check_neighbours(unsigned char *lines) {
    unsigned char found[4 * LINE];
    shmem_barrier_all();
    for (size_t i = me; i < sizeof found; i += pes) shmem_uchar_p(lines + i, i, 0);
    shmem_barrier_all();
    aclshmem_getmem(found, lines, sizeof found, 0);
    for (size_t i = 0; i < sizeof found; i++) CHECK(found[i] == i);
}

static uint64_t count_copies(void) { return aclemuCount("copies.d2d") + aclemuCount("copies.d2h") + aclemuCount("copies.h2d"); }

/* A long transfer takes two copies for each chunk, and only the bytes before the first aligned address go through the host. */
static void check_cost(unsigned char *remote, unsigned char *device) {
    for (int skews = 0; skews < 4; skews++) {
        shmem_barrier_all();
        if (me != 0) continue;
        uint64_t copies = count_copies(), through_host = aclemuCount("bytes.d2h");
        shmem_putmem(remote + skews % 2, device + skews / 2 * 3, AREA - LINE, 1);
        shmem_getmem(device + skews / 2 * 3, remote + skews % 2, AREA - LINE, 1);
        CHECK(count_copies() - copies <= 4 * (AREA / CHUNK + 1));
        CHECK(aclemuCount("bytes.d2h") - through_host < LINE);
    }
    shmem_barrier_all();
}

/* The PEs draw the same numbers here. */
static void check_reduction(int32_t *source, int32_t *dest) {
    enum { WORDS = AREA / sizeof(int32_t) };
    static int32_t words[WORDS];
    size_t n = 1 + below(WORDS), from = sometimes_aligned(below(WORDS - n + 1)), to = sometimes_aligned(below(WORDS - n + 1));
    for (int i = 0; i < WORDS; i++) words[i] = i + me;
    copy(source, words, AREA);
    copy(dest, words, AREA);
    shmem_barrier_all();
    CHECK(shmem_int32_sum_reduce(SHMEM_TEAM_WORLD, dest + to, source + from, n) == 0);
    copy(words, dest, AREA);
    for (size_t i = 0; i < WORDS; i++) CHECK((size_t)words[i] == (i - to < n ? (i - to + from) * pes + pes * (pes - 1) / 2 : i + me));
    shmem_barrier_all();
}

int main(int argc, char **argv) {
    begin();
    CHECK(argc == 4 && pes == atoi(argv[2]) && aclrtCreateStream(&stream) == 0);
    int on_device = !strcmp(argv[3], "device");
    unsigned char *areas = aclshmemx_align(LINE, (pes + 1) * AREA, on_device ? DEVICE_SIDE : HOST_SIDE);
    unsigned char *locals[] = {malloc(AREA), NULL, device_memory(AREA), areas + pes * AREA};
    CHECK(aclrtMallocHost((void **)&locals[1], AREA) == 0);
    signal_word = aclshmem_calloc(1, sizeof *signal_word);
    uint64_t refused = aclemuCount("refused");

    srandom(strtoull(argv[1], NULL, 10));
    for (int round = 0; round < 8; round++) check_reduction((int32_t *)areas, (int32_t *)(areas + AREA));
    srandom(random() + me);
    for (int round = 0; round < ROUNDS; round++) check_transfer(random_transfer(), locals[round % 4], areas + me * AREA);
    check_neighbours(areas);
    if (on_device) check_cost(areas, locals[2]);

    CHECK(aclemuCount("refused") == refused && aclemuCount("stalls") == 0);
    CHECK(aclrtDestroyStream(stream) == 0 && aclrtFreeHost(locals[1]) == 0 && aclrtFree(locals[2]) == 0);
    free(locals[0]);
    end();
}
