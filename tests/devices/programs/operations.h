/* The collectives on any buffer, and messages, in every place that a buffer can be. */
#pragma once

#include "support.h"

#define WORLD SHMEM_TEAM_WORLD
#define INT32 SHMEMX_TYPE_INT32

/* Where a PE's buffers are, and how many elements it has for each member. */
struct Setting {
    Place from, to;
    size_t count;
};

static void reductions(Setting s) {
    const size_t n = s.count;
    Buffer source(s.from, pattern(me, n * pes)), dest(s.to, n);
    SUCCEEDS(shmemx_team_allreduce(WORLD, dest.data, source.data, n, INT32, SHMEMX_OP_SUM));
    CHECK(dest.read() == tabulate(n, sum_of_elements));
    SUCCEEDS(shmemx_team_reduce_scatter(WORLD, dest.data, source.data, n, INT32, SHMEMX_OP_MAX));
    Values scattered = tabulate(n, [n](size_t i) { return element(pes - 1, me * n + i); });
    CHECK(dest.read() == scattered);
    SUCCEEDS(shmemx_team_reduce(WORLD, dest.data, source.data, n, INT32, SHMEMX_OP_MIN, pes - 1));
    CHECK(dest.read() == (me == pes - 1 ? pattern(0, n) : scattered));
    SUCCEEDS(shmemx_team_allreduce(WORLD, source.data, source.data, n * pes, INT32, SHMEMX_OP_AVG));
    CHECK(source.read() == tabulate(n * pes, [](size_t i) { return sum_of_elements(i) / pes; }));
}

static void moves(Setting s) {
    const size_t n = s.count;
    Buffer source(s.from, pattern(me, n * pes)), dest(s.to, n * pes);
    SUCCEEDS(shmemx_team_allgather(WORLD, dest.data, source.data, n, INT32));
    CHECK(dest.read() == tabulate(n * pes, [n](size_t i) { return element((int)(i / n), i % n); }));
    SUCCEEDS(shmemx_team_alltoall(WORLD, dest.data, source.data, n, INT32));
    CHECK(dest.read() == tabulate(n * pes, [n](size_t i) { return element((int)(i / n), me * n + i % n); }));
    SUCCEEDS(shmemx_team_broadcast(WORLD, source.data, n * pes, INT32, pes - 1));
    CHECK(source.read() == pattern(pes - 1, n * pes));
}

/* The parts lie in reverse order. */
static void moves_by_lists(Setting s) {
    const size_t n = s.count;
    Buffer source(s.from, pattern(me, n * pes)), dest(s.to, n * pes), own(s.to, n);
    std::vector<void *> dests, sources;
    std::vector<size_t> counts(pes, n);
    for (int pe = 0; pe < pes; pe++) {
        dests.push_back(dest.data + (pes - 1 - pe) * n);
        sources.push_back(source.data + pe * n);
    }
    auto gathered = [n](size_t offset) {
        return tabulate(n * pes, [=](size_t i) { return element(pes - 1 - (int)(i / n), offset + i % n); });
    };
    SUCCEEDS(shmemx_team_gatherv(WORLD, dests.data(), counts.data(), source.data, n, INT32, 0));
    CHECK(dest.read() == (me == 0 ? gathered(0) : Values(n * pes)));
    SUCCEEDS(shmemx_team_alltoallv(WORLD, dests.data(), counts.data(), sources.data(), counts.data(), INT32));
    CHECK(dest.read() == gathered(me * n));
    SUCCEEDS(shmemx_team_allgatherv(WORLD, dests.data(), counts.data(), source.data, n, INT32));
    CHECK(dest.read() == gathered(0));
    SUCCEEDS(shmemx_team_scatterv(WORLD, own.data, n, sources.data(), counts.data(), INT32, pes - 1));
    CHECK(own.read() == tabulate(n, [n](size_t i) { return element(pes - 1, me * n + i); }));
    SUCCEEDS(shmemx_team_reduce_scatterv(WORLD, own.data, sources.data(), counts.data(), INT32, SHMEMX_OP_SUM));
    CHECK(own.read() == tabulate(n, [n](size_t i) { return sum_of_elements(me * n + i); }));
}

/* One message finds its receive waiting, and a short second one arrives before its own. */
static void messages(Setting s) {
    const size_t n = s.count;
    Buffer source(s.from, pattern(me, n)), dest(s.to, n), later(s.to, n);
    shmemx_request_t receive, send;
    shmemx_status_t status;
    SUCCEEDS(shmemx_recv_nb(WORLD, dest.data, n, INT32, previous, 1, SHMEMX_NO_STREAM, &receive));
    shmem_barrier_all();
    SUCCEEDS(shmemx_send(WORLD, source.data, n, INT32, next, 1));
    SUCCEEDS(shmemx_request_wait(&receive, nullptr));
    CHECK(dest.read() == pattern(previous, n));
    SUCCEEDS(shmemx_send_nb(WORLD, source.data, n - 1, INT32, next, 2, SHMEMX_NO_STREAM, &send));
    shmem_barrier_all();
    SUCCEEDS(shmemx_recv(WORLD, later.data, n, INT32, SHMEMX_ANY_SOURCE, 2, &status));
    SUCCEEDS(shmemx_request_wait(&send, nullptr));
    CHECK(status.source == previous && status.count == n - 1);
    CHECK(later.read() == tabulate(n, [n](size_t i) { return i < n - 1 ? element(previous, i) : 0; }));
}

static void operations_work_in_every_place() {
    const Place mine = Place(me % PLACES), shifted = Place((me + 3) % PLACES);
    for (size_t count : {3, 70001}) {
        for (Setting s : {Setting{PRIVATE, PRIVATE, count}, Setting{SYMMETRIC, SYMMETRIC, count}, Setting{mine, shifted, count}}) {
            reductions(s);
            moves(s);
            moves_by_lists(s);
            messages(s);
        }
    }
}

/* The device's own arithmetic, where it has any, would round after each member. */
static void halves_round_once() {
    const size_t words = 40000;
    const int32_t two_of_256 = 0x43804380, two_ones = 0x3f803f80;
    Buffer values(SYMMETRIC, Values(words, me == 0 ? two_of_256 : two_ones));
    SUCCEEDS(shmemx_team_allreduce(WORLD, values.data, values.data, 2 * words, SHMEMX_TYPE_BFLOAT16, SHMEMX_OP_SUM));
    int steps = (pes - 1) / 2 + ((pes - 1) % 4 == 3); /* bfloat16 counts in twos from 256, and ties go to even */
    CHECK(values.read() == Values(words, two_of_256 + steps * 0x10001));
}
