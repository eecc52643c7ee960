/* Streams. A worker thread runs each stream's tasks after seeded delays. A thread that waits for them runs them
 * itself without delay, which keeps the emulator quick where nobody could tell the difference. */
#include "internal.h"

#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

#define MAX_STREAMS 1984  /* per device */
#define MAX_PENDING 2048  /* tasks; submitting more blocks */
#define SHORTEST_NAP 20000 /* ns between looks at a word that another process may write */
#define LONGEST_NAP 2000000
#define WORKER_STACK (1 << 20) /* bytes, for the program's host functions too */

static pthread_cond_t progress;

uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* pthread_cond_clockwait would need glibc 2.30. */
static void init_condition(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

__attribute__((constructor)) static void init_progress(void) { init_condition(&progress); }

static void wait_until(pthread_cond_t *condition, uint64_t deadline) {
    if (deadline == NEVER) pthread_cond_wait(condition, &mutex);
    else pthread_cond_timedwait(condition, &mutex, &(struct timespec){deadline / 1000000000, deadline % 1000000000});
}

void announce_progress(void) { pthread_cond_broadcast(&progress); }

/* SplitMix64 */
static uint64_t draw(struct stream *stream) {
    uint64_t z = stream->random += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

static void delay(struct stream *stream) {
    uint64_t longest = settings.delay_us * 1000;
    stream->due = now() + longest - draw(stream) % (longest - longest / 4 + 1);
}

/* Runs the first task, unless it cannot run yet. After a failure, tasks still run, as on a device by default. */
static bool step(struct stream *stream) {
    struct task *task = stream->tasks.first;
    stream->running = true;
    aclError result = task->run(task);
    stream->running = false;
    if (result == NOT_YET) return false;
    if (!result) result = injected_failure("task");
    if (result && !stream->failure) {
        stream->failure = result;
        snprintf(stream->reason, sizeof stream->reason, "an earlier %s failed on the stream: %.180s", task->call, explanation());
    }
    stream->tasks.first = task->next;
    free(task);
    stream->finished++;
    if (draw(stream) % 16 == 0) delay(stream);
    announce_progress();
    return true;
}

static void *work(void *argument) {
    struct stream *stream = argument;
    uint64_t nap = SHORTEST_NAP;
    pthread_mutex_lock(&mutex);
    while (!stream->closing) {
        if (!stream->tasks.first) {
            wait_until(&stream->wake, NEVER);
        } else if (stream->finished >= stream->wanted && now() < stream->due) {
            wait_until(&stream->wake, stream->due);
        } else if (stream->running) {
            wait_until(&progress, NEVER);
        } else if (step(stream)) {
            nap = SHORTEST_NAP;
        } else {
            wait_until(&progress, now() + nap);
            nap = MIN(nap + nap / 4, LONGEST_NAP);
        }
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

/* A real stream costs the host no thread, so a worker takes little of what ulimit -v allows: a small stack whatever
 * ulimit -s is, and no malloc arena of 64 MiB. glibc takes thread-local storage out of the stack, and privately tells how much. */
static void make_worker_cheap(pthread_attr_t *attributes) {
    size_t (*least_stack)(const pthread_attr_t *) = dlsym(RTLD_DEFAULT, "__pthread_get_minstack");
    if (least_stack) pthread_attr_setstacksize(attributes, least_stack(attributes) + WORKER_STACK);
    struct rlimit addresses;
    if (!getrlimit(RLIMIT_AS, &addresses) && addresses.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 2);
}

aclError start_worker(struct stream *stream) {
    if (stream->has_worker) return 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    make_worker_cheap(&attributes);
    sigset_t all, previous;
    sigfillset(&all); /* the program's signals are for its own threads */
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&stream->worker, &attributes, work, stream);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (error) return explain(ACL_ERROR_RT_NO_STREAM_RESOURCE, "the emulator cannot start a stream's thread: %s; see ulimit -u, -v and -d", strerror(error));
    stream->has_worker = true;
    return 0;
}

/* Waits until a stream has finished that many tasks, or is gone. */
aclError await_task(aclrtStream handle, uint64_t number, uint64_t deadline) {
    for (struct stream *stream; (stream = find_object(STREAM, handle)) && stream->finished < number;) {
        stream->wanted = MAX(stream->wanted, number);
        if (!stream->running && !stream->tasks.first->needs_worker && step(stream)) continue;
        if (now() >= deadline) return explain(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "the stream is still at %s", stream->tasks.first->call);
        pthread_cond_signal(&stream->wake);
        wait_until(&progress, deadline);
    }
    return 0;
}

aclError create_stream(aclrtStream *handle) {
    static uint64_t created;
    REQUIRE_POINTER(handle);
    struct context *context = current_context();
    int streams = 0;
    EACH(stream, other, STREAM) streams += other->device == context->device;
    REQUIRE(streams < MAX_STREAMS, ACL_ERROR_RT_NO_STREAM_RESOURCE, "a device has at most %d streams", MAX_STREAMS);
    struct stream *stream = new_object(STREAM, sizeof *stream);
    stream->context = context->object.handle, stream->device = context->device;
    stream->random = settings.seed ^ (++created * MAX_DEVICES + stream->device) << 32;
    init_condition(&stream->wake);
    *handle = stream->object.handle;
    return 0;
}

void destroy_stream(struct stream *stream) {
    aclrtStream handle = stream->object.handle;
    while (stream && stream->tasks.first) {
        await_task(handle, stream->issued, NEVER);
        stream = find_object(STREAM, handle);
    }
    if (!stream) return;
    stream->closing = true;
    stream->object.handle = stream->context = stream; /* nobody finds it while the mutex is open */
    if (stream->has_worker) {
        pthread_cond_signal(&stream->wake);
        announce_progress();
        pthread_mutex_unlock(&mutex);
        pthread_join(stream->worker, NULL);
        pthread_mutex_lock(&mutex);
    }
    pthread_cond_destroy(&stream->wake);
    delete_object(stream);
}

void destroy_streams(aclrtContext context) {
    for (struct stream *stream = (void *)objects[STREAM]; stream;) {
        if (stream->context != context) {
            stream = (void *)stream->object.next;
            continue;
        }
        destroy_stream(stream);
        stream = (void *)objects[STREAM];
    }
}

aclError find_stream(aclrtStream handle, struct stream **stream) {
    struct context *context = current_context();
    REQUIRE(context, ACL_ERROR_RT_CONTEXT_NULL, "the context ended during the call");
    if (!handle && !context->default_stream) TRY(create_stream(&context->default_stream));
    *stream = find_object(STREAM, handle ? handle : context->default_stream);
    REQUIRE(*stream, INVALID, "%p is no stream, or has been destroyed", handle);
    REQUIRE((*stream)->context == context->object.handle, ACL_ERROR_RT_STREAM_CONTEXT, "the stream belongs to another context than this thread's");
    return 0;
}

void append_task(struct tasks *tasks, const struct task *task) {
    struct task *copy = allocate(sizeof *copy);
    *copy = *task;
    copy->next = NULL;
    *(tasks->first ? &tasks->last->next : &tasks->first) = copy;
    tasks->last = copy;
}

/* The stream must have its worker. */
void enqueue(struct stream *stream, struct task task) {
    if (!stream->tasks.first) {
        delay(stream);
        pthread_cond_signal(&stream->wake);
    }
    append_task(&stream->tasks, &task);
    stream->issued++;
    COUNT("tasks", 1);
}

aclError submit(aclrtStream handle, struct task task) {
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    if (!stream->capture && stream->issued - stream->finished >= MAX_PENDING) {
        await_task(stream->object.handle, stream->finished + 1, NEVER);
        TRY(find_stream(handle, &stream));
    }
    task.device = stream->device;
    if (stream->capture) return capture_task(stream, &task);
    TRY(start_worker(stream));
    enqueue(stream, task);
    return 0;
}

aclError take_failure(struct stream *stream) {
    if (!stream || !stream->failure) return 0;
    aclError code = stream->failure;
    stream->failure = 0;
    return explain(code, "%s", stream->reason);
}

aclError synchronize(aclrtStream handle, uint64_t deadline) {
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    TRY(refuse_captured(stream->capture, ACL_ERROR_RT_STREAM_CAPTURED));
    handle = stream->object.handle;
    TRY(await_task(handle, stream->issued, deadline));
    return take_failure(find_object(STREAM, handle));
}

aclError aclrtCreateStream(aclrtStream *stream) {
    ENTER(0);
    return create_stream(stream);
}

aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t priority, uint32_t flags) {
    ENTER(0);
    REQUIRE(priority <= 7 && flags <= (ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC), INVALID, "the priority or flags are not emulated");
    return create_stream(stream);
}

aclError aclrtDestroyStream(aclrtStream handle) {
    ENTER(RELEASES);
    REQUIRE_POINTER(handle);
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    REQUIRE(!stream->capture, ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured");
    destroy_stream(stream);
    return released();
}

aclError aclrtStreamQuery(aclrtStream handle, aclrtStreamStatus *status) {
    ENTER(QUERY);
    REQUIRE_POINTER(status);
    struct stream *stream;
    TRY(find_stream(handle, &stream));
    TRY(refuse_captured(stream->capture, ACL_ERROR_RT_STREAM_CAPTURED));
    *status = stream->tasks.first ? ACL_STREAM_STATUS_NOT_READY : ACL_STREAM_STATUS_COMPLETE;
    return 0;
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
    ENTER(0);
    return synchronize(stream, NEVER);
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t milliseconds) {
    ENTER(0);
    REQUIRE(milliseconds > 0 || milliseconds == -1, INVALID, "a timeout is positive or -1");
    return synchronize(stream, milliseconds < 0 ? NEVER : now() + milliseconds * UINT64_C(1000000));
}

/* Returns the device's oldest stream among those created after previous. Handles grow with age. */
static struct stream *next_stream(int device, aclrtStream previous) {
    struct stream *next = NULL;
    EACH(stream, stream, STREAM)
        if (stream->device == device && !stream->closing && stream->object.handle > previous) next = stream;
    return next;
}

aclError aclrtSynchronizeDevice(void) {
    ENTER(0);
    int device = current_device();
    EACH(stream, stream, STREAM)
        if (stream->context == current_context()->object.handle) TRY(refuse_captured(stream->capture, ACL_ERROR_RT_STREAM_CAPTURED));
    aclrtStream handle = NULL;
    for (struct stream *stream; (stream = next_stream(device, handle));) {
        await_task(handle = stream->object.handle, stream->issued, NEVER);
        TRY(take_failure(find_object(STREAM, handle)));
    }
    return 0;
}
