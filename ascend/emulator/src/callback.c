/* Host functions on streams. A context runs one at a time, so one that waits stalls those of its other streams. */
#include "internal.h"

static aclError run_callback(const struct task *task) {
    struct context *context = find_object(CONTEXT, task->from); /* outlives its streams */
    if (context->runs_callback) return NOT_YET;
    context->runs_callback = in_callback = true;
    pthread_mutex_unlock(&mutex);
    task->function(task->to);
    pthread_mutex_lock(&mutex);
    context->runs_callback = in_callback = false;
    return 0;
}

aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc function, void *argument) {
    ENTER(0);
    REQUIRE_POINTER(function);
    return submit(stream, (struct task){.run = run_callback, .call = __func__, .needs_worker = true, .function = function,
                                        .to = argument, .from = current_context()->object.handle});
}
