/* The round trip of a message of SIZE bytes between PEs 0 and 1: from private memory (send), from the heap
 * (send_symmetric), or by requests (send_nb). The figure is the median batch's, in nanoseconds. */
#include "bench.h"

#include <shmemx.h>

static int by_requests;

static int pass(int sender, float *buffer, size_t count) {
    shmem_team_t world = SHMEM_TEAM_WORLD;
    shmemx_type_t type = SHMEMX_TYPE_FLOAT32;
    if (!by_requests) return me == sender ? shmemx_send(world, buffer, count, type, 1 - me, 0) : shmemx_recv(world, buffer, count, type, sender, 0, NULL);
    shmemx_request_t request;
    int status = me == sender ? shmemx_send_nb(world, buffer, count, type, 1 - me, 0, SHMEMX_NO_STREAM, &request)
                              : shmemx_recv_nb(world, buffer, count, type, sender, 0, SHMEMX_NO_STREAM, &request);
    return status ? status : shmemx_request_wait(&request, NULL);
}

static double time_batch(float *buffer, size_t count, long turn, long trips) {
    for (size_t i = 0; i < count; i++) buffer[i] = value(turn, me, i);
    shmem_barrier_all();
    shmem_barrier_all(); /* a PE that fell asleep in the first is awake now */
    double begun = now();
    for (long trip = 0; trip < trips && me < 2; trip++) expect(!pass(0, buffer, count) && !pass(1, buffer, count), "the call's status");
    double ns = (now() - begun) / trips;
    for (size_t i = 0; i < count && me < 2; i++) expect(buffer[i] == value(turn, 0, i), "send");
    return ns;
}

static double measure(const char *operation, size_t bytes, int batch_ms) {
    int symmetric = !strcmp(operation, "send_symmetric");
    by_requests = !strcmp(operation, "send_nb");
    float *buffer = symmetric ? shmem_malloc(bytes) : malloc(bytes);
    expect(buffer != NULL, "set-up");
    long trips = 1 + batch_ms * 1e6 / (1500 + bytes / 5.0); /* by their usual time on one host */
    double ns[BATCHES];
    for (int turn = 0; turn < BATCHES; turn++) ns[turn] = time_batch(buffer, bytes / sizeof *buffer, turn, trips);
    if (symmetric) shmem_free(buffer);
    else free(buffer);
    return median(ns, BATCHES);
}

int main(int argc, char **argv) {
    shmem_init();
    me = shmem_my_pe(), n = shmem_n_pes();
    expect(argc > 1 && n > 1, "set-up");
    for (char **pair = argv + 2; *pair; pair += 2) {
        double ns = measure(pair[0], atol(pair[1]), atoi(argv[1]));
        if (me == 0) report(pair, ns);
    }
    shmem_finalize();
    return 0;
}
