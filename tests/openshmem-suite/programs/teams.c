/* Splits, held against lists of members. */
#include "suite.h"

/* The world numbers of a team's members, in order. */
struct members {
    int size, pe[MAX_PES];
};

static int number, *numbers;

static int rank_in(const struct members *members, int pe) {
    for (int i = 0; i < members->size; i++)
        if (members->pe[i] == pe) return i;
    return -1;
}

static struct members pick(const struct members *parent, int start, int stride, int size) {
    struct members child = {.size = size};
    for (int i = 0; i < size; i++) child.pe[i] = parent->pe[start + i * stride];
    return child;
}

/* Uses the team at once, with no barrier after its creation. */
static void check_team(shmem_team_t team, const struct members *members) {
    int rank = rank_in(members, me);
    CHECK_EQUAL(team == SHMEM_TEAM_INVALID, rank < 0);
    CHECK_EQUAL(shmem_team_my_pe(team), rank);
    CHECK_EQUAL(shmem_team_n_pes(team), rank < 0 ? -1 : members->size);
    if (rank < 0) return;
    for (int i = 0; i < members->size; i++) CHECK_EQUAL(shmem_team_translate_pe(team, i, reversed_team), reversed(members->pe[i]));
    for (int pe = 0; pe < npes; pe++) CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, team), rank_in(members, pe));
    CHECK_EQUAL(shmem_team_sync(team), 0);
    CHECK_EQUAL(shmem_int_fcollect(team, numbers, &number, 1), 0);
    check_bytes("the members", numbers, members->pe, (size_t)members->size * sizeof(int));
    memset(numbers, 0xff, MAX_PES * sizeof(int));
}

static void try_grid(shmem_team_t parent, const struct members *members, int xrange) {
    shmem_team_t row, column;
    int size = members->size, width = xrange < size ? xrange : size, rank = rank_in(members, me), x = rank % width, first = rank - x;
    CHECK_EQUAL(shmem_team_split_2d(parent, xrange, NULL, 0, &row, NULL, 0, &column), 0);
    struct members in_row = pick(members, first, 1, size - first < width ? size - first : width);
    struct members in_column = pick(members, x, width, (size - x + width - 1) / width);
    check_team(row, &in_row);
    check_team(column, &in_column);
    shmem_team_destroy(row);
    shmem_team_destroy(column);
}

/* Splits at random, with strides of either sign, and then splits the result. */
static void try_nested(shmem_team_t parent, const struct members *members, uint64_t random, int depth) {
    int start = (int)(mix(random, 0) % (uint64_t)members->size), stride = (int[]){1, 1, -1, -1, 2, -2, 3, -3}[mix(random, 1) % 8];
    int room = 1 + (stride > 0 ? members->size - 1 - start : start) / abs(stride), size = room > 1 && mix(random, 2) % 3 == 0 ? room - 1 : room;
    if (size == 1 && random % 2) stride = 0;
    shmem_team_t child;
    CHECK_EQUAL(shmem_team_split_strided(parent, start, stride, size, NULL, 0, &child), 0);
    struct members chosen = pick(members, start, stride, size);
    check_team(child, &chosen);
    check_team(parent, members);
    if (child != SHMEM_TEAM_INVALID) {
        try_grid(child, &chosen, 1 + (int)(mix(random, 3) % 4));
        if (depth > 0) try_nested(child, &chosen, mix(random, 4), depth - 1);
    }
    shmem_team_destroy(child);
}

static void try_bad_triplets(void) {
    const int triplets[][3] = {{0, 1, 0}, {0, 1, -1}, {-1, 1, 1}, {npes, 1, 1}, {0, 1, npes + 1}, {0, 0, 2}, {0, -1, 2}, {0, npes, 2}, {0, 1 << 30, 5}};
    for (size_t i = 0; i < LENGTH(triplets); i++) {
        shmem_team_t team = SHMEM_TEAM_WORLD;
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, triplets[i][0], triplets[i][1], triplets[i][2], NULL, 0, &team) != 0);
        CHECK(team == SHMEM_TEAM_INVALID);
    }
}

static void try_invalid_team(void) {
    shmem_team_t team = SHMEM_TEAM_WORLD, row = team, column = team;
    shmem_team_config_t config;
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_INVALID, 0, SHMEM_TEAM_WORLD), -1);
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 0, SHMEM_TEAM_INVALID), -1);
    CHECK(shmem_team_get_config(SHMEM_TEAM_INVALID, SHMEM_TEAM_NUM_CONTEXTS, &config) != 0);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &team) != 0);
    CHECK(shmem_team_split_2d(SHMEM_TEAM_INVALID, 1, NULL, 0, &row, NULL, 0, &column) != 0);
    CHECK(team == SHMEM_TEAM_INVALID && row == SHMEM_TEAM_INVALID && column == SHMEM_TEAM_INVALID);
    shmem_team_destroy(SHMEM_TEAM_INVALID);
}

static int contexts_of(shmem_team_t team) {
    shmem_team_config_t config = {.num_contexts = -1};
    CHECK_EQUAL(shmem_team_get_config(team, 0, NULL), 0);
    CHECK_EQUAL(shmem_team_get_config(team, 0, &config), 0);
    CHECK_EQUAL(config.num_contexts, -1);
    CHECK_EQUAL(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config), 0);
    shmem_team_destroy(team);
    return config.num_contexts;
}

static void try_configuration(void) {
    shmem_team_t first, second;
    shmem_team_config_t three = {.num_contexts = 3}, five = {.num_contexts = 5};
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, &three, SHMEM_TEAM_NUM_CONTEXTS, &first), 0);
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, npes, &three, 0, &second), 0);
    CHECK_EQUAL(contexts_of(first), 3);
    CHECK_EQUAL(contexts_of(second), 0);
    CHECK_EQUAL(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, &three, SHMEM_TEAM_NUM_CONTEXTS, &first, &five, SHMEM_TEAM_NUM_CONTEXTS, &second), 0);
    CHECK_EQUAL(contexts_of(first), 3);
    CHECK_EQUAL(contexts_of(second), 5);
}

/* Each PE belongs to a different number of teams, so their members cannot agree on a name by counting. */
static void try_many_at_once(const struct members *world) {
    shmem_team_t teams[100];
    for (int i = 0; i < (int)LENGTH(teams); i++) CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, i % npes, 1, npes - i % npes, NULL, 0, &teams[i]), 0);
    for (int turn = 0; turn < (int)LENGTH(teams); turn++) {
        int i = turn * 37 % (int)LENGTH(teams);
        struct members members = pick(world, i % npes, 1, npes - i % npes);
        check_team(teams[i], &members);
        shmem_team_destroy(teams[i]);
    }
}

/* SHARED_PES is how many PEs in a row map each other in this job. */
static void try_shared(const struct members *world) {
    int size = atoi(getenv("SHARED_PES"));
    struct members members = pick(world, me / size * size, 1, size);
    check_team(SHMEM_TEAM_SHARED, &members);
    try_nested(SHMEM_TEAM_SHARED, &members, 1, 1);
}

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    number = me;
    numbers = shmem_calloc(MAX_PES, sizeof *numbers);
    struct members world = {.size = npes};
    for (int pe = 0; pe < npes; pe++) world.pe[pe] = pe;
    check_team(SHMEM_TEAM_WORLD, &world);
    try_shared(&world);
    for (int xrange = 1; xrange <= npes + 2; xrange++) try_grid(SHMEM_TEAM_WORLD, &world, xrange);
    for (uint64_t seed = 0; seed < 40; seed++) try_nested(SHMEM_TEAM_WORLD, &world, mix(seed, 0), 2);
    try_bad_triplets();
    try_invalid_team();
    try_configuration();
    try_many_at_once(&world);
    return suite_end();
}
