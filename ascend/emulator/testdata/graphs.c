#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

#define GLOBAL ACL_MODEL_RI_CAPTURE_MODE_GLOBAL

static aclmdlRI end_capture(aclrtStream stream) {
    aclmdlRI graph;
    OK(aclmdlRICaptureEnd(stream, &graph));
    return graph;
}

static aclmdlRICaptureStatus status_of(aclrtStream stream) {
    aclmdlRICaptureStatus status;
    OK(aclmdlRICaptureGetInfo(stream, &status, NULL));
    return status;
}

struct attempt {
    aclrtContext context;
    aclmdlRICaptureMode mode;
    bool refused;
    char *device;
};

static void *make_unsafe_calls(void *argument) {
    struct attempt *attempt = argument;
    aclError wanted = attempt->refused ? ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT : 0;
    aclmdlRICaptureMode mode = attempt->mode;
    char pageable[64] __attribute__((aligned(64))) = {0};
    OK(aclrtSetCurrentContext(attempt->context));
    OK(aclmdlRICaptureThreadExchangeMode(&mode));
    EQUAL(mode, GLOBAL);
    EQUAL(aclrtMemcpy(attempt->device, 8, pageable, 8, H2D), wanted);
    EQUAL(aclrtMemcpy2d(attempt->device, 8, pageable, 8, 4, 2, H2D), wanted);
    EQUAL(aclrtMemset(attempt->device, 8, 0, 8), wanted);
    OK(aclrtFree(device_memory(8)));
    OK(aclrtSynchronizeStream(NULL));
    OK(aclmdlRICaptureThreadExchangeMode(&mode));
    EQUAL(mode, attempt->mode);
    return NULL;
}

SCENARIO(capture_modes) {
    /* By the capture's mode and then the thread's: global, thread-local, relaxed. */
    const bool own_refused[3][3] = {{1, 1, 0}, {1, 1, 0}, {0, 0, 0}}, others_refused[3][3] = {{1, 0, 0}, {0, 0, 0}, {0, 0, 0}};
    aclrtStream stream = new_stream();
    struct attempt attempt = {.device = device_memory(64)};
    OK(aclrtGetCurrentContext(&attempt.context));
    for (int capture = 0; capture < 3; capture++) {
        OK(aclmdlRICaptureBegin(stream, capture));
        for (attempt.mode = 0; attempt.mode < 3; attempt.mode++) {
            attempt.refused = own_refused[capture][attempt.mode];
            make_unsafe_calls(&attempt);
            attempt.refused = others_refused[capture][attempt.mode];
            pthread_t thread;
            OK(pthread_create(&thread, NULL, make_unsafe_calls, &attempt));
            OK(pthread_join(thread, NULL));
        }
        OK(aclmdlRIDestroy(end_capture(stream)));
    }
    OK(aclrtFree(attempt.device));
}

SCENARIO(capture_mistakes) {
    aclrtStream stream = new_stream(), side = new_stream();
    aclrtEvent event;
    aclmdlRI graph;
    OK(aclrtCreateEvent(&event));
    EQUAL(aclmdlRICaptureGetInfo(NULL, NULL, &graph), ACL_ERROR_INVALID_PARAM);
    EQUAL(aclmdlRICaptureEnd(stream, &graph), ACL_ERROR_RT_STREAM_NOT_CAPTURED);

    OK(aclmdlRICaptureBegin(stream, GLOBAL));
    EQUAL(status_of(stream), ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
    EQUAL(aclrtSynchronizeStream(stream), ACL_ERROR_RT_STREAM_CAPTURED);
    EQUAL(status_of(stream), ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED);
    EQUAL(aclmdlRICaptureEnd(stream, &graph), ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED);
    EQUAL(status_of(stream), ACL_MODEL_RI_CAPTURE_STATUS_NONE);

    OK(aclrtRecordEvent(event, side));
    OK(aclmdlRICaptureBegin(stream, GLOBAL));
    EQUAL(aclrtStreamWaitEvent(stream, event), ACL_ERROR_RT_CAPTURE_DEPENDENCY);
    OK(aclrtRecordEvent(event, stream));
    OK(aclrtStreamWaitEvent(side, event));
    EQUAL(aclmdlRICaptureEnd(side, &graph), ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED);
    EQUAL(aclmdlRICaptureEnd(stream, &graph), ACL_ERROR_RT_STREAM_UNJOINED);
    OK(aclrtDestroyEvent(event));
}

static void increment(void *counter) { ++*(int *)counter; }

/* The first branch waits for a word that only the second writes, so they must run at the same time. */
SCENARIO(replays_with_branches) {
    aclrtStream stream = new_stream(), side = new_stream();
    aclrtEvent fork, join;
    char *word = device_memory(8);
    int calls = 0;
    OK(aclrtCreateEvent(&fork));
    OK(aclrtCreateEvent(&join));
    store(word, 0);
    OK(aclmdlRICaptureBegin(stream, GLOBAL));
    OK(aclrtRecordEvent(fork, stream));
    OK(aclrtStreamWaitEvent(side, fork));
    OK(aclrtValueWait(word, 1, ACL_STREAM_WAIT_VALUE_EQ, stream));
    OK(aclrtValueWrite(word, 0, 0, stream));
    OK(aclrtValueWrite(word, 1, 0, side));
    OK(aclrtLaunchHostFunc(side, increment, &calls));
    OK(aclrtRecordEvent(join, side));
    OK(aclrtStreamWaitEvent(stream, join));
    aclmdlRI graph = end_capture(stream);
    OK(aclrtSynchronizeDevice());
    EQUAL(calls, 0);
    for (int i = 0; i < 20; i++) OK(aclmdlRIExecuteAsync(graph, i % 3 ? stream : side));
    OK(aclmdlRIDestroy(graph));
    EQUAL(calls, 20);
    EQUAL(load(word), 0);
    EQUAL(aclmdlRIExecuteAsync(graph, stream), INVALID);
    OK(aclrtDestroyEvent(fork));
    OK(aclrtDestroyEvent(join));
    OK(aclrtFree(word));
}

SCENARIO(destroy_callbacks) {
    const char *release = getenv("ACLEMU_RELEASE");
    bool absent = release && !strcmp(release, "8.5");
    EQUAL(!dlsym(dlopen(NULL, RTLD_LAZY), "aclmdlRIDestroyRegisterCallback"), absent);
    if (absent) return;
    aclrtStream stream = new_stream();
    int calls = 0;
    OK(aclmdlRICaptureBegin(stream, GLOBAL));
    aclmdlRI graph = end_capture(stream);
    OK(aclmdlRIDestroyRegisterCallback(graph, increment, &calls));
    EQUAL(aclmdlRIDestroyRegisterCallback(graph, increment, NULL), INVALID);
    EQUAL(calls, 0);
    OK(aclmdlRIDestroy(graph));
    EQUAL(calls, 1);
}
