/* Events. Each record has a number, and whoever waits names the latest record at the time of the call. */
#include "internal.h"

struct event {
    struct object object;
    uint32_t flags;
    uint64_t recorded, reached, time;
    aclrtStream stream; /* these two locate the latest record */
    uint64_t position;
    struct point captured; /* counts while its graph is being captured */
};

static aclError create_event(aclrtEvent *handle, uint32_t flags) {
    REQUIRE_POINTER(handle);
    REQUIRE(flags && !(flags & ~(ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS | ACL_EVENT_TIME_LINE)), INVALID,
            "event flags %#x are not emulated", flags);
    struct event *event = new_object(EVENT, sizeof *event);
    event->flags = flags;
    *handle = event->object.handle;
    return 0;
}

static aclError find_event(aclrtEvent handle, struct event **event) {
    *event = find_object(EVENT, handle);
    REQUIRE(*event, INVALID, "%p is no event, or has been destroyed", handle);
    return 0;
}

aclError aclrtCreateEvent(aclrtEvent *event) {
    ENTER(0);
    return create_event(event, ACL_EVENT_SYNC | ACL_EVENT_TIME_LINE);
}

aclError aclrtCreateEventWithFlag(aclrtEvent *event, uint32_t flags) {
    ENTER(0);
    return create_event(event, flags);
}

aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flags) {
    ENTER(0);
    return create_event(event, flags);
}

aclError aclrtDestroyEvent(aclrtEvent handle) {
    ENTER(RELEASES);
    struct event *event;
    TRY(find_event(handle, &event));
    delete_object(event);
    return released();
}

static aclError run_record(const struct task *task) {
    struct event *event = find_object(EVENT, task->to);
    if (event && task->value >= event->reached) event->reached = task->value, event->time = now();
    return 0;
}

aclError aclrtRecordEvent(aclrtEvent handle, aclrtStream stream_handle) {
    ENTER(0);
    struct event *event;
    TRY(find_event(handle, &event));
    struct stream *stream;
    TRY(find_stream(stream_handle, &stream));
    if (stream->capture) return capture_record(stream, &event->captured);
    event->captured.graph = NULL;
    uint64_t number = event->recorded + 1;
    TRY(submit(stream_handle, (struct task){.run = run_record, .call = __func__, .to = handle, .value = number}));
    TRY(find_stream(stream_handle, &stream));
    TRY(find_event(handle, &event)); /* submitting may have waited */
    event->recorded = number, event->stream = stream->object.handle, event->position = stream->issued;
    return 0;
}

static aclError run_wait(const struct task *task) {
    struct event *event = find_object(EVENT, task->to);
    return event && event->reached < task->value ? NOT_YET : 0;
}

aclError aclrtStreamWaitEvent(aclrtStream stream_handle, aclrtEvent handle) {
    ENTER(0);
    struct event *event;
    TRY(find_event(handle, &event));
    REQUIRE(event->flags & ACL_EVENT_SYNC, INVALID, "streams wait only for events with ACL_EVENT_SYNC");
    struct stream *stream;
    TRY(find_stream(stream_handle, &stream));
    if (open_graph(event->captured.graph)) {
        REQUIRE(stream_handle, ACL_ERROR_RT_STREAM_CAPTURE_IMPLICIT, "the default stream cannot join a capture");
        return capture_wait(stream, event->captured);
    }
    REQUIRE(!stream->capture || !event->recorded, ACL_ERROR_RT_CAPTURE_DEPENDENCY, "the event was recorded outside the stream's capture");
    return submit(stream_handle, (struct task){.run = run_wait, .call = __func__, .to = handle, .value = event->recorded});
}

aclError aclrtSynchronizeEvent(aclrtEvent handle) {
    ENTER(0);
    struct event *event;
    TRY(find_event(handle, &event));
    TRY(refuse_captured(event->captured.graph, ACL_ERROR_RT_EVENT_CAPTURED));
    return await_task(event->stream, event->position, NEVER);
}

aclError aclrtQueryEventStatus(aclrtEvent handle, aclrtEventRecordedStatus *status) {
    ENTER(QUERY);
    REQUIRE_POINTER(status);
    struct event *event;
    TRY(find_event(handle, &event));
    TRY(refuse_captured(event->captured.graph, ACL_ERROR_RT_EVENT_CAPTURED));
    *status = event->reached < event->recorded ? ACL_EVENT_RECORDED_STATUS_NOT_READY : ACL_EVENT_RECORDED_STATUS_COMPLETE;
    return 0;
}

static aclError time_of(aclrtEvent handle, int64_t *time) {
    struct event *event;
    TRY(find_event(handle, &event));
    REQUIRE(event->flags & ACL_EVENT_TIME_LINE, INVALID, "only events with ACL_EVENT_TIME_LINE have a time");
    REQUIRE(event->recorded && event->reached == event->recorded, INVALID, "the stream has not reached the event");
    *time = event->time;
    return 0;
}

aclError aclrtEventElapsedTime(float *milliseconds, aclrtEvent start, aclrtEvent end) {
    ENTER(QUERY);
    REQUIRE_POINTER(milliseconds);
    int64_t from, to;
    TRY(time_of(start, &from));
    TRY(time_of(end, &to));
    *milliseconds = (to - from) / 1e6;
    return 0;
}
