/* The life cycle, both heaps, teams, engine settings and the kernels' profile. */
#include "support.h"

/* Where kernels find the state of instance 0, and the offsets of its fields. */
#define STATE ((char *)0x17FFBE010000)
enum { TEAMS = 16472, ENGINES = 32896, PROFILE = 32976, TEAM_MEMBERS = 88 };

static void *state_pointer(size_t offset) {
    void *pointer;
    copy(&pointer, STATE + offset, sizeof pointer);
    return pointer;
}

static void while_down(void) {
    CHECK(aclshmemx_init_status() == ACLSHMEM_STATUS_NOT_INITIALIZED);
    CHECK(aclshmem_my_pe() == -1 && aclshmem_n_pes() == -1);
    CHECK(aclshmem_malloc(8) == NULL && aclshmemx_get_heap_base(DEVICE_SIDE) == NULL);
    aclshmem_free(NULL);
    CHECK(aclshmemx_set_mte_config(0, 64, 0) == ACLSHMEM_NOT_INITED);
    aclshmem_team_t team = ACLSHMEM_TEAM_WORLD;
    CHECK(aclshmem_team_split_strided(team, 0, 1, 1, &team) == ACLSHMEM_NOT_INITED && team == ACLSHMEM_TEAM_INVALID);
    CHECK(aclshmem_finalize() == 0);
    int major, minor;
    char name[ACLSHMEM_MAX_NAME_LEN];
    aclshmem_info_get_version(&major, &minor);
    aclshmem_info_get_name(name);
    CHECK(major == 1 && minor == 1 && strcmp(name, "ACLSHMEM v1.1.1") == 0);
}

static void device_heap(void) {
    char *base = aclshmemx_get_heap_base(DEVICE_SIDE), *all = aclshmem_malloc(HEAP_SIZE);
    CHECK(base != NULL && all > base && all + HEAP_SIZE <= base + HEAP_SIZE + ACLSHMEM_EXTRA_SIZE);
    CHECK(load((int32_t *)all) == 0 && load((int32_t *)(all + HEAP_SIZE) - 1) == 0); /* at its first use */
    CHECK(aclrtMemset(all, HEAP_SIZE, 0xFF, HEAP_SIZE) == 0);
    CHECK(aclshmem_malloc(HEAP_SIZE) == NULL);
    aclshmem_free(all);
    CHECK(aclshmem_malloc(0) == NULL && aclshmem_calloc(SIZE_MAX / 2, 4) == NULL && aclshmem_align(24, 8) == NULL);
    int32_t *zeroed = aclshmem_calloc(1000, 4), *aligned = aclshmem_align(1 << 16, 4);
    CHECK(load(zeroed) == 0 && load(zeroed + 999) == 0 && aligned != NULL && (uintptr_t)aligned % (1 << 16) == 0);

    store(aligned, 100 + me);
    aclshmem_barrier_all();
    CHECK(aclshmem_ptr(aligned, me) == aligned && aclshmem_ptr(aligned, pes) == NULL && aclshmem_ptr(&base, next) == NULL);
    void *theirs = aclshmem_ptr(aligned, next);
    if (getenv("ENGINES")) {
        CHECK(theirs == NULL);
    } else {
        CHECK(aclrtMemcpyAsync(zeroed, 4, theirs, 4, ACL_MEMCPY_DEVICE_TO_DEVICE, NULL) == 0 && aclrtSynchronizeStream(NULL) == 0);
        CHECK(load(zeroed) == 100 + next);
    }
    aclshmem_free(aligned);
    aclshmem_free(zeroed);
}

static void chosen_heap(aclshmem_mem_type_t side) {
    char *all = aclshmemx_malloc(HEAP_SIZE, side), *base = aclshmemx_get_heap_base(side);
    CHECK(base != NULL && all >= base && all < base + ACLSHMEM_EXTRA_SIZE);
    store((int32_t *)all, -1);
    aclshmemx_free(all, side);
    int32_t *zeroed = aclshmemx_calloc(2, 4, side), *aligned = aclshmemx_align(4096, 4, side);
    CHECK(load(zeroed) == 0 && aligned != NULL && (uintptr_t)aligned % 4096 == 0);
    aclshmem_int32_p(aligned, 100 + me, next);
    aclshmem_sync_all();
    CHECK(load(aligned) == 100 + previous);
    aclshmemx_free(aligned, side);
    aclshmemx_free(zeroed, side);
}

/* Checks that a team is the world PEs first, first + stride and so on, for the host and for kernels. */
static void expect_team(aclshmem_team_t team, int first, int stride, int size) {
    int rank = (me - first) / stride;
    if (me < first || (me - first) % stride != 0 || rank >= size) {
        CHECK(team == ACLSHMEM_TEAM_INVALID && aclshmem_team_my_pe(team) == -1 && aclshmem_team_n_pes(team) == -1);
        aclshmem_barrier(team);
        return;
    }
    CHECK(aclshmem_team_my_pe(team) == rank && aclshmem_team_n_pes(team) == size);
    CHECK(aclshmem_team_translate_pe(ACLSHMEM_TEAM_WORLD, me, team) == rank && aclshmem_team_translate_pe(team, size, team) == -1);
    int32_t *published = state_pointer(TEAMS + 8 * (size_t)team);
    CHECK(load(published) == rank && load(published + 3) == size && load(published + 4) == team);
    for (int i = 0; i < size; i++) {
        CHECK(aclshmem_team_translate_pe(team, i, ACLSHMEM_TEAM_WORLD) == first + i * stride);
        CHECK(load(published + TEAM_MEMBERS / 4 + i) == first + i * stride);
    }
    aclshmem_team_config_t config = {.num_contexts = 9};
    CHECK(aclshmem_team_get_config(team, &config) == 0 && config.num_contexts == 0);
}

/* Kernels need a team to have the same number on all its members. */
static void expect_one_number(aclshmem_team_t team, int32_t *word) {
    if (team == ACLSHMEM_TEAM_INVALID) return;
    int peer = (aclshmem_team_my_pe(team) + 1) % aclshmem_team_n_pes(team);
    aclshmem_int32_put_nbi(word, &team, 1, aclshmem_team_translate_pe(team, peer, ACLSHMEM_TEAM_WORLD));
    aclshmem_sync(team);
    CHECK(load(word) == team);
}

static void teams(void) {
    int32_t *words = aclshmem_calloc(2, 4);
    aclshmem_team_t odd, last, row, column, many[70];
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 1, 2, pes / 2, &odd) == 0);
    expect_team(odd, 1, 2, pes / 2);
    CHECK(aclshmem_team_translate_pe(ACLSHMEM_TEAM_WORLD, 0, odd) == -1);
    CHECK(aclshmem_team_split_strided(odd, pes / 2 - 1, 1, 1, &last) == (me % 2 ? 0 : ACLSHMEM_INVALID_PARAM));
    expect_team(last, pes / 2 * 2 - 1, 1, 1);
    CHECK(aclshmem_team_split_2d(ACLSHMEM_TEAM_WORLD, 2, &row, &column) == 0);
    expect_team(row, me / 2 * 2, 1, me / 2 * 2 + 1 < pes ? 2 : 1);
    expect_team(column, me % 2, 2, (pes + 1 - me % 2) / 2);
    expect_one_number(row, words);
    expect_one_number(column, words + 1);
    aclshmem_team_destroy(last);
    aclshmem_team_destroy(odd);
    aclshmem_team_destroy(row);
    CHECK(aclshmem_team_n_pes(row) == -1 && state_pointer(TEAMS + 8 * (size_t)row) == NULL);
    aclshmem_team_config_t config;
    CHECK(aclshmem_team_get_config(row, &config) == ACLSHMEM_INVALID_PARAM);

    for (int i = 0; i < 70; i++) CHECK(aclshmem_team_split_strided(column, 0, 1, 1, &many[i]) == 0);
    expect_team(many[69], me % 2, 1, 1);

    int bad[][3] = {{-1, 1, 1}, {pes, 1, 1}, {0, 0, 2}, {1, -1, 2}, {0, 1, 0}, {1, 1, pes}, {0, 1 << 30, 5}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, bad[i][0], bad[i][1], bad[i][2], &odd) == ACLSHMEM_INVALID_PARAM);
        CHECK(odd == ACLSHMEM_TEAM_INVALID);
    }
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, 1, NULL) == ACLSHMEM_INVALID_PARAM);
    CHECK(aclshmem_team_split_2d(ACLSHMEM_TEAM_WORLD, 0, &row, &odd) == ACLSHMEM_INVALID_PARAM);
}

static void engines(void) {
    CHECK(aclshmemx_set_mte_config(10, 200, 1) == 0 && aclshmemx_set_sdma_config(11, 201, 2) == 0);
    CHECK(aclshmemx_set_rdma_config(12, 202, 3) == 0 && aclshmemx_set_udma_config(13, 203, 4) == 0);
    CHECK(aclshmemx_set_rdma_config(0, 127, 0) == ACLSHMEM_INVALID_VALUE && aclshmemx_set_udma_config(0, 127, 0) == ACLSHMEM_INVALID_VALUE);
    for (int i = 0; i < 4; i++) {
        int32_t *config = (int32_t *)(STATE + ENGINES + 16 * i);
        CHECK(load(config) == 10 + i && load(config + 2) == 200 + i && load(config + 3) == 1 + i);
    }
    void *address;
    CHECK(aclemuSet("ACLEMU_ALLOW", "sync-address") == 0 && aclrtGetHardwareSyncAddr(&address) == 0 && aclemuSet("ACLEMU_ALLOW", NULL) == 0);
    CHECK(util_get_ffts_config() == (uintptr_t)address);
}

/* The test names PE 1 in SHMEM_CYCLE_PROF_PE, and reads the table that it prints. */
static void profile(void) {
    if (me == 1) {
        aclshmem_prof_pe_t *on_device = state_pointer(PROFILE);
        copy(&on_device->block_prof[3].ccount[5], &(int64_t){4}, 8);
        copy(&on_device->block_prof[3].cycles[5], &(int64_t){1000}, 8);
    }
    aclshmem_prof_pe_t *counts = NULL;
    aclshmemx_get_prof(&counts, 0);
    CHECK(me == 1 ? counts && counts->pe_id == 1 && counts->block_prof[3].cycles[5] == 1000 : !counts);
    aclshmemx_show_prof();
}

int main(void) {
    take_device();
    while_down();
    CHECK(aclemuSet("ACLEMU_ALLOW", "fixed-address") == 0);
    start();
    aclshmemx_init_attr_t again = attributes();
    CHECK(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &again) == ACLSHMEM_INNER_ERROR);
    CHECK(aclshmemx_init_status() == ACLSHMEM_STATUS_IS_INITIALIZED && aclshmem_my_pe() == me && aclshmem_n_pes() == pes);
    device_heap();
    chosen_heap(DEVICE_SIDE);
    chosen_heap(HOST_SIDE);
    CHECK(aclshmemx_get_heap_base(HOST_SIDE) != aclshmemx_get_heap_base(DEVICE_SIDE));
    teams();
    engines();
    profile();
    CHECK(aclshmem_finalize() == 0);
    while_down();
    start();
    check_ring();
    end();
}
