/* An extension module that asks of shmem.h what generated bindings such as shmem4py do. */
#include <shmem.h>
#include <stdio.h>
#include <string.h>

/* A binding that sees one of these works around another library's faults. */
#if defined(OSHMEM_MAJOR_VERSION) || defined(OSHMPI_NUMVERSION) || defined(CRAY_SHMEM_NUMVERSION) || defined(_SHMEM_API_H) || \
    defined(SHMEM_DEF_H)
#error shmem.h looks like the header of another library
#endif

/* Constants are read as integers, and a binding takes two equal ones for a missing feature. */
#define DIFFER(a, b) _Static_assert(((a) | 0) != ((b) | 0), #a " equals " #b)
DIFFER(SHMEM_SIGNAL_SET, SHMEM_SIGNAL_ADD);
DIFFER(SHMEM_MALLOC_ATOMICS_REMOTE, SHMEM_MALLOC_SIGNAL_REMOTE);
DIFFER(SHMEM_CTX_PRIVATE, SHMEM_CTX_SERIALIZED);
DIFFER(SHMEM_CTX_NOSTORE, 0);
DIFFER(SHMEM_TEAM_NUM_CONTEXTS, 0);
DIFFER(SHMEM_THREAD_SINGLE, SHMEM_THREAD_MULTIPLE);
DIFFER(SHMEM_CMP_EQ, SHMEM_CMP_NE);

/* Bindings declare the configuration anew, and the handles as pointers. */
_Static_assert(sizeof(shmem_team_config_t) == sizeof(int), "num_contexts is the only field");
static const void *const teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, SHMEM_TEAM_INVALID};
static const void *const contexts[] = {SHMEM_CTX_DEFAULT, SHMEM_CTX_INVALID};

/* Routines are called through their addresses, with the types that the standard gives them. */
static int (*const sum)(shmem_team_t, double _Complex *, const double _Complex *, size_t) = shmem_complexd_sum_reduce;
static int (*const team_sync)(shmem_team_t) = shmem_team_sync;
static void (*const control)(int, ...) = shmem_pcontrol;

static int matches_header(void) {
    char name[SHMEM_MAX_NAME_LEN];
    int major, minor;
    shmem_info_get_name(name);
    shmem_info_get_version(&major, &minor);
    return strcmp(name, SHMEM_VENDOR_STRING) == 0 && major == SHMEM_MAJOR_VERSION && minor == SHMEM_MINOR_VERSION;
}

void run(void) {
    shmem_init();
    control(0);
    shmem_team_t world;
    shmem_ctx_get_team((shmem_ctx_t)contexts[0], &world);
    double _Complex *value = shmem_malloc(sizeof *value);
    *value = 1;
    sum(world, value, value, 1);
    team_sync(world);
    printf("%d PEs, sum %g, world %d, header %d\n", shmem_n_pes(), (double)*value, world == teams[0], matches_header());
    shmem_finalize();
}
