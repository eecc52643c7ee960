/* Operations in the order of a stream. A gate holds the stream, so the input cannot exist when the call is made. */
#pragma once

#include "operations.h"

static const double A_WHILE = 0.01;

static void a_collective_waits_for_its_input(shmemx_stream_t on, size_t count) {
    Buffer produced(PRIVATE, pattern(me, count)), source(PRIVATE, count), dest(PRIVATE, count), second(PRIVATE, count);
    shmemx_request_t first, following;
    Gate gate(on);
    vendor::copy_on(on, source.data, produced.data, source.bytes());
    SUCCEEDS(shmemx_team_allreduce_nb(WORLD, dest.data, source.data, count, INT32, SHMEMX_OP_SUM, on, &first));
    SUCCEEDS(shmemx_team_allreduce_nb(WORLD, second.data, dest.data, count, INT32, SHMEMX_OP_MAX, SHMEMX_NO_STREAM, &following));
    CHECK(!shmemx_request_test(first, A_WHILE) && !shmemx_request_test(following, 0));
    gate.open();
    SUCCEEDS(shmemx_request_wait(&following, nullptr));
    SUCCEEDS(shmemx_request_wait(&first, nullptr));
    CHECK(second.read() == tabulate(count, sum_of_elements));
}

static void a_send_waits_for_its_input(size_t count) {
    Buffer produced(PRIVATE, pattern(me, count)), source(PRIVATE, count), dest(PRIVATE, count);
    shmemx_request_t send, receive;
    Gate gate(stream);
    vendor::copy_on(stream, source.data, produced.data, source.bytes());
    SUCCEEDS(shmemx_send_nb(WORLD, source.data, count, INT32, next, 0, stream, &send));
    SUCCEEDS(shmemx_recv_nb(WORLD, dest.data, count, INT32, previous, 0, SHMEMX_NO_STREAM, &receive));
    CHECK(!shmemx_request_test(send, A_WHILE));
    gate.open();
    SUCCEEDS(shmemx_request_wait(&send, nullptr));
    SUCCEEDS(shmemx_request_wait(&receive, nullptr));
    CHECK(dest.read() == pattern(previous, count));
}

/* The stream still reads what the receive will overwrite. */
static void a_receive_waits_for_its_buffer(size_t count) {
    Buffer source(PRIVATE, pattern(me, count)), dest(PRIVATE, pattern(9, count)), saved(PRIVATE, count);
    shmemx_request_t send, receive;
    Gate gate(stream);
    vendor::copy_on(stream, saved.data, dest.data, dest.bytes());
    SUCCEEDS(shmemx_recv_nb(WORLD, dest.data, count, INT32, previous, 0, stream, &receive));
    SUCCEEDS(shmemx_send_nb(WORLD, source.data, count, INT32, next, 0, SHMEMX_NO_STREAM, &send));
    shmem_sync_all();
    CHECK(!shmemx_request_test(receive, A_WHILE));
    gate.open();
    SUCCEEDS(shmemx_request_wait(&receive, nullptr));
    SUCCEEDS(shmemx_request_wait(&send, nullptr));
    CHECK(saved.read() == pattern(9, count) && dest.read() == pattern(previous, count));
}

static void operations_follow_their_streams() {
    for (size_t count : {2, 100000}) {
        a_collective_waits_for_its_input(stream, count);
        a_send_waits_for_its_input(count);
        a_receive_waits_for_its_buffer(count);
    }
    a_collective_waits_for_its_input(nullptr, 2);
}

static void a_held_stream_does_not_hold_a_cancellation() {
    Buffer dest(PRIVATE, 1);
    Gate gate(stream);
    shmemx_request_t receive;
    SUCCEEDS(shmemx_recv_nb(WORLD, dest.data, 1, INT32, previous, 0, stream, &receive));
    shmemx_request_cancel(receive);
    CHECK(shmemx_request_wait(&receive, nullptr) && failed_with(SHMEMX_ERR_CANCELLED, ""));

    std::atomic<bool> returned{false};
    std::thread canceller([&] {
        for (; !returned; usleep(1000)) shmemx_cancel();
    });
    int result = shmemx_device_synchronize(stream);
    returned = true;
    canceller.join();
    CHECK(result && failed_with(SHMEMX_ERR_CANCELLED, "shmemx_device_synchronize"));
}

static void a_capture_is_refused() {
    vendor::while_capturing(stream, [] {
        shmemx_request_t request;
        CHECK(shmemx_team_sync_nb(WORLD, stream, &request) && failed_with(SHMEMX_ERR_ARGUMENT, "being captured"));
    });
    SUCCEEDS(shmemx_team_sync(WORLD));
}
