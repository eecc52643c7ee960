/* The teams with their contexts, modelled as lists of PEs. */
#include "model.h"

/* The first slots hold the world, with the default context and with another. They last. */
enum { FIXED_TEAMS = 2, TEAMS = 6 };

static struct team teams[TEAMS];
struct team *const world = &teams[0];

static const shmem_team_config_t one_context = {.num_contexts = 1};

void begin_teams(void) {
    *world = (struct team){.size = npes, .handle = SHMEM_TEAM_WORLD, .ctx = SHMEM_CTX_DEFAULT};
    for (int pe = 0; pe < npes; pe++) world->members[pe] = pe;
    teams[1] = *world;
    EXPECT(shmem_ctx_create(0, &teams[1].ctx), 0);
}

struct team *random_team(void) {
    for (;;) {
        struct team *team = &teams[random_below(TEAMS)];
        if (team->size) return team;
    }
}

int random_member(const struct team *team) { return team->members[random_below((size_t)team->size)]; }

int rank_in(const struct team *team, int pe) {
    for (int rank = 0; rank < team->size; rank++)
        if (team->members[rank] == pe) return rank;
    return -1;
}

pe_set members_of(const struct team *team) {
    pe_set members = 0;
    for (int rank = 0; rank < team->size; rank++) members |= PE_BIT(team->members[rank]);
    return members;
}

static struct team *random_slot(void) { return &teams[FIXED_TEAMS + random_below(TEAMS - FIXED_TEAMS)]; }

static struct team part_of(const struct team *parent, int start, int stride, int size) {
    struct team team = {.size = size, .handle = SHMEM_TEAM_INVALID};
    for (int rank = 0; rank < size; rank++) team.members[rank] = parent->members[start + rank * stride];
    return team;
}

static struct team split_strided(const struct team *parent) {
    int start = (int)random_below((size_t)parent->size);
    int stride = (int[]){1, 1, -1, -1, 2, -2, 3}[random_below(7)];
    int most = 1 + (stride > 0 ? parent->size - 1 - start : start) / abs(stride);
    int size = one_in(2) ? most : 1 + (int)random_below((size_t)most);
    struct team team = part_of(parent, start, stride, size);
    describe("split of %d PEs with start %d, stride %d and size %d", parent->size, start, stride, size);
    if (rank_in(parent, me) >= 0)
        EXPECT(shmem_team_split_strided(parent->handle, start, stride, size, &one_context, SHMEM_TEAM_NUM_CONTEXTS, &team.handle), 0);
    return team;
}

/* Keeps the first row or the first column, and destroys the other new teams. */
static struct team split_2d(const struct team *parent) {
    int width = 1 + (int)random_below((size_t)parent->size);
    bool keeps_row = one_in(2);
    struct team team = keeps_row ? part_of(parent, 0, 1, width) : part_of(parent, 0, width, (parent->size + width - 1) / width);
    describe("split of %d PEs into rows of %d", parent->size, width);
    if (rank_in(parent, me) < 0) return team;
    shmem_team_t row, column;
    const long mask = SHMEM_TEAM_NUM_CONTEXTS;
    EXPECT(shmem_team_split_2d(parent->handle, width, &one_context, mask, &row, &one_context, mask, &column), 0);
    shmem_team_destroy(keeps_row ? column : row);
    shmem_team_t kept = keeps_row ? row : column;
    if (rank_in(&team, me) >= 0) team.handle = kept;
    else shmem_team_destroy(kept);
    return team;
}

void step_split(void) {
    struct team *team = random_slot();
    if (team->size) return;
    const struct team *parent = random_team();
    *team = one_in(3) ? split_2d(parent) : split_strided(parent);
    long options = one_in(2) ? SHMEM_CTX_PRIVATE : 0;
    EXPECT(shmem_team_my_pe(team->handle), rank_in(team, me));
    if (rank_in(team, me) < 0) return;
    EXPECT(shmem_team_n_pes(team->handle), team->size);
    for (int pe = 0; pe < npes; pe++) EXPECT(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, team->handle), rank_in(team, pe));
    EXPECT(shmem_team_create_ctx(team->handle, options, &team->ctx), 0);
}

/* Destroying a context completes its operations. */
static void destroy(struct team *team) {
    if (rank_in(team, me) >= 0) shmem_ctx_destroy(team->ctx);
    for (int rank = 0; rank < team->size; rank++) note_quiet(team, team->members[rank]);
    if (rank_in(team, me) >= 0 && team->handle != SHMEM_TEAM_WORLD) shmem_team_destroy(team->handle);
    team->size = 0;
}

void step_destroy_team(void) {
    struct team *team = random_slot();
    describe("destruction of a team of %d PEs", team->size);
    destroy(team);
}

void end_teams(void) {
    for (struct team *team = world + 1; team < teams + TEAMS; team++) destroy(team);
}
