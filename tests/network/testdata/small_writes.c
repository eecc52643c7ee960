/* Long runs of small puts and atomics, which the direct path batches. An argument names a mistake to end such a run with. */
#include "common.h"

#include <pthread.h>

enum { PES = 3, ROUNDS = 3000, THREADS = 3, ALLOWED_KIB = 16 << 10 };

struct cell {
    char byte, bytes[7];
    short half;
    unsigned bits;
    long sum, last;
    long double wide;
};

static struct cell globals[PES];
static long count, flag;
static int me;

/* Every PE writes its own cell on the others, in turn. */
static void fill(struct cell *cells) {
    struct cell *own = &cells[me];
    for (long i = 1; i <= ROUNDS; i++) {
        for (int step = 1; step < PES; step++) {
            int pe = (me + step) % PES;
            shmem_long_p(&own->last, i, pe);
            shmem_long_atomic_add(&own->sum, i, pe);
            shmem_uint_atomic_xor(&own->bits, (unsigned)(i * i), pe);
            shmem_short_p(&own->half, (short)-i, pe);
            shmem_char_p(&own->byte, (char)(i % 100), pe);
            shmem_putmem(own->bytes, &i, 5, pe);
            if (i % 1000 == 0) shmem_longdouble_p(&own->wide, 1.0L / i, pe);
        }
    }
    shmem_barrier_all();
    unsigned bits = 0;
    for (long i = 1; i <= ROUNDS; i++) bits ^= (unsigned)(i * i);
    for (int step = 1; step < PES; step++) {
        struct cell *got = &cells[(me + step) % PES];
        CHECK(got->last == ROUNDS && got->sum == ROUNDS * (ROUNDS + 1) / 2 && got->bits == bits);
        CHECK(got->half == -ROUNDS && got->byte == ROUNDS % 100 && got->wide == 1.0L / ROUNDS);
        CHECK(memcmp(got->bytes, &(long){ROUNDS}, sizeof got->bytes) == 0);
    }
    CHECK(own->last == 0 && own->sum == 0);
}

static void add_many(long *word, long times, int pe) {
    for (long i = 0; i < times; i++) shmem_long_atomic_inc(word, pe);
}

/* Another context shows what a quiet has completed. */
static void *add_and_quiet(void *word) {
    shmem_ctx_t other;
    int pe = (me + 1) % PES;
    CHECK(shmem_ctx_create(0, &other) == 0);
    for (long round = 1; round <= 30; round++) {
        add_many(word, 300, pe);
        shmem_quiet();
        CHECK(shmem_ctx_long_atomic_fetch(other, word, pe) == 300 * round);
    }
    shmem_ctx_destroy(other);
    return NULL;
}

static void add_from_threads(void) {
    static long words[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, add_and_quiet, &words[i]) == 0);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    shmem_barrier_all();
}

/* The last writes of a run leave although their sender makes no further call. */
static void add_and_spin(void) {
    add_many(&count, 100, (me + 1) % PES);
    while (__atomic_load_n(&count, __ATOMIC_ACQUIRE) < 100) usleep(100);
    shmem_barrier_all();
}

static void add_to_stopped_pe(void) {
    enum { ADDS = 1500000 };
    long before = own_status("VmHWM:");
    if (me == 1) freeze(300);
    if (me == 0) add_many(&flag, ADDS, 1);
    shmem_barrier_all();
    CHECK(flag == (me == 1 ? ADDS : 0));
    CHECK(own_status("VmHWM:") - before < ALLOWED_KIB);
}

static void make_mistake(const char *name) {
    long on_stack;
    add_many(&count, 100, 1);
    if (!strcmp(name, "pe")) shmem_long_p(&count, 1, PES);
    if (!strcmp(name, "address")) shmem_long_p(&on_stack, 1, 1);
    if (!strcmp(name, "alignment")) shmem_long_atomic_add((long *)((char *)&globals + 4), 1, 1);
    if (!strcmp(name, "source")) shmem_putmem(&count, NULL, 8, 1);
}

int main(int argc, char **argv) {
    int provided;
    CHECK(shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided) == 0 && shmem_n_pes() == PES);
    me = shmem_my_pe();
    if (argc > 1 && me == 0) make_mistake(argv[1]);
    fill(shmem_calloc(PES, sizeof(struct cell)));
    fill(globals);
    add_from_threads();
    add_and_spin();
    add_to_stopped_pe();
    shmem_finalize();
    return 0;
}
