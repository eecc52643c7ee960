/* What every program of the suite shares. A program is run as `PROGRAM PES [MEMORY]`. */
#ifndef SUITE_H
#define SUITE_H

#include <shmem.h>
#include <shmemx.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { MAX_PES = 64, KIB = 1024, MIB = 1024 * KIB };

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* This PE, the job's size, and this PE's neighbours in a ring. */
extern int me, npes, left, right;

/* A context on a team that numbers the PEs backwards, so that a routine which ignores the team reaches the wrong PE. */
extern shmem_team_t reversed_team;
extern shmem_ctx_t reversed_ctx;
static inline int reversed(int pe) { return npes - 1 - pe; }

/* suite_begin is shmem_init and suite_join; suite_end is shmem_finalize and suite_passed. */
void suite_begin(int argc, char **argv);
void suite_join(int argc, char **argv);
int suite_end(void);
int suite_passed(void);

/* Programs that run on every kind of memory get and touch symmetric memory through these alone. MEMORY is a list such
 * as "heap,globals" or "device", which successive allocations cycle through. An allocation is collective and zeroed. */
void *symmetric(size_t bytes);
void store(void *symmetric_address, const void *from, size_t bytes);
void load(void *to, const void *symmetric_address, size_t bytes);
void store_long(long *symmetric_address, long value);
long load_long(const long *symmetric_address);

__attribute__((noreturn, format(printf, 3, 4))) void fail(const char *file, int line, const char *format, ...);
void check_equal(const char *file, int line, const char *text, long long got, long long want);
void check_bytes(const char *what, const void *got, const void *want, size_t bytes);

#define FAIL(...) fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQUAL(got, want) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))

/* Pseudo-random data that any PE can recompute. */
uint64_t mix(uint64_t a, uint64_t b);
void fill(void *to, size_t bytes, uint64_t seed);

void sleep_microseconds(long microseconds);

/* Holds one PE back, so that a peer which should wait for it and does not is caught. */
void lag(int pe);

#ifdef __cplusplus
}
#endif

#endif
