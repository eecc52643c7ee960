/* A device that fails on one PE, which only an emulator can arrange. */
#pragma once

#include "operations.h"

/* Runs an operation on a team of its own, while one of PE 0's calls of the driver fails. */
template <typename Operation> static void with_failing(vendor::Calls calls, Operation operation) {
    shmem_team_t team;
    SUCCEEDS(shmem_team_split_strided(WORLD, 0, 1, pes, nullptr, 0, &team));
    if (me == 0) vendor::fail(calls);
    int result = operation(team);
    vendor::fail(vendor::NO_CALLS);
    CHECK(result != 0);
    if (me == 0) CHECK(failed_with(SHMEMX_ERR_SYSTEM, "fail"));
    else CHECK(shmemx_get_error(nullptr, 0) == result);
    shmem_barrier_all();
}

static void a_failed_send_can_be_repeated() {
    const size_t count = 100000;
    Buffer values(PRIVATE, pattern(me, count));
    if (me == 0) {
        vendor::fail(vendor::COPIES);
        CHECK(shmemx_send(WORLD, values.data, count, INT32, 1, 0) && failed_with(SHMEMX_ERR_SYSTEM, "device memory"));
        vendor::fail(vendor::NO_CALLS);
        SUCCEEDS(shmemx_send(WORLD, values.data, count, INT32, 1, 0));
    } else if (me == 1) {
        SUCCEEDS(shmemx_recv(WORLD, values.data, count, INT32, 0, 0, nullptr));
        CHECK(values.read() == pattern(0, count));
    }
}

static void a_failing_device_ends_a_collective() {
    for (size_t count : {2, 100000}) {
        Buffer values(PRIVATE, count);
        with_failing(vendor::COPIES, [&](shmem_team_t team) {
            return shmemx_team_allreduce(team, values.data, values.data, count, INT32, SHMEMX_OP_SUM);
        });
    }
    with_failing(vendor::QUERIES, [](shmem_team_t team) {
        shmemx_request_t request;
        SUCCEEDS(shmemx_team_sync_nb(team, stream, &request));
        return shmemx_request_wait(&request, nullptr);
    });
}
