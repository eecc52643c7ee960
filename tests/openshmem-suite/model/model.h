/* A random program, checked against a sequential model.
 *
 * Every PE generates all steps from the same seed, applies each to its model of all PEs' memory, and makes the calls
 * that fall to it. So no draw of a random number may depend on which PE draws it. A step first has ordering.c insert the
 * synchronisation that keeps it from racing with earlier ones. That makes the order of the steps the one valid outcome,
 * and since a step waits only for earlier ones, the program cannot deadlock. */
#ifndef SUITE_MODEL_H
#define SUITE_MODEL_H

#include "suite.h"

enum { MODEL_PES = 16, WORD = sizeof(uint64_t), INLINE_LIMIT = 4080, LARGEST_RANGE = 80 * KIB };

/* main.c */
struct step {
    long number;
    char text[160];
};
extern struct step step;
__attribute__((format(printf, 1, 2))) void describe(const char *format, ...);
void expect_bytes(const struct step *origin, const char *what, const void *got, const void *want, size_t bytes);
void expect_equal(const char *what, uint64_t got, uint64_t want);
#define EXPECT(got, want) expect_equal(#got, (uint64_t)(got), (uint64_t)(want))

uint64_t random_word(void);
size_t random_below(size_t limit);
bool one_in(size_t count);
size_t random_size(size_t unit, size_t most); /* a multiple of unit, at least one */
void *random_bytes(size_t bytes);             /* from malloc */
void *duplicate(const void *data, size_t bytes);

/* teams.c. Each team has one context, and the first is the world with the default context. */
typedef uint32_t pe_set;
#define PE_BIT(pe) ((pe_set)1 << (pe))
struct team {
    int size;               /* 0 in a free slot */
    int members[MODEL_PES]; /* world numbers, by rank */
    shmem_team_t handle;    /* valid on members only, as is ctx */
    shmem_ctx_t ctx;
};
extern struct team *const world;
void begin_teams(void);
void end_teams(void);
struct team *random_team(void);
int random_member(const struct team *team);
int rank_in(const struct team *team, int pe); /* -1 if it is no member */
pe_set members_of(const struct team *team);
void step_split(void);
void step_destroy_team(void);

/* Calls shmem_NAME or shmem_ctx_NAME, as the team's context demands. */
#define ON_CONTEXT(team, name, ...) ((team) == world ? shmem_##name(__VA_ARGS__) : shmem_ctx_##name((team)->ctx, __VA_ARGS__))

/* memory.c */
struct block {
    size_t size; /* 0 in a free slot */
    char *address;
    char *model[MODEL_PES];
};
struct range {
    struct block *block;
    size_t offset, size;
};
static inline void *address_of(struct range range) { return range.block->address + range.offset; }
static inline void *model_of(struct range range, int pe) { return range.block->model[pe] + range.offset; }
void begin_memory(void);
void check_all_memory(void);
bool overlap(struct range a, struct range b);
struct range random_range(size_t size, size_t alignment);
const char *name_of(struct range range); /* valid until the second call after */
void check_range(const char *what, struct range range, int pe);
void store_random(struct range range, int pe);
void step_store(void);
void step_load(void);
void step_allocate(void);
void step_reallocate(void);
void step_free(void);

/* ordering.c */
enum access_kind {
    READS,
    UPDATES, /* a put or an atomic with no result, which a fence orders */
    WRITES,
};
struct access {
    enum access_kind kind;
    int origin, target; /* world numbers */
    struct team *team;  /* whose context carries it; NULL if it is complete when its call returns */
    struct range range;
    void *buffer;       /* from malloc, in use until completion; only on the origin */
    void *expected;     /* from malloc, what buffer must hold then; NULL if it is a source */
};
void begin_ordering(void);
void order_before(struct access access);
void record(struct access access);
void record_delivery(void);   /* the target has seen the signal that follows the last recorded access */
uint64_t *new_signal(int pe); /* a word that is zero on that PE */
void await_signal(uint64_t *word, uint64_t value);
void quiet(struct team *team, int pe);
void note_quiet(struct team *team, int pe);
void note_barrier(void);
void complete_accesses_to(const struct block *block); /* all but those that a barrier completes */
bool needs_checkpoint(void);
void checkpoint(void);
void step_quiet(void);
void step_sync(void);

/* transfers.c */
void step_put(void);
void step_get(void);
void step_strided_put(void);
void step_strided_get(void);
void step_put_with_signal(void);

/* atomics.c */
void begin_locks(void);
void step_atomic(void);
void step_tickets(void);
void step_lock(void);

/* collectives.c */
void step_broadcast(void);
void step_collect(void);
void step_alltoall(void);
void step_reduce(void);
void step_scan(void);

#endif
