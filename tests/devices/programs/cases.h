/* Runs all cases in two jobs, one after the other. The argument is the number of PEs. */
#pragma once

#include "failures.h"
#include "memory.h"
#include "operations.h"
#include "streams.h"

int main(int argc, char **argv) {
    CHECK(argc == 2);
    pes = atoi(argv[1]);
    shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    initialise();
    device = vendor::begin();
    stream = vendor::create_stream();
    uint64_t own_objects = vendor::live_objects();

    mistakes_select_nothing();
    selecting_is_local();
    a_pe_has_one_device();
    symmetric_host_buffers_cost_no_query();
    the_heap_holds_large_blocks();
    standard_routines_work_on_the_heap();
    operations_work_in_every_place();
    halves_round_once();
    operations_follow_their_streams();
    a_held_stream_does_not_hold_a_cancellation();
    a_capture_is_refused();
    the_vendors_heap_may_come_second();
    shmem_finalize();
    CHECK(vendor::live_objects() == own_objects);

    initialise();
    the_vendors_heap_may_come_first();
    if (vendor::is_emulated()) {
        a_failing_device_ends_a_collective();
        if (pes > 1) a_failed_send_can_be_repeated();
    }
    shmem_finalize();
    CHECK(vendor::live_objects() == own_objects);
    CHECK(vendor::current_device() == device);
    CHECK(shmemx_get_error(nullptr, 0) == 0);
    printf("PE %d of %d passed\n", me, pes);
}
