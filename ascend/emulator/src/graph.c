/* Replaying and destroying graphs. On a device a graph's tasks lie in streams of its own, so its replays never overlap. */
#include "internal.h"

#define DESTROY_PATIENCE UINT64_C(10000000000) /* ns that the runtime waits for a replay */

static aclError find_graph(aclmdlRI handle, struct graph **graph) {
    *graph = find_object(GRAPH, handle);
    REQUIRE(*graph, INVALID, "%p is no graph, or has been destroyed", handle);
    REQUIRE((*graph)->complete, ACL_ERROR_RT_MODEL_CAPTURED, "the graph is still being captured");
    REQUIRE((*graph)->context == current_context()->object.handle, ACL_ERROR_RT_MODEL_CONTEXT, "the graph belongs to another context");
    return 0;
}

static uint64_t progress_at(const struct task *task) { return task->replay << 32 | task->point.position; }

static struct branch *branch_at(struct point point) {
    struct graph *graph = find_object(GRAPH, point.graph); /* outlives its replays */
    return &graph->branches[point.branch];
}

aclError run_pass_point(const struct task *task) {
    branch_at(task->point)->progress = progress_at(task);
    return 0;
}

aclError run_await_point(const struct task *task) { return branch_at(task->point)->progress >= progress_at(task) ? 0 : NOT_YET; }

static aclError run_start(const struct task *task) {
    struct graph *graph = find_object(GRAPH, task->to);
    return graph->replays_finished + 1 == task->replay ? 0 : NOT_YET;
}

static aclError run_finish(const struct task *task) {
    struct graph *graph = find_object(GRAPH, task->to);
    graph->replays_finished = task->replay;
    for (int i = 1; i < graph->branch_count; i++) TRY(take_failure(find_object(STREAM, graph->branches[i].runner)));
    return 0;
}

aclError aclmdlRIExecuteAsync(aclmdlRI handle, aclrtStream stream_handle) {
    ENTER(0);
    struct graph *graph;
    struct stream *streams[MAX_BRANCHES];
    TRY(find_graph(handle, &graph));
    TRY(find_stream(stream_handle, &streams[0]));
    REQUIRE(!streams[0]->capture, ACL_ERROR_RT_STREAM_CAPTURED, "a replay cannot be captured");
    for (int i = 1; i < graph->branch_count; i++) TRY(find_stream(graph->branches[i].runner, &streams[i]));
    for (int i = 0; i < graph->branch_count; i++) TRY(start_worker(streams[i]));

    uint64_t replay = ++graph->replays;
    enqueue(streams[0], (struct task){.run = run_start, .call = __func__, .to = handle, .replay = replay});
    for (struct task *task = graph->tasks.first; task; task = task->next) {
        task->replay = replay;
        enqueue(streams[task->branch], *task);
    }
    enqueue(streams[0], (struct task){.run = run_finish, .call = __func__, .to = handle, .replay = replay});
    graph->last_stream = streams[0]->object.handle;
    graph->last_task = streams[0]->issued;
    return 0;
}

aclError aclmdlRIDestroyRegisterCallback(aclmdlRI handle, aclrtCallback function, void *argument) {
    ENTER(ANYWHERE);
    TRY(check_release_has(__func__));
    REQUIRE_POINTER(function);
    struct graph *graph = find_object(GRAPH, handle);
    REQUIRE(graph, INVALID, "%p is no graph, or has been destroyed", handle);
    for (struct task *other = graph->destroy_callbacks.first; other; other = other->next)
        REQUIRE(other->function != function, INVALID, "the function is registered with this graph already, whatever its argument");
    append_task(&graph->destroy_callbacks, &(struct task){.function = function, .to = argument});
    return 0;
}

static void free_tasks(struct tasks tasks) {
    for (struct task *task = tasks.first, *next; task; task = next) {
        next = task->next;
        free(task);
    }
}

void destroy_graph(struct graph *doomed) {
    struct graph graph = *doomed;
    delete_object(doomed); /* first, since what follows opens the mutex */
    for (int i = 1; i < graph.branch_count; i++) {
        struct stream *runner = find_object(STREAM, graph.branches[i].runner);
        if (runner) destroy_stream(runner);
    }
    in_callback = true;
    pthread_mutex_unlock(&mutex);
    for (struct task *callback = graph.destroy_callbacks.first; callback; callback = callback->next) callback->function(callback->to);
    pthread_mutex_lock(&mutex);
    in_callback = false;
    free_tasks(graph.destroy_callbacks);
    free_tasks(graph.tasks);
}

aclError aclmdlRIDestroy(aclmdlRI handle) {
    ENTER(RELEASES);
    struct graph *graph;
    TRY(find_graph(handle, &graph));
    await_task(graph->last_stream, graph->last_task, now() + DESTROY_PATIENCE);
    TRY(find_graph(handle, &graph));
    REQUIRE(graph->replays_finished == graph->replays, ACL_ERROR_RT_MODEL_RUNNING, "a replay of the graph has not finished");
    destroy_graph(graph);
    return released();
}
