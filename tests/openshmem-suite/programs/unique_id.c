/* A second life that begins from a unique id, with the PEs numbered backwards, and a third with a flag. */
#include "suite.h"

#include <signal.h>

static shmemx_uniqueid_t made, id;
static int former_number;

int main(int argc, char **argv) {
    suite_begin(argc, argv);
    if (me == npes - 1) CHECK_EQUAL(shmemx_get_uniqueid(&made), 0);
    CHECK_EQUAL(shmem_broadcastmem(SHMEM_TEAM_WORLD, &id, &made, sizeof id, npes - 1), 0);
    shmem_finalize();

    int provided = -1;
    former_number = me;
    CHECK_EQUAL(shmemx_init_uniqueid(&id, reversed(me), npes, SHMEM_THREAD_MULTIPLE, &provided), 0);
    CHECK_EQUAL(provided, SHMEM_THREAD_MULTIPLE);
    suite_join(argc, argv);
    CHECK_EQUAL(me, reversed(former_number));
    CHECK_EQUAL(shmem_int_g(&former_number, right), reversed(right));
    if (me == 0) CHECK_EQUAL(shmemx_get_uniqueid_for_host(&made, NULL), 0);
    CHECK_EQUAL(shmem_broadcastmem(SHMEM_TEAM_WORLD, &id, &made, sizeof id, 0), 0);
    shmem_finalize();

    CHECK_EQUAL(shmemx_cancel_on_signal(SIGINT), 0);
    CHECK_EQUAL(shmemx_init_flags(&id, former_number, npes, SHMEM_THREAD_SINGLE, SHMEMX_INIT_REPORT_FAILURES), 0);
    suite_join(argc, argv);
    CHECK_EQUAL(me, former_number);
    CHECK_EQUAL(shmem_int_g(&former_number, right), right);
    return suite_end();
}
