/* Stands in for the device routines of an AscendC kernel. Like a compiled kernel it calls nothing of the library, and knows
 * only one address and some offsets. It reaches memory by the emulator's loads and stores. */
#ifndef KERNEL_H
#define KERNEL_H

#include <unistd.h>

#include "support.h"

#define FIRST_STATE 0x17FFBE010000UL
#define STATES_APART (2 * 65536)

enum { /* offsets in a state */
    OWN_HEAP = 16, PEER_HEAPS = 32, ENGINES_BY_PE = 80, TEAMS = 16472, BARRIER_SLOTS = 32856, BARRIER_COUNTS = 32864,
    MTE_BUFFER_SIZE = 32904, PROFILE_OF_RELEASE_1_5 = 32960, PROFILE = 32976
};
enum { TEAM_RANK = 0, TEAM_START = 4, TEAM_STRIDE = 8, TEAM_SIZE = 12, TEAM_INDEX = 16, TO_WORLD = 88, FROM_WORLD = 88 + 4 * 16384 };
enum { LINE = 64, SLOTS_PER_TEAM = 2560, MTE_BIT = 1 };
enum outcome { DONE, SKIPPED, FAULT };

static uintptr_t state = FIRST_STATE;

static inline void kernel_select(int instance) { state = FIRST_STATE + (uintptr_t)instance * STATES_APART; }

static inline uint64_t peek(uintptr_t address, size_t bytes) {
    uint64_t value = 0;
    CHECK(aclemuKernelLoad(&value, (void *)address, bytes) == 0);
    return value;
}

static inline int32_t peek_int(uintptr_t address) { return (int32_t)peek(address, 4); }
static inline uintptr_t peek_pointer(uintptr_t address) { return peek(address, 8); }
static inline void poke_int(uintptr_t address, int32_t value) { CHECK(aclemuKernelStore((void *)address, &value, 4) == 0); }

static inline uintptr_t kernel_team(int team) { return peek_pointer(state + TEAMS + 8 * team); }
static inline int kernel_rank(int team) { return peek_int(kernel_team(team) + TEAM_RANK); }
static inline int kernel_size(int team) { return peek_int(kernel_team(team) + TEAM_SIZE); }
static inline int kernel_to_world(int team, int rank) { return peek_int(kernel_team(team) + TO_WORLD + 4 * rank); }
static inline int kernel_from_world(int team, int pe) { return peek_int(kernel_team(team) + FROM_WORLD + 4 * pe); }

/* One table serves both heaps: an address keeps its distance from the device heap. */
static inline uintptr_t kernel_remote(uintptr_t symmetric, int pe) {
    return peek_pointer(peek_pointer(state + PEER_HEAPS) + 8 * pe) + (symmetric - peek_pointer(state + OWN_HEAP));
}

/* A kernel that finds no engine for a PE does nothing, and says nothing. */
static inline enum outcome kernel_put(int32_t *symmetric, int32_t value, int pe) {
    if (!(peek(state + ENGINES_BY_PE + pe, 1) & MTE_BIT)) return SKIPPED;
    return aclemuKernelStore((void *)kernel_remote((uintptr_t)symmetric, pe), &value, sizeof value) ? FAULT : DONE;
}

static inline int32_t kernel_get(const int32_t *symmetric, int pe) { return peek_int(kernel_remote((uintptr_t)symmetric, pe)); }

/* The word's writer may be one step further already. */
static inline void kernel_await(uintptr_t address, int32_t step) {
    for (int32_t seen; (seen = peek_int(address)) != step && seen != step + 1;) usleep(100);
}

/* A barrier finds its words by the index in the team, and the members by the start and the stride. */
struct barrier {
    uintptr_t slots;
    int32_t step;
    int start, stride, size, rank;
};

static inline struct barrier enter_barrier(int team) {
    uintptr_t t = kernel_team(team), index = peek_int(t + TEAM_INDEX);
    uintptr_t count = peek_pointer(state + BARRIER_COUNTS) + index * LINE;
    struct barrier b = {
        .slots = peek_pointer(state + BARRIER_SLOTS) + index * SLOTS_PER_TEAM, .step = peek_int(count) + 1,
        .start = peek_int(t + TEAM_START), .stride = peek_int(t + TEAM_STRIDE), .size = peek_int(t + TEAM_SIZE),
    };
    b.rank = (kernel_rank(0) - b.start) / b.stride;
    poke_int(count, b.step);
    return b;
}

/* Each member posts the step in its own first slot, and watches that slot on all the others. */
static inline void kernel_barrier(int team) {
    struct barrier b = enter_barrier(team);
    poke_int(b.slots, b.step);
    for (int rank = 0; rank < b.size; rank++) kernel_await(kernel_remote(b.slots, b.start + rank * b.stride), b.step);
}

#endif
