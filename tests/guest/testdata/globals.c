/* The choices of SHMEM_GLOBALS. */
#include "guest.h"

#include <sys/stat.h>

static long word = 5, sum, lock;
static const long constant = 3;
static volatile char untouched[128 * MIB];

static void sparse_array_stays_sparse(void) {
    long before = status_field("VmRSS: %ld");
    for (size_t at = 0; at < sizeof untouched; at += 4 * KIB) CHECK(untouched[at] == 0);
    CHECK_AT_MOST(status_field("VmRSS: %ld") - before, 16 * KIB);
}

static int count_sockets(void) {
    int count = 0;
    struct stat file;
    for (int descriptor = 0; descriptor < 256; descriptor++) count += fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode);
    return count;
}

static void through_their_owner(void) {
    begin();
    sparse_array_stays_sparse();
    CHECK(shmem_addr_accessible(&word, right) && shmem_ptr(&word, right) == NULL && shmem_ptr(&word, me) == &word);
    CHECK(shmem_ptr(shmem_malloc(8), right) != NULL);
    shmem_set_lock(&lock);
    shmem_long_atomic_add(&word, me, right);
    shmem_clear_lock(&lock);
    shmem_barrier_all();
    CHECK(word == 5 + left && shmem_long_g(&word, right) == 5 + me && shmem_long_g(&constant, right) == 3);
    CHECK(shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &word, 1) == 0 && sum == 5 * npes + npes * (npes - 1) / 2);
}

static void not_symmetric(void) {
    int sockets = count_sockets();
    begin();
    CHECK(count_sockets() == sockets);
    sparse_array_stays_sparse();
    CHECK(shmem_pe_accessible(right) && !shmem_addr_accessible(&word, right) && !shmem_addr_accessible(&constant, right));
    CHECK(shmem_ptr(&word, right) == NULL);
    exercise();
    long *cell = shmem_malloc(sizeof *cell);
    shmem_long_put(cell, &word, 1, right); /* a local buffer may be anything */
    shmem_barrier_all();
    CHECK(*cell == 5);
}

/* The variant says how the address space lets the neighbours' large globals be reached. */
static void scarce_addresses(void) {
    begin();
    CHECK((shmem_ptr(&word, right) != NULL) == is("mapped"));
    CHECK(shmem_long_g(&word, right) == 5);
    CHECK(shmem_malloc(10 * MIB) && malloc(50 * MIB));
}

static void get(void) {
    begin();
    if (me == 1) shmem_long_g(&word, 0);
    shmem_barrier_all();
}

static void set_too_late(void) {
    setenv("SHMEM_GLOBALS", "none", 1);
    begin();
    CHECK(!shmem_addr_accessible(&word, right));
}

MAIN(CASE(through_their_owner), CASE(not_symmetric), CASE(scarce_addresses), CASE(get), CASE(set_too_late))
