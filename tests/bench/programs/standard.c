/* The standard operations, in OpenSHMEM 1.4 calls so that one source serves every library. SIZE is in bytes. The figure
 * is the nanoseconds per call in the median of five batches, each of which lasts at least BATCH_MS.
 * Without arguments it only starts and ends, for the driver to time. */
#include "bench.h"

enum { TABLE = 1 << 20 };

static int peer;
static size_t size;                /* of the running operation */
static size_t capacity = 16 << 20; /* of src, of private_buf and of each half of dst */
static char *src, *dst, *private_buf;
static long *cell, *flag, *table, *lock;
static long global_cell, agreed, batch_no;
static long psync[2][SHMEM_SYNC_SIZE];
static float *pwrk[2];

/* Point to point: PE 0 works on the last PE, which waits in a barrier. */

static void put_word(long *word, long k) {
    if (me) return;
    for (long i = 0; i < k; i++) shmem_long_p(word, batch_no, peer);
    shmem_quiet();
    expect(shmem_long_g(word, peer) == batch_no, "p");
}
static void p_heap(long k) { put_word(cell, k); }
static void p_global(long k) { put_word(&global_cell, k); }

static void get_word(long *word, long k) {
    if (me) return;
    long sum = 0;
    shmem_long_p(word, 3, peer);
    shmem_quiet();
    for (long i = 0; i < k; i++) sum += shmem_long_g(word, peer);
    expect(sum == 3 * k, "g");
}
static void g_heap(long k) { get_word(cell, k); }
static void g_global(long k) { get_word(&global_cell, k); }

static void fetch_add_word(long *word, long k) {
    if (me) return;
    long first = shmem_long_atomic_fetch(word, peer), last = 0;
    for (long i = 0; i < k; i++) last = shmem_long_atomic_fetch_add(word, 1, peer);
    expect(last == first + k - 1, "fetch_add");
}
static void fetch_add_heap(long k) { fetch_add_word(cell, k); }
static void fetch_add_global(long k) { fetch_add_word(&global_cell, k); }

static void put_quiet(long k) {
    if (me) return;
    char back = 0, mark = private_buf[size - 1] = (char)batch_no;
    for (long i = 0; i < k; i++) {
        shmem_putmem(dst, private_buf, size, peer);
        shmem_quiet();
    }
    shmem_getmem(&back, dst + size - 1, 1, peer);
    expect(back == mark, "put");
}

static void get(long k) {
    if (me) return;
    char mark = (char)batch_no;
    shmem_putmem(dst + size - 1, &mark, 1, peer);
    shmem_quiet();
    for (long i = 0; i < k; i++) shmem_getmem(private_buf, dst, size, peer);
    expect(private_buf[size - 1] == mark, "get");
}

static void iput(long k) {
    if (me) return;
    long count = size / sizeof(long), *from = (long *)private_buf;
    from[count - 1] = batch_no;
    for (long i = 0; i < k; i++) shmem_long_iput((long *)dst, from, 2, 1, count, peer);
    shmem_quiet();
    expect(shmem_long_g((long *)dst + 2 * (count - 1), peer) == from[count - 1], "iput");
}

/* The physical limit for a bulk put on one host: one core copying. */
static void copy(long k) {
    if (me) return;
    for (long i = 0; i < k; i++) {
        memcpy(dst, private_buf, size);
        __asm__ volatile("" ::: "memory");
    }
}

static void ping_pong(long k) {
    static long turn;
    for (long i = 0; i < k && (me == 0 || me == peer); i++) {
        turn++;
        if (me == 0) shmem_long_atomic_set(flag, turn, peer);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, turn);
        if (me != 0) shmem_long_atomic_set(flag, turn, 0);
    }
}

/* Operations in which every PE works. */

static void random_add(long k) {
    unsigned long x = 88172645463325252ul + me;
    for (long i = 0; i < k; i++) {
        x ^= x << 13, x ^= x >> 7, x ^= x << 17;
        shmem_long_atomic_add(table + x % TABLE, 1, (int)((x >> 40) % n));
    }
    shmem_long_atomic_add(cell + 8, k, 0);
}

static void check_random_add(void) {
    long sum = 0;
    for (long i = 0; i < TABLE; i++) sum += table[i], table[i] = 0;
    shmem_long_atomic_add(cell + 8, -sum, 0);
    shmem_barrier_all();
    expect(me || cell[8] == 0, "random_add");
}

static void lock_unlock(long k) {
    for (long i = 0; i < k; i++) {
        shmem_set_lock(lock);
        shmem_long_p(cell + 16, shmem_long_g(cell + 16, 0) + 1, 0);
        shmem_clear_lock(lock);
    }
    shmem_long_atomic_add(cell + 24, k, 0);
}

static void check_lock(void) { expect(me || cell[16] == cell[24], "lock"); }

static void barrier(long k) {
    shmem_long_p(cell + 40, batch_no, (me + 1) % n);
    for (long i = 0; i < k; i++) shmem_barrier_all();
}

static void check_barrier(void) { expect(cell[40] == batch_no, "barrier"); }

/* Collectives alternate between two destinations, since a peer may still be in the previous call.
 * Sources change with every batch, and whole results are checked outside the timed part. */

static float *out(long i) { return (float *)(dst + (i & 1) * capacity); }

static void sum_float(long k) {
    for (long i = 0; i < k; i++)
        shmem_float_sum_to_all(out(i), (float *)src, size / 4, 0, 0, n, pwrk[i & 1], psync[i & 1]);
}

static void check_sum(void) {
    for (size_t i = 0; i < size / 4; i++) {
        float sum = 0;
        for (int p = 0; p < n; p++) sum += value(batch_no, p, i);
        expect(out(0)[i] == sum && out(1)[i] == sum, "sum");
    }
}

/* A broadcast's root may run ahead of the others, so each one is followed by a sync. */
static void broadcast_sync(long k) {
    for (long i = 0; i < k; i++) {
        shmem_broadcast64(out(0), src, size / 8, 0, 0, 0, n, psync[i & 1]);
        shmem_sync_all();
    }
}

static void check_broadcast(void) {
    for (size_t i = 0; me && i < size / 4; i++) expect(out(0)[i] == value(batch_no, 0, i), "broadcast");
}

static void fcollect(long k) {
    for (long i = 0; i < k; i++) shmem_fcollect64(out(i), src, size / 8, 0, 0, n, psync[i & 1]);
}

static void alltoall(long k) {
    for (long i = 0; i < k; i++) shmem_alltoall64(out(i), src, size / 8, 0, 0, n, psync[i & 1]);
}

static void check_blocks(size_t first, const char *what) {
    for (size_t count = size / 4, i = 0; i < n * count; i++) {
        float wanted = value(batch_no, i / count, first + i % count);
        expect(out(0)[i] == wanted && out(1)[i] == wanted, what);
    }
}
static void check_fcollect(void) { check_blocks(0, "fcollect"); }
static void check_alltoall(void) { check_blocks(me * size / 4, "alltoall"); }

static void malloc_free(long k) {
    for (long i = 0; i < k; i++) {
        void *p = shmem_malloc(size);
        expect(p != NULL, "malloc");
        shmem_free(p);
    }
}

static const struct operation {
    const char *name;
    void (*run)(long);
    void (*check)(void); /* NULL if run checks for itself */
    int block_per_pe;    /* a buffer holds SIZE bytes for each PE */
} operations[] = {
    {"p_heap", p_heap, NULL, 0},
    {"p_global", p_global, NULL, 0},
    {"g_heap", g_heap, NULL, 0},
    {"g_global", g_global, NULL, 0},
    {"fetch_add_heap", fetch_add_heap, NULL, 0},
    {"fetch_add_global", fetch_add_global, NULL, 0},
    {"put_quiet", put_quiet, NULL, 0},
    {"get", get, NULL, 0},
    {"memcpy", copy, NULL, 0},
    {"iput", iput, NULL, 0},
    {"ping_pong", ping_pong, NULL, 0},
    {"random_add", random_add, check_random_add, 0},
    {"lock_unlock", lock_unlock, check_lock, 0},
    {"barrier", barrier, check_barrier, 0},
    {"sum_float", sum_float, check_sum, 0},
    {"broadcast_sync", broadcast_sync, check_broadcast, 0},
    {"fcollect", fcollect, check_fcollect, 1},
    {"alltoall", alltoall, check_alltoall, 1},
    {"malloc_free", malloc_free, NULL, 0},
};

static const struct operation *find(const char *name) {
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
        if (!strcmp(operations[i].name, name)) return &operations[i];
    expect(0, "the operation's name");
    return NULL;
}

static size_t extent(const struct operation *op, size_t bytes) { return op->block_per_pe ? n * bytes : bytes; }

static double batch(const struct operation *op, long k) {
    batch_no++;
    for (size_t i = 0; op->check && i < extent(op, size) / 4; i++) ((float *)src)[i] = value(batch_no, me, i);
    shmem_barrier_all();
    double start = now();
    op->run(k);
    shmem_barrier_all();
    double elapsed = now() - start;
    if (op->check) op->check();
    return elapsed;
}

/* PE 0's clock decides for all. */
static long agree(long opinion) {
    agreed = opinion;
    shmem_barrier_all();
    opinion = shmem_long_g(&agreed, 0);
    shmem_barrier_all();
    return opinion;
}

static double measure(const struct operation *op, double batch_ns) {
    double ns[BATCHES];
    long k = 2;
    batch(op, k);
    while (agree(batch(op, k) < batch_ns)) k *= 2;
    for (int b = 0; b < BATCHES; b++) ns[b] = batch(op, k) / k;
    return median(ns, BATCHES);
}

static void allocate(void) {
    src = shmem_calloc(capacity, 1), dst = shmem_calloc(capacity, 2), private_buf = malloc(capacity);
    table = shmem_calloc(TABLE, sizeof(long));
    cell = shmem_calloc(64, sizeof(long)), flag = cell + 32, lock = cell + 48;
    for (int i = 0; i < 2; i++) {
        pwrk[i] = shmem_malloc(capacity / 2 + sizeof(float));
        for (int j = 0; j < SHMEM_SYNC_SIZE; j++) psync[i][j] = SHMEM_SYNC_VALUE;
    }
    expect(src && dst && private_buf && table && cell && pwrk[1], "set-up");
    memset(private_buf, 1, capacity);
    memset(src, 0, capacity);
}

int main(int argc, char **argv) {
    shmem_init();
    if (argc == 1) return shmem_finalize(), 0;
    me = shmem_my_pe(), n = shmem_n_pes(), peer = n - 1;
    expect(n >= 2, "the PE count");
    for (char **pair = argv + 2; *pair; pair += 2) {
        size_t needed = extent(find(pair[0]), atol(pair[1]));
        if (needed > capacity) capacity = needed;
    }
    allocate();
    expect(!getenv("SHMEM_TRANSPORT") || !shmem_ptr(cell, (me + 1) % n), "SHMEM_TRANSPORT: a peer is still mapped");
    for (char **pair = argv + 2; *pair; pair += 2) {
        size = atol(pair[1]);
        double ns = measure(find(pair[0]), atof(argv[1]) * 1e6);
        if (me == 0) report(pair, ns);
    }
    shmem_finalize();
    return 0;
}
