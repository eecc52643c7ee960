/* The library while streams are being captured, and its calls on streams in graphs.
 *   beside   works while one thread or another captures in the global mode
 *   replays  captures every call on a stream, and replays it
 *   MISTAKE  makes it on PE 1; with a further argument, errors return */
#include "support.h"

#include <pthread.h>
#include <shmemx.h>

#define ROUNDS 12
#define BLOCK 256

static aclrtStream stream, other;
static aclrtContext context;
static char *source, *inbox;
static int32_t *arrived, *sum, *hold;

/* As a kernel would, since a capture forbids the program's own copies. */
static int32_t peek(const int32_t *word) {
    int32_t value;
    CHECK(aclemuKernelLoad(&value, word, sizeof value) == 0);
    return value;
}

static char pattern(int pe, int round, int i) { return (char)(pe * 31 + round * 7 + i + 1); }

static void fill_source(int round) {
    char bytes[BLOCK];
    for (int i = 0; i < BLOCK; i++) bytes[i] = pattern(me, round, i);
    CHECK(aclemuKernelStore(source, bytes, BLOCK) == 0);
}

static int has_pattern(const char *bytes, int n, int pe, int round, int first) {
    for (int i = 0; i < n; i++)
        if (bytes[i] != pattern(pe, round, first + i)) return 0;
    return 1;
}

static int device_has_pattern(const char *device, int n, int pe, int round, int first) {
    char bytes[BLOCK];
    CHECK(aclemuKernelLoad(bytes, device, n) == 0);
    return has_pattern(bytes, n, pe, round, first);
}

static void finish(aclrtStream s) { CHECK(aclrtSynchronizeStream(s) == 0); }

static void begin_capture(aclrtStream s) { CHECK(aclmdlRICaptureBegin(s, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL) == 0); }

static aclmdlRI end_capture(aclrtStream s) {
    aclmdlRI graph;
    CHECK(aclmdlRICaptureEnd(s, &graph) == 0);
    return graph;
}

static void replay(aclmdlRI graph, aclrtStream s) { CHECK(aclmdlRIExecuteAsync(graph, s) == 0); }

static void destroy(aclmdlRI graph) { CHECK(aclmdlRIDestroy(graph) == 0); }

static void reset(void) {
    aclshmem_barrier_all();
    store(arrived, 0);
    store(sum, 0);
    store(hold, 0);
    aclshmem_barrier_all();
}

/* What makes the library copy synchronously: on the caller's thread, on its own, and for its peers. */
static void work(int round) {
    char got[BLOCK];
    int32_t *fresh = aclshmem_calloc(1, sizeof *fresh);
    fill_source(round);
    aclshmem_barrier_all();
    for (int pe = 0; pe < pes; pe++) shmem_int32_atomic_add(fresh, me + 1, pe);
    aclshmem_putmem(inbox, source, BLOCK, next);
    aclshmem_getmem(got, source + 3, 100, next);
    CHECK(has_pattern(got, 100, next, round, 3));
    aclshmemx_putmem_on_stream(inbox + BLOCK + 1, source + 2, 50, next, stream);
    aclshmemx_signal_op_on_stream(arrived, round, ACLSHMEM_SIGNAL_SET, next, stream);
    aclshmemx_signal_wait_until_on_stream(arrived, ACLSHMEM_CMP_EQ, round, stream);
    aclshmemx_barrier_all_on_stream(stream);
    aclshmem_signal_wait_until(arrived, ACLSHMEM_CMP_EQ, round);
    finish(stream);
    aclshmemx_barrier_all_on_stream(NULL);
    finish(NULL);
    CHECK(peek(fresh) == pes * (pes + 1) / 2);
    CHECK(device_has_pattern(inbox, BLOCK, previous, round, 0) && device_has_pattern(inbox + BLOCK + 1, 50, previous, round, 2));
    aclshmem_team_t team;
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) == 0);
    aclshmem_team_destroy(team);
    aclshmem_free(fresh);
    CHECK(aclrtMemset(hold, 4, 0, 4) == ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT); /* the thread has its own mode back */
}

static pthread_barrier_t meeting;

static void *capture_between_meetings(void *unused) {
    CHECK(aclrtSetCurrentContext(context) == 0);
    begin_capture(other);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    destroy(end_capture(other));
    return unused;
}

static void beside(void) {
    pthread_t thread;
    CHECK(pthread_barrier_init(&meeting, NULL, 2) == 0 && pthread_create(&thread, NULL, capture_between_meetings, NULL) == 0);
    pthread_barrier_wait(&meeting);
    work(1);
    CHECK(aclshmem_finalize() == 0);
    start();
    source = aclshmem_align(64, BLOCK), inbox = aclshmem_align(64, 4 * BLOCK), arrived = aclshmem_calloc(3, 4), hold = arrived + 2;
    pthread_barrier_wait(&meeting);
    CHECK(pthread_join(thread, NULL) == 0);

    begin_capture(other);
    work(2);
    destroy(end_capture(other));
}

/* Every call, with each way of moving data: aligned and not, from and to the device and the host. */
static void every_call(void) {
    char *on_device = device_memory(BLOCK), sent[40], got[40] = {0};
    reset();
    fill_source(0);
    uint64_t tasks = aclemuCount("tasks");
    begin_capture(stream);
    aclshmemx_barrier_all_on_stream(stream);
    aclshmemx_putmem_on_stream(inbox, source, BLOCK, next, stream);
    aclshmemx_putmem_on_stream(inbox + BLOCK + 1, source + 2, 77, next, stream);
    aclshmemx_putmem_on_stream(inbox + 2 * BLOCK, sent, sizeof sent, next, stream);
    aclshmemx_quiet_on_stream(stream);
    aclshmemx_signal_op_on_stream(arrived, 1, ACLSHMEM_SIGNAL_SET, next, stream);
    aclshmemx_signal_wait_until_on_stream(arrived, ACLSHMEM_CMP_EQ, 1, stream);
    aclshmemx_getmem_on_stream(inbox + 3 * BLOCK, inbox, BLOCK, me, stream);
    aclshmemx_signal_op_on_stream(arrived, 0, ACLSHMEM_SIGNAL_SET, me, stream);
    aclshmemx_signal_op_on_stream(sum, me + 1, ACLSHMEM_SIGNAL_ADD, 0, stream);
    aclshmemx_barrier_on_stream(ACLSHMEM_TEAM_WORLD, stream);
    aclshmemx_getmem_on_stream(on_device, source, BLOCK, next, stream);
    aclshmemx_getmem_on_stream(got, source + 5, sizeof got, next, stream);
    aclshmemx_handle_wait((aclshmem_handle_t){ACLSHMEM_TEAM_WORLD}, stream);
    aclmdlRI graph = end_capture(stream);
    CHECK(aclemuCount("tasks") == tasks);
    aclshmem_barrier_all();
    CHECK(peek(sum) == 0 && peek(arrived) == 0 && peek((int32_t *)inbox) == 0 && got[0] == 0);
    aclshmem_barrier_all();

    for (int round = 1; round <= ROUNDS; round++) {
        aclrtStream on = round % 3 == 0 ? NULL : round % 3 == 1 ? stream : other;
        fill_source(round);
        for (int i = 0; i < (int)sizeof sent; i++) sent[i] = pattern(me, round, 9 + i);
        replay(graph, on);
        finish(on);
        CHECK(device_has_pattern(inbox + 3 * BLOCK, BLOCK, previous, round, 0));
        CHECK(device_has_pattern(inbox + BLOCK + 1, 77, previous, round, 2));
        CHECK(device_has_pattern(inbox + 2 * BLOCK, sizeof sent, previous, round, 9));
        CHECK(device_has_pattern(on_device, BLOCK, next, round, 0) && has_pattern(got, sizeof got, next, round, 5));
        CHECK(me != 0 || peek(sum) == round * pes * (pes + 1) / 2);
    }
    destroy(graph);
    CHECK(aclrtFree(on_device) == 0);
}

/* Replays queue up among plain calls, and PE 0's replayed barriers match the others' plain ones. */
static void mixed_with_plain_calls(void) {
    int32_t seen[2 * ROUNDS];
    reset();
    begin_capture(other);
    aclshmemx_signal_op_on_stream(sum, 1, ACLSHMEM_SIGNAL_ADD, next, other);
    if (me == 0) aclshmemx_barrier_all_on_stream(other);
    aclmdlRI graph = end_capture(other);
    aclshmemx_signal_wait_until_on_stream(hold, ACLSHMEM_CMP_EQ, 1, stream);
    for (int round = 0; round < ROUNDS; round++) {
        replay(graph, stream);
        if (me != 0) aclshmemx_barrier_all_on_stream(stream);
        aclshmemx_getmem_on_stream(&seen[round], sum, 4, me, stream);
        aclshmemx_barrier_all_on_stream(stream);
    }
    aclshmem_barrier_all();
    CHECK(peek(sum) == 0);
    aclshmem_barrier_all();
    aclshmemx_signal_op_on_stream(hold, 1, ACLSHMEM_SIGNAL_SET, me, other);
    finish(stream);
    for (int round = 0; round < ROUNDS; round++) CHECK(seen[round] == round + 1);
    destroy(graph);
}

/* One branch waits for the other's signal, so a call that waits must not hold up the rest of its graph. */
static void branches(void) {
    aclrtEvent fork, join;
    CHECK(aclrtCreateEvent(&fork) == 0 && aclrtCreateEvent(&join) == 0);
    reset();
    begin_capture(stream);
    CHECK(aclrtRecordEvent(fork, stream) == 0 && aclrtStreamWaitEvent(other, fork) == 0);
    aclshmemx_signal_wait_until_on_stream(arrived, ACLSHMEM_CMP_EQ, 1, stream);
    aclshmemx_signal_op_on_stream(arrived, 0, ACLSHMEM_SIGNAL_SET, me, stream);
    aclshmemx_signal_op_on_stream(sum, 1, ACLSHMEM_SIGNAL_ADD, me, other);
    aclshmemx_signal_op_on_stream(arrived, 1, ACLSHMEM_SIGNAL_SET, me, other);
    CHECK(aclrtRecordEvent(join, other) == 0 && aclrtStreamWaitEvent(stream, join) == 0);
    aclmdlRI graph = end_capture(stream);
    for (int round = 0; round < ROUNDS; round++) replay(graph, stream);
    finish(stream);
    CHECK(peek(sum) == ROUNDS && peek(arrived) == 0);
    destroy(graph);
    CHECK(aclrtDestroyEvent(fork) == 0 && aclrtDestroyEvent(join) == 0);
}

/* A cancellation ends the replay that waits, and no later one. */
static void cancellation(void) {
    reset();
    shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    begin_capture(stream);
    aclshmemx_signal_wait_until_on_stream(hold, ACLSHMEM_CMP_EQ, 1, stream);
    aclmdlRI graph = end_capture(stream);
    replay(graph, stream);
    while (aclrtSynchronizeStreamWithTimeout(stream, 5) != 0) shmemx_cancel();
    CHECK(shmemx_get_error(NULL, 0) == SHMEMX_ERR_CANCELLED);
    replay(graph, stream);
    CHECK(aclrtSynchronizeStreamWithTimeout(stream, 50) == ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    store(hold, 1);
    finish(stream);
    CHECK(shmemx_get_error(NULL, 0) == 0);
    shmemx_set_error_mode(SHMEMX_ERRORS_FATAL);
    destroy(graph);
}

static void make_mistake(const char *mistake) {
    aclshmem_team_t team;
    CHECK(aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 1, pes, &team) == 0);
    int team_ends = !strcmp(mistake, "replay after its team"), left_waiting = !strcmp(mistake, "replay left waiting");
    begin_capture(stream);
    if (left_waiting) aclshmemx_signal_op_on_stream(arrived, 1, ACLSHMEM_SIGNAL_SET, me, stream);
    if (left_waiting) aclshmemx_signal_wait_until_on_stream(hold, ACLSHMEM_CMP_EQ, 1, stream);
    else aclshmemx_barrier_on_stream(team, stream);
    aclmdlRI graph = end_capture(stream);
    if (left_waiting && me == 1) {
        replay(graph, stream);
        aclshmem_signal_wait_until(arrived, ACLSHMEM_CMP_EQ, 1);
    }
    if (team_ends) aclshmem_team_destroy(team);
    else aclshmem_finalize();
    if (me == 1) replay(graph, stream), replay(graph, stream);
    finish(stream);
    char message[512];
    if (me == 1 && shmemx_get_error(message, sizeof message)) printf("returned: %s\n", message);
    destroy(graph);
    if (team_ends) CHECK(aclshmem_finalize() == 0);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (argc > 2) shmemx_set_error_mode(SHMEMX_ERRORS_RETURN);
    begin();
    CHECK(aclrtGetCurrentContext(&context) == 0 && aclrtCreateStream(&stream) == 0 && aclrtCreateStream(&other) == 0);
    source = aclshmem_align(64, BLOCK), inbox = aclshmem_align(64, 4 * BLOCK), arrived = aclshmem_calloc(3, 4);
    sum = arrived + 1, hold = arrived + 2;
    store((int32_t *)inbox, 0);
    if (!strcmp(argv[1], "beside")) {
        beside();
        CHECK(aclshmem_finalize() == 0);
    } else if (!strcmp(argv[1], "replays")) {
        uint64_t refused = aclemuCount("refused");
        every_call();
        mixed_with_plain_calls();
        branches();
        cancellation();
        CHECK(aclshmem_finalize() == 0 && aclemuCount("refused") == refused);
    } else {
        make_mistake(argv[1]);
    }
    CHECK(aclrtDestroyStream(stream) == 0 && aclrtDestroyStream(other) == 0);
    release_device();
}
