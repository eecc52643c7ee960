#include "scenario.h"

#include <semaphore.h>

SCENARIO(tasks_run_late) {
    freeze_streams();
    char *device = device_memory(8), *pinned = pinned_memory(8);
    aclrtStream stream = new_stream();
    aclrtStreamStatus status;
    store(device, 0);
    OK(aclrtMemcpyAsync(device, 8, pinned, 8, H2D, stream));
    *(uint64_t *)pinned = 42;
    OK(aclrtStreamQuery(stream, &status));
    EQUAL(status, ACL_STREAM_STATUS_NOT_READY);
    EQUAL(load(device), 0);
    OK(aclrtSynchronizeStream(stream));
    EQUAL(load(device), 42);

    EQUAL(aclrtMemcpyAsync(device, 8, pinned, 8, D2D, stream), INVALID);
    EQUAL(aclrtMemcpyAsync(pinned, 4, pinned + 4, 4, ACL_MEMCPY_HOST_TO_HOST, stream), UNSUPPORTED);
    OK(aclrtMemcpyAsync(device, 8, pinned, 8, H2D, stream));
    OK(aclrtFreeHost(pinned));
    EQUAL(aclrtSynchronizeStream(stream), INVALID);
    OK(aclrtMemsetAsync(device, 8, 0, 8, stream));
    OK(aclrtFree(device));
    EQUAL(aclrtSynchronizeStream(stream), INVALID);
    OK(aclrtDestroyStream(stream));
    EQUAL(aclrtSynchronizeStream(stream), INVALID);
}

SCENARIO(tasks_run_unasked) {
    char *device = device_memory(8);
    for (int value = 1; value <= 100; value++) OK(aclrtValueWrite(device, value, 0, NULL));
    while (load(device) != 100) usleep(100);
    OK(aclrtFree(device));
}

SCENARIO(stream_limit) {
    for (int i = 0; i < 1984; i++) new_stream();
    aclrtStream stream;
    EQUAL(aclrtCreateStream(&stream), ACL_ERROR_RT_NO_STREAM_RESOURCE);
}

SCENARIO(events) {
    freeze_streams();
    char *device = device_memory(16);
    aclrtStream producer = new_stream(), consumer = new_stream();
    aclrtEvent start, done;
    aclrtEventRecordedStatus status;
    float elapsed;
    OK(aclrtCreateEvent(&start));
    OK(aclrtCreateEvent(&done));
    OK(aclrtRecordEvent(start, producer));
    OK(aclrtValueWrite(device, 7, 0, producer));
    OK(aclrtRecordEvent(done, producer));
    OK(aclrtStreamWaitEvent(consumer, done));
    OK(aclrtMemcpyAsync(device + 8, 8, device, 8, D2D, consumer));
    EQUAL(aclrtSynchronizeStreamWithTimeout(consumer, 2), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    OK(aclrtQueryEventStatus(done, &status));
    EQUAL(status, ACL_EVENT_RECORDED_STATUS_NOT_READY);
    EQUAL(aclrtEventElapsedTime(&elapsed, start, done), INVALID);
    OK(aclrtSynchronizeEvent(done));
    OK(aclrtSynchronizeStream(consumer));
    EQUAL(load(device + 8), 7);
    OK(aclrtEventElapsedTime(&elapsed, start, done));
    EQUAL(elapsed >= 0, 1);
    OK(aclrtDestroyEvent(start));
    OK(aclrtDestroyEvent(done));
    OK(aclrtFree(device));
}

SCENARIO(stream_values) {
    static const struct {
        uint32_t condition;
        uint64_t value, unmet, met;
    } waits[] = {
        {ACL_STREAM_WAIT_VALUE_GEQ, 5, UINT64_MAX, 6},
        {ACL_STREAM_WAIT_VALUE_EQ, 5, 6, 5},
        {ACL_STREAM_WAIT_VALUE_AND, 4, 3, 6},
        {ACL_STREAM_WAIT_VALUE_NOR, ~1UL, 1, 2},
    };
    char *device = device_memory(16), *pinned = pinned_memory(8);
    for (int i = 0; i < 4; i++) {
        store(device, waits[i].unmet);
        OK(aclrtValueWait(device, waits[i].value, waits[i].condition, NULL));
        EQUAL(aclrtSynchronizeStreamWithTimeout(NULL, 2), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
        store(device, waits[i].met);
        OK(aclrtSynchronizeStream(NULL));
    }
    EQUAL(aclrtValueWrite(device + 4, 1, 0, NULL), ACL_ERROR_RT_ADDR_UNALIGNED);
    EQUAL(aclrtValueWrite(pinned, 1, 0, NULL), INVALID);
    EQUAL(aclrtValueWait(device, 1, 4, NULL), INVALID);
    OK(aclrtFreeHost(pinned));
    OK(aclrtFree(device));
}

SCENARIO(reductions) {
    char *device = device_memory(9UL << 30), *pinned = pinned_memory(8);
    store(device, 0x7FFF0001FFFF0003), store(device + 8, 0x0001000200010004);
    OK(aclrtReduceAsync(device, device + 8, 8, SUM, ACL_INT16, NULL, NULL));
    OK(aclrtSynchronizeStream(NULL));
    EQUAL(load(device), 0x8000000300000007);
    EQUAL(aclrtReduceAsync(device, device + 8, 8, SUM, ACL_INT64, NULL, NULL), UNSUPPORTED);
    EQUAL(aclrtReduceAsync(device, device + 8, 8, SUM, ACL_UINT32, NULL, NULL), UNSUPPORTED);
    EQUAL(aclrtReduceAsync(device + 2, device + 8, 4, SUM, ACL_INT32, NULL, NULL), ACL_ERROR_RT_ADDR_UNALIGNED);
    EQUAL(aclrtReduceAsync(device, pinned, 8, SUM, ACL_INT32, NULL, NULL), INVALID);
    EQUAL(aclrtReduceAsync(device, device + 8, (4UL << 30) + 4, SUM, ACL_INT32, NULL, NULL), INVALID);
    OK(aclrtFreeHost(pinned));
    OK(aclrtFree(device));
}

static sem_t entered, release;

static void hold(void *unused) {
    EQUAL(aclrtSynchronizeStream(unused), UNSUPPORTED);
    sem_post(&entered);
    sem_wait(&release);
}

static void mark(void *flag) { *(int *)flag = 1; }

SCENARIO(callbacks_share_a_thread) {
    sem_init(&entered, 0, 0), sem_init(&release, 0, 0);
    aclrtStream first = new_stream(), second = new_stream();
    int ran = 0;
    OK(aclrtLaunchHostFunc(first, hold, NULL));
    sem_wait(&entered);
    OK(aclrtLaunchHostFunc(second, mark, &ran));
    EQUAL(aclrtSynchronizeStreamWithTimeout(second, 5), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    sem_post(&release);
    OK(aclrtSynchronizeDevice());
    EQUAL(ran, 1);
}
