#include "group.h"

static struct group team_group(const char *name, shmem_team_t team) {
    return (struct group){name, team, shmem_team_translate_pe(team, 0, SHMEM_TEAM_WORLD), 0, shmem_team_n_pes(team), shmem_team_my_pe(team)};
}

struct group choose_team(uint64_t choice) {
    static struct group teams[8];
    if (teams[0].name == NULL) {
        shmem_team_t pair, parity, row, column, tail = SHMEM_TEAM_INVALID;
        CHECK_EQUAL(shmem_team_split_2d(reversed_team, 2, NULL, 0, &pair, NULL, 0, &parity), 0);
        CHECK_EQUAL(shmem_team_split_2d(SHMEM_TEAM_WORLD, 5, NULL, 0, &row, NULL, 0, &column), 0);
        if (npes > 1) CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, npes - 1, NULL, 0, &tail), 0);
        teams[0] = teams[1] = team_group("the world", SHMEM_TEAM_WORLD);
        teams[2] = teams[3] = team_group("the world backwards", reversed_team);
        teams[4] = team_group("the shared team", SHMEM_TEAM_SHARED);
        teams[5] = team_group("every other PE backwards", parity);
        teams[6] = team_group("rows of five", row);
        teams[7] = npes > 1 ? team_group("all but PE 0", tail) : teams[0];
    }
    return teams[choice % LENGTH(teams)];
}

struct group choose_active_set(uint64_t choice) {
    if (choice % 5 == 4 && npes > 1) return (struct group){"the set of all but PE 0", SHMEM_TEAM_INVALID, 1, 0, npes - 1, me - 1};
    int log_stride = (int[]){0, 0, 1, 2, 0}[choice % 5], stride = 1 << log_stride, start = me % stride;
    return (struct group){"a strided set", SHMEM_TEAM_INVALID, start, log_stride, (npes - start + stride - 1) / stride, me / stride};
}
