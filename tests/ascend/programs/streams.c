/* The calls on streams: each returns at once, and happens in its stream's order. */
#include "support.h"

static aclrtStream stream, other;
static int32_t *source, *inbox, *signal, *hold;

static void finish(aclrtStream s) { CHECK(aclrtSynchronizeStream(s) == 0); }

static void reset(void) {
    aclshmem_barrier_all();
    store(source, 100 + me);
    store(inbox, 0);
    store(signal, 0);
    store(hold, 0);
    aclshmem_barrier_all();
}

static void hold_stream(void) { aclshmemx_signal_wait_until_on_stream(hold, ACLSHMEM_CMP_LT, 0, stream); }

/* From another stream, which a waiting one must not stall. */
static void release_stream(void) { aclshmemx_signal_op_on_stream(hold, -1, ACLSHMEM_SIGNAL_SET, me, other); }

static void transfers(int32_t *from, int32_t *into) {
    reset();
    store(from, 100 + me);
    store(into, 0);
    hold_stream();
    aclshmemx_putmem_on_stream(inbox, from, 4, next, stream);
    aclshmemx_signal_op_on_stream(signal, 1, ACLSHMEM_SIGNAL_SET, next, stream);
    aclshmemx_signal_wait_until_on_stream(signal, ACLSHMEM_CMP_EQ, 1, stream);
    aclshmemx_getmem_on_stream(into, inbox, 4, me, stream);
    aclshmem_barrier_all();
    CHECK(load(inbox) == 0 && load(signal) == 0 && load(into) == 0);
    aclshmem_barrier_all();
    release_stream();
    finish(stream);
    CHECK(load(into) == 100 + previous);
    aclshmemx_getmem_on_stream(into, source, 4, next, stream);
    finish(stream);
    CHECK(load(into) == 100 + next);
}

static void additions(void) {
    reset();
    for (int i = 0; i < 3; i++) aclshmemx_signal_op_on_stream(signal, me + 1, ACLSHMEM_SIGNAL_ADD, 0, i % 2 ? other : stream);
    if (me == 0) aclshmemx_signal_wait_until_on_stream(signal, ACLSHMEM_CMP_GE, 3 * pes * (pes + 1) / 2, stream);
    finish(other);
    finish(stream);
    CHECK(me != 0 || load(signal) == 3 * pes * (pes + 1) / 2);
}

static void quiet(void) {
    reset();
    aclshmem_getmem_nbi(inbox, source, 4, next);
    aclshmemx_quiet_on_stream(stream);
    finish(stream);
    CHECK(load(inbox) == 100 + next);
}

/* PE 0's stream comes late, and the host meanwhile runs barriers of its own, which the streams' must not count. */
static void barrier(int way) {
    reset();
    if (me == 0) hold_stream();
    aclshmemx_putmem_on_stream(inbox, source, 4, next, stream);
    if (way == 0) aclshmemx_barrier_all_on_stream(stream);
    if (way == 1) aclshmemx_barrier_on_stream(ACLSHMEM_TEAM_WORLD, stream);
    if (way == 2) aclshmemx_handle_wait((aclshmem_handle_t){ACLSHMEM_TEAM_WORLD}, stream);
    aclshmemx_putmem_on_stream(signal, inbox, 4, me, stream);
    aclshmem_free(aclshmem_malloc(64));
    CHECK(load(signal) == 0);
    aclshmem_barrier_all();
    release_stream();
    finish(other);
    finish(stream);
    CHECK(load(signal) == 100 + previous);
}

static void team_barrier(void) {
    aclshmem_team_t pair;
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, 2, &pair) == 0);
    reset();
    if (me < 2) aclshmemx_putmem_on_stream(inbox, source, 4, 1 - me, stream);
    aclshmemx_barrier_on_stream(pair, stream);
    finish(stream);
    CHECK(load(inbox) == (me < 2 ? 101 - me : 0));
    aclshmem_team_destroy(pair);
}

/* Without a stream, transfers and signals are the host's own calls, and a barrier is on ACL's default stream. */
static void no_stream(void) {
    reset();
    aclshmemx_putmem_on_stream(inbox, source, 4, next, NULL);
    aclshmemx_quiet_on_stream(NULL);
    aclshmemx_signal_op_on_stream(signal, 7, ACLSHMEM_SIGNAL_ADD, next, NULL);
    aclshmemx_signal_wait_until_on_stream(signal, ACLSHMEM_CMP_EQ, 7, NULL);
    aclshmemx_getmem_on_stream(hold, source, 4, next, NULL);
    aclshmem_barrier_all();
    CHECK(load(inbox) == 100 + previous && load(hold) == 100 + next);
    reset();
    aclshmem_putmem_nbi(inbox, source, 4, next);
    aclshmemx_barrier_all_on_stream(NULL);
    finish(NULL);
    CHECK(load(inbox) == 100 + previous);
}

int main(void) {
    begin();
    CHECK(aclrtCreateStream(&stream) == 0 && aclrtCreateStream(&other) == 0);
    source = aclshmem_malloc(16);
    inbox = source + 1, signal = source + 2, hold = source + 3;
    int32_t on_host[2], *on_device = device_memory(8);
    transfers(on_device, on_device + 1);
    transfers(on_host, on_host + 1);
    additions();
    quiet();
    for (int way = 0; way < 3; way++) barrier(way);
    team_barrier();
    no_stream();

    /* Finalising completes what is still on a stream. */
    reset();
    aclshmemx_putmem_on_stream(inbox, source, 4, next, stream);
    aclshmemx_barrier_all_on_stream(stream);
    aclshmemx_getmem_on_stream(on_host, inbox, 4, next, stream);
    CHECK(aclshmem_finalize() == 0);
    CHECK(on_host[0] == 100 + me);
    CHECK(aclrtFree(on_device) == 0 && aclrtDestroyStream(stream) == 0 && aclrtDestroyStream(other) == 0);
    release_device();
}
