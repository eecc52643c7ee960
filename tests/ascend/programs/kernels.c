/* Runs the stand-in kernel between host calls. The argument is an address for a second instance, or "unmapped" for a job
 * whose even PEs cannot map the odd ones. */
#include "kernel.h"

/* In each round every member puts to every member, one of them late, and only the kernels' barrier keeps them in step. */
static void exchange(int team, int32_t *words, int rounds) {
    int rank = kernel_rank(team), size = kernel_size(team), own = kernel_rank(0);
    for (int round = 0; round < rounds; round++) {
        int32_t mark = 1000 * (10 * team + round + 1);
        if (rank == round % size) usleep(2000);
        for (int to = 0; to < size; to++) CHECK(kernel_put(&words[rank], mark + own, kernel_to_world(team, to)) == DONE);
        kernel_barrier(team);
        for (int from = 0; from < size; from++) CHECK(load(&words[from]) == mark + kernel_to_world(team, from));
        kernel_barrier(team);
    }
}

static void check_team(aclshmem_team_t team, int32_t *words, int rounds) {
    if (team == ACLSHMEM_TEAM_INVALID) return;
    CHECK(kernel_rank(team) == aclshmem_team_my_pe(team) && kernel_size(team) == aclshmem_team_n_pes(team));
    for (int pe = 0; pe < pes; pe++) CHECK(kernel_from_world(team, pe) == aclshmem_team_translate_pe(ACLSHMEM_TEAM_WORLD, pe, team));
    exchange(team, words, rounds);
    aclshmem_barrier(team); /* the host's barrier leaves the kernels' words alone */
    exchange(team, words, 1);
}

static int32_t *new_words(aclshmem_mem_type_t side) {
    int32_t *words = aclshmemx_calloc(pes, sizeof *words, side);
    CHECK(words != NULL);
    return words;
}

static aclshmem_team_t split(aclshmem_team_t parent, int first, int stride, int size) {
    aclshmem_team_t team;
    CHECK(aclshmem_team_split_strided(parent, first, stride, size, &team) == 0);
    return team;
}

static void check_teams(void) {
    int32_t *words = new_words(DEVICE_SIDE);
    aclshmem_team_t evens = split(ACLSHMEM_TEAM_WORLD, 0, 2, (pes + 1) / 2), row, column;
    check_team(evens, words, 3);
    CHECK(aclshmem_team_split_2d(ACLSHMEM_TEAM_WORLD, 2, &row, &column) == 0);
    check_team(row, words, 2);
    aclshmem_barrier_all();
    check_team(column, words, 2);
    if (evens != ACLSHMEM_TEAM_INVALID && pes > 2) {
        aclshmem_team_t nested = split(evens, 1, 1, kernel_size(evens) - 1);
        check_team(nested, words, 2);
        aclshmem_team_destroy(nested);
    }
    aclshmem_team_t ended[] = {evens, row, column};
    for (int i = 0; i < 3; i++) {
        aclshmem_team_destroy(ended[i]);
        CHECK(ended[i] == ACLSHMEM_TEAM_INVALID || kernel_team(ended[i]) == 0);
    }

    /* The PEs have counted different numbers of barriers under the index that this team takes over. */
    aclshmem_team_t all = split(ACLSHMEM_TEAM_WORLD, 0, 1, pes);
    CHECK(all == 1);
    check_team(all, words, 2);
}

static void check_signals(void) {
    int32_t *data = new_words(DEVICE_SIDE), *signal = new_words(DEVICE_SIDE), sent = 200 + me;
    CHECK(kernel_put(data, 100 + me, next) == DONE && kernel_put(signal, 10, next) == DONE);
    aclshmem_signal_wait_until(signal, ACLSHMEM_CMP_EQ, 10);
    CHECK(aclshmem_int32_g(data, me) == 100 + previous);
    kernel_barrier(0);
    aclshmemx_putmem_signal(data, &sent, sizeof sent, signal, 20, ACLSHMEM_SIGNAL_SET, next);
    kernel_await((uintptr_t)signal, 20);
    CHECK(peek_int((uintptr_t)data) == 200 + previous && kernel_get(data, next) == sent);
    kernel_barrier(0);
}

static void check_settings(void) {
    CHECK(peek_int(state + MTE_BUFFER_SIZE) == 16384);
    CHECK(aclshmemx_set_mte_config(0, 4096, 1) == 0);
    CHECK(peek_int(state + MTE_BUFFER_SIZE) == 4096);

    uintptr_t profile = peek_pointer(state + PROFILE);
    CHECK((profile != 0) == (me == 0) && peek_pointer(state + PROFILE_OF_RELEASE_1_5) == profile);
    if (!profile) return;
    aclshmem_prof_pe_t *counts;
    poke_int(profile + 8 + 2 * 16384 + 3 * 8, 7);
    aclshmemx_get_prof(&counts, 0);
    CHECK(peek_int(profile) == me && counts->block_prof[2].ccount[3] == 7);
}

/* Its PEs are numbered backwards, so that no answer of instance 0 is right for it. */
static void check_second_instance(const char *address) {
    const int id = 3;
    aclshmemx_init_attr_t attr = attributes();
    attr.my_pe = pes - 1 - me;
    attr.instance_id = id;
    snprintf(attr.ip_port, sizeof attr.ip_port, "%s", address);
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr) == 0);
    kernel_select(id);
    CHECK(kernel_rank(0) == attr.my_pe);
    check_team(ACLSHMEM_TEAM_WORLD, new_words(DEVICE_SIDE), 2);
    exchange(0, new_words(HOST_SIDE), 1);
    CHECK(aclshmemx_finalize(id) == 0);
    CHECK(kernel_team(0) == 0 && peek_pointer(state + BARRIER_SLOTS) == 0);
    kernel_select(0);
    CHECK(aclshmemx_instance_ctx_set(0) == 0);
}

static void check_unmapped(void) {
    int32_t *heaps[] = {new_words(DEVICE_SIDE), new_words(HOST_SIDE)};
    int only_itself = getenv("ENGINES") != NULL;
    for (int side = 0; side < 2; side++) {
        for (int pe = 0; pe < pes; pe++) {
            int mapped = only_itself ? pe == me : pe % 2 == me % 2;
            CHECK(kernel_put(&heaps[side][me], 1, pe) == (mapped ? DONE : FAULT));
        }
        aclshmem_barrier_all();
        for (int pe = 0; pe < pes; pe++) CHECK(load(&heaps[side][pe]) == (only_itself ? pe == me : pe % 2 == me % 2));
    }
    if (!only_itself) {
        aclshmem_team_t row, column;
        CHECK(aclshmem_team_split_2d(ACLSHMEM_TEAM_WORLD, 2, &row, &column) == 0);
        check_team(column, heaps[0], 2);
    }
    check_ring();
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int unmapped = !strcmp(argv[1], "unmapped");
    find_place();
    if (unmapped && !getenv("ENGINES")) setenv("ACLEMU_SERVER", me % 2 ? "1" : "0", 1);
    begin();
    CHECK(kernel_rank(0) == me && kernel_size(0) == pes);
    if (unmapped) {
        check_unmapped();
        end();
        return 0;
    }
    int32_t *words = new_words(DEVICE_SIDE);
    check_team(ACLSHMEM_TEAM_WORLD, words, 3);
    check_signals();
    check_teams();
    check_settings();
    exchange(0, new_words(HOST_SIDE), 2);
    check_second_instance(argv[1]);
    exchange(0, words, 1);

    CHECK(aclshmem_finalize() == 0);
    start();
    CHECK(kernel_team(1) == 0);
    check_settings();
    check_team(ACLSHMEM_TEAM_WORLD, new_words(DEVICE_SIDE), 2);
    end();
}
