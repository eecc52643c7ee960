/* Capturing streams into a graph, and what threads may do meanwhile. */
#include "internal.h"

static __thread aclmdlRICaptureMode thread_mode = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;

bool is_unsafe_in_capture(const char *call) {
    return objects[GRAPH] && (!strcmp(call, "aclrtMemcpy") || !strcmp(call, "aclrtMemcpy2d") || !strcmp(call, "aclrtMemset"));
}

/* The runtime's source spares the threads of other contexts. Its documents do not. */
static bool forbids_unsafe_calls(const struct graph *graph) {
    if (graph->complete || thread_mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED) return false;
    if (pthread_equal(graph->thread, pthread_self())) return graph->mode != ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
    return graph->mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL && thread_mode == ACL_MODEL_RI_CAPTURE_MODE_GLOBAL;
}

/* The capture goes on after a refusal. */
aclError check_capture_mode(void) {
    EACH(graph, graph, GRAPH)
        REQUIRE(!forbids_unsafe_calls(graph), ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT,
                "a stream is being captured, and this thread has not relaxed its mode by aclmdlRICaptureThreadExchangeMode");
    return 0;
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode *mode) {
    ENTER(0);
    REQUIRE_POINTER(mode);
    REQUIRE(*mode <= ACL_MODEL_RI_CAPTURE_MODE_RELAXED, INVALID, "mode %d is unknown", *mode);
    aclmdlRICaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return 0;
}

/* Returns the graph if it is being captured. */
struct graph *open_graph(aclmdlRI handle) {
    struct graph *graph = find_object(GRAPH, handle);
    return graph && !graph->complete ? graph : NULL;
}

/* For waits and queries, which by the documents also spoil the capture. */
aclError refuse_captured(aclmdlRI handle, aclError code) {
    struct graph *graph = open_graph(handle);
    if (!graph) return 0;
    graph->invalid = true;
    return REFUSE(code, "it is being captured, and the capture is now invalid");
}

static aclError add_branch(struct graph *graph, struct stream *stream) {
    REQUIRE(graph->branch_count < MAX_BRANCHES, ACL_ERROR_RT_NO_STREAM_RESOURCE, "the emulator captures at most %d streams together", MAX_BRANCHES);
    struct branch *branch = &graph->branches[graph->branch_count];
    if (graph->branch_count) TRY(create_stream(&branch->runner));
    stream->capture = graph->object.handle;
    stream->branch = graph->branch_count++;
    return 0;
}

aclError capture_task(struct stream *stream, struct task *task) {
    struct graph *graph = open_graph(stream->capture);
    REQUIRE(!graph->invalid, ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED, "an earlier mistake has made the capture invalid");
    task->branch = stream->branch;
    append_task(&graph->tasks, task);
    graph->branches[stream->branch].length++;
    return 0;
}

aclError capture_record(struct stream *stream, struct point *point) {
    struct graph *graph = open_graph(stream->capture);
    struct point next = {stream->capture, stream->branch, graph->branches[stream->branch].length + 1};
    TRY(capture_task(stream, &(struct task){.run = run_pass_point, .call = "aclrtRecordEvent", .point = next}));
    *point = next;
    return 0;
}

/* A stream that waits for a point of a capture joins that capture. */
aclError capture_wait(struct stream *stream, struct point point) {
    struct graph *graph = open_graph(point.graph);
    if (stream->capture && stream->capture != point.graph) {
        graph->invalid = open_graph(stream->capture)->invalid = true;
        return REFUSE(ACL_ERROR_STREAM_CAPTURE_CONFLICT, "the event and the stream are in different captures");
    }
    if (!stream->capture) TRY(add_branch(graph, stream));
    TRY(capture_task(stream, &(struct task){.run = run_await_point, .call = "aclrtStreamWaitEvent", .point = point}));
    struct branch *awaited = &graph->branches[point.branch];
    if (point.branch != stream->branch) awaited->awaited = MAX(awaited->awaited, point.position);
    return 0;
}

aclError aclmdlRICaptureBegin(aclrtStream handle, aclmdlRICaptureMode mode) {
    ENTER(0);
    REQUIRE(handle && mode <= ACL_MODEL_RI_CAPTURE_MODE_RELAXED, INVALID, "the default stream cannot be captured, or the mode is unknown");
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    REQUIRE(!stream->capture, ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured already");
    struct graph *graph = new_object(GRAPH, sizeof *graph);
    graph->context = stream->context;
    graph->mode = mode;
    graph->thread = pthread_self();
    return add_branch(graph, stream);
}

aclError aclmdlRICaptureGetInfo(aclrtStream handle, aclmdlRICaptureStatus *status, aclmdlRI *result) {
    ENTER(0);
    REQUIRE(handle, ACL_ERROR_INVALID_PARAM, "the stream is NULL, which this call does not take for the default stream");
    REQUIRE_POINTER(status || result);
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    struct graph *graph = open_graph(stream->capture);
    aclmdlRICaptureStatus found = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    if (graph) found = graph->invalid ? ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED : ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE;
    if (status) *status = found;
    if (result) *result = stream->capture;
    return 0;
}

static aclError check_ending(const struct graph *graph) {
    REQUIRE(graph->mode == ACL_MODEL_RI_CAPTURE_MODE_RELAXED || pthread_equal(graph->thread, pthread_self()),
            ACL_ERROR_RT_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    REQUIRE(!graph->invalid, ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED, "an earlier mistake has made the capture invalid");
    for (int i = 1; i < graph->branch_count; i++)
        REQUIRE(graph->branches[i].awaited == graph->branches[i].length, ACL_ERROR_RT_STREAM_UNJOINED,
                "a stream that joined the capture does not end in an event that another waits for");
    return 0;
}

aclError aclmdlRICaptureEnd(aclrtStream handle, aclmdlRI *result) {
    ENTER(0);
    REQUIRE_POINTER(result);
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    struct graph *graph = open_graph(stream->capture);
    REQUIRE(graph, ACL_ERROR_RT_STREAM_NOT_CAPTURED, "the stream is not being captured");
    REQUIRE(stream->branch == 0, ACL_ERROR_RT_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream");
    aclError mistake = check_ending(graph);
    graph->complete = true;
    EACH(stream, member, STREAM)
        if (member->capture == graph->object.handle) member->capture = NULL;
    *result = mistake ? NULL : graph->object.handle;
    if (mistake) destroy_graph(graph);
    return mistake;
}
