/* The teams and active sets that collectives are tried on. Disjoint groups of one pattern work at the same time. */
#ifndef SUITE_GROUP_H
#define SUITE_GROUP_H

#include "suite.h"

struct group {
    const char *name;
    shmem_team_t team;
    int start, log_stride; /* start is the world number of rank 0 */
    int size, rank;        /* rank is -1 on a PE that takes no part */
};

/* The first call of choose_team is collective. Every PE must pass the same choice. */
struct group choose_team(uint64_t choice);
struct group choose_active_set(uint64_t choice);

#endif
