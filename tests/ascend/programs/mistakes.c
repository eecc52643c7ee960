/* Makes the mistake that the argument names. */
#include "support.h"

#define MISTAKE(name) if (strcmp(argv[1], name) == 0)

int main(int argc, char **argv) {
    CHECK(argc == 2);
    int32_t on_stack[2] = {0};
    take_device();
    aclrtStream stream;
    CHECK(aclrtCreateStream(&stream) == 0);
    MISTAKE("put before init") aclshmem_putmem(on_stack, on_stack, 4, 0);
    MISTAKE("barrier before init") aclshmem_barrier_all();
    start();
    int32_t *words = aclshmem_calloc(4, 4);
    aclshmem_team_t team;
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) == 0);
    aclshmem_team_destroy(team);

    MISTAKE("allocation left out") if (me != 1) aclshmem_malloc(8);
    MISTAKE("free left out") if (me != 1) aclshmem_free(words);
    MISTAKE("NULL freed on one PE") {
        aclshmem_free(me == 1 ? NULL : words);
        aclshmem_malloc(8);
    }
    MISTAKE("double free on one PE alone") {
        aclshmem_free(words);
        if (me == 1) aclshmem_free(words);
    }
    MISTAKE("double free before a signal") {
        void *block = aclshmem_malloc(8);
        aclshmem_free(block);
        if (me == 1) aclshmem_free(block);
        else aclshmem_signal_wait_until(words, ACLSHMEM_CMP_EQ, 77);
    }
    MISTAKE("unequal sizes in OpenSHMEM") shmem_malloc(me == 1 ? 2048 : 4096);
    MISTAKE("one PE allocates in OpenSHMEM") me == 1 ? shmem_malloc(8) : aclshmem_malloc(8);
    MISTAKE("double free in OpenSHMEM") aclshmem_free(words), shmem_free(words);
    MISTAKE("barrier on a stream left out") {
        if (me == 1) aclshmem_finalize();
        aclshmemx_barrier_all_on_stream(stream);
    }
    MISTAKE("deadlock after work on streams") {
        aclshmemx_barrier_all_on_stream(stream);
        CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) == 0);
        if (me == 1) aclshmem_barrier(team);
    }
    MISTAKE("deadlock after a graph") {
        aclmdlRI graph;
        CHECK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL) == 0);
        aclshmemx_barrier_all_on_stream(stream);
        CHECK(aclmdlRICaptureEnd(stream, &graph) == 0 && aclmdlRIDestroy(graph) == 0);
        CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) == 0);
        if (me == 1) aclshmem_barrier(team);
    }
    MISTAKE("unequal splits") aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, me, 1, 1, &team);
    MISTAKE("global exit") {
        if (me == 1) aclshmem_global_exit(42);
        aclshmem_signal_wait_until(words, ACLSHMEM_CMP_EQ, 1);
    }
    MISTAKE("no finalize") {
        aclshmemx_barrier_all_on_stream(stream);
        CHECK(aclrtSynchronizeStream(stream) == 0 && aclrtDestroyStream(stream) == 0);
        release_device();
        return 0;
    }
    MISTAKE("early return") if (me == 1) return 0;
    MISTAKE("early exit") if (me == 1) _Exit(0);
    if (me == 1) {
        MISTAKE("bad PE") aclshmem_int32_put(words, on_stack, 1, pes);
        MISTAKE("not symmetric") aclshmem_getmem(words, on_stack, 4, 0);
        MISTAKE("private device memory") aclshmem_putmem(device_memory(4), words, 4, 0);
        MISTAKE("freed device memory") {
            void *freed = device_memory(4);
            CHECK(aclrtFree(freed) == 0);
            aclshmem_putmem(words, freed, 4, 0);
        }
        MISTAKE("failure on a stream") {
            CHECK(aclemuSet("ACLEMU_FAIL", "aclrtMemcpyAsync") == 0);
            aclshmemx_putmem_on_stream(words, on_stack, 4, 0, stream);
        }
        MISTAKE("past the heap") aclshmem_put64(words, words, 1U << 28, 0);
        MISTAKE("misaligned signal") aclshmem_int32_put_signal(words, on_stack, 1, (uint8_t *)words + 6, 1, ACLSHMEM_SIGNAL_SET, 0);
        MISTAKE("bad signal operation") aclshmemx_putmem_signal(words, on_stack, 4, words + 1, 1, 9, 0);
        MISTAKE("bad comparison") aclshmem_float_wait_until((float *)words, 17, 0);
        MISTAKE("no result") aclshmem_int32_test(words, ACLSHMEM_CMP_EQ, 0, NULL);
        MISTAKE("destroyed team") aclshmem_barrier(team);
        MISTAKE("world destroyed") aclshmem_team_destroy(ACLSHMEM_TEAM_WORLD);
        MISTAKE("bad PE on a stream") aclshmemx_putmem_on_stream(words, words + 1, 4, -1, stream);
        MISTAKE("not symmetric on a stream") aclshmemx_signal_op_on_stream(on_stack, 1, ACLSHMEM_SIGNAL_SET, 0, stream);
        MISTAKE("bad comparison on a stream") aclshmemx_signal_wait_until_on_stream(words, 17, 0, stream);
        MISTAKE("destroyed team on a stream") aclshmemx_barrier_on_stream(team, stream);
        MISTAKE("endless wait on a stream") aclshmemx_signal_wait_until_on_stream(words, ACLSHMEM_CMP_EQ, 77, stream);
    }
    CHECK(aclrtSynchronizeStream(stream) == 0);
    aclshmem_barrier_all();
    MISTAKE("stream left waiting") if (me == 1) aclshmemx_signal_wait_until_on_stream(words, ACLSHMEM_CMP_EQ, 77, stream);
    CHECK(aclshmem_finalize() == 0);
    MISTAKE("get after finalize") aclshmem_int32_g(words, 0);
    release_device();
}
