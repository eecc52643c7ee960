/* Graphs: the tasks of one stream, captured and replayed. */
#include "internal.h"

struct graph {
    struct object object;
    aclrtContext context;
    struct tasks tasks;
    bool complete;
};

void capture_task(aclmdlRI handle, const struct task *task) {
    struct graph *graph = find_object(GRAPH, handle);
    append_task(&graph->tasks, task);
}

static aclError find_graph(aclmdlRI handle, struct graph **graph) {
    *graph = find_object(GRAPH, handle);
    REQUIRE(*graph && (*graph)->complete, INVALID, "%p is not from aclmdlRICaptureEnd, or has been destroyed", handle);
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
    stream->capture = graph->object.handle;
    return 0;
}

aclError aclmdlRICaptureGetInfo(aclrtStream handle, aclmdlRICaptureStatus *status, aclmdlRI *graph) {
    ENTER(0);
    REQUIRE_POINTER(status || graph);
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    if (status) *status = stream->capture ? ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE : ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    if (graph) *graph = stream->capture;
    return 0;
}

aclError aclmdlRICaptureEnd(aclrtStream handle, aclmdlRI *result) {
    ENTER(0);
    REQUIRE_POINTER(result);
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    struct graph *graph = find_object(GRAPH, stream->capture);
    REQUIRE(graph, INVALID, "the stream is not being captured");
    graph->complete = true;
    *result = stream->capture;
    stream->capture = NULL;
    return 0;
}

aclError aclmdlRIExecuteAsync(aclmdlRI handle, aclrtStream stream) {
    ENTER(0);
    struct graph *graph;
    TRY(find_graph(handle, &graph));
    REQUIRE(graph->context == current_context()->object.handle, ACL_ERROR_RT_STREAM_CONTEXT, "the graph belongs to another context");
    for (struct task *task = graph->tasks.first; task; task = task->next) TRY(submit(stream, *task));
    return 0;
}

aclError aclmdlRIDestroy(aclmdlRI handle) {
    ENTER(RELEASES);
    struct graph *graph;
    TRY(find_graph(handle, &graph));
    for (struct task *task = graph->tasks.first, *next; task; task = next) {
        next = task->next;
        free(task);
    }
    delete_object(graph);
    return released();
}
