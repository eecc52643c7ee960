/* Copies and fills. */
#include "internal.h"

#include <sched.h>

#define MAX_WIDTH 5000000
#define MAX_ROWS 5242880
#define OLD_ALIGNMENT 64

static void copy_bytes(unsigned char *to, const unsigned char *from, uint64_t n, bool flip) {
    if (!flip) memmove(to, from, n);
    else
        for (uint64_t i = 0; i < n; i++) to[i] = from[i] ^ (unsigned char)SCRAMBLE;
}

static void copy_word(void *to, const void *from, uint64_t n, bool flip) {
    uint64_t mask = flip ? SCRAMBLE : 0;
    if (n == 8) __atomic_store_n((uint64_t *)to, __atomic_load_n((const uint64_t *)from, __ATOMIC_RELAXED) ^ mask, __ATOMIC_RELAXED);
    else __atomic_store_n((uint32_t *)to, __atomic_load_n((const uint32_t *)from, __ATOMIC_RELAXED) ^ mask, __ATOMIC_RELAXED);
}

static aclError look_at_both(const struct task *task, struct view *to, struct view *from) {
    uint64_t to_span, from_span;
    REQUIRE(!__builtin_mul_overflow(task->rows - 1, task->to_pitch, &to_span) && !__builtin_add_overflow(to_span, task->bytes, &to_span) &&
                !__builtin_mul_overflow(task->rows - 1, task->from_pitch, &from_span) && !__builtin_add_overflow(from_span, task->bytes, &from_span),
            INVALID, "the pitches overflow");
    TRY(look(task->device, task->to, to_span, to));
    return look(task->device, task->from, from_span, from);
}

static aclError run_copy(const struct task *task) {
    struct view to, from;
    TRY(look_at_both(task, &to, &from));
    REQUIRE(!task->pinned || (!to.pageable && !from.pageable), INVALID, "its pinned buffer was freed first");
    uint64_t n = task->bytes;
    bool flip = to.scrambled != from.scrambled, whole = settings.allowed[WHOLE_WORDS];
    bool word = task->rows == 1 && (n == 4 || n == 8) && ((uintptr_t)to.bytes | (uintptr_t)from.bytes) % n == 0;
    begin_access(&to, &from);
    if (word && whole) {
        copy_word(to.bytes, from.bytes, n, flip);
    } else if (word && to.on_device) { /* nothing promises that a word arrives in one piece */
        copy_bytes(to.bytes, from.bytes, n / 2, flip);
        sched_yield();
        copy_bytes(to.bytes + n / 2, from.bytes + n / 2, n / 2, flip);
    } else {
        for (uint64_t row = 0; row < task->rows; row++)
            copy_bytes(to.bytes + row * task->to_pitch, from.bytes + row * task->from_pitch, n, flip);
    }
    end_access(&to, &from);
    return 0;
}

static aclrtMemcpyKind direction(const struct view *to, const struct view *from) {
    if (to->on_device) return from->on_device ? ACL_MEMCPY_DEVICE_TO_DEVICE : ACL_MEMCPY_HOST_TO_DEVICE;
    return from->on_device ? ACL_MEMCPY_DEVICE_TO_HOST : ACL_MEMCPY_HOST_TO_HOST;
}

static const char *const direction_names[] = {"host to host", "host to device", "device to host", "device to device"};

static void count_copy(aclrtMemcpyKind kind, uint64_t bytes) {
    static struct counter copies[] = {{.name = "copies.h2h"}, {.name = "copies.h2d"}, {.name = "copies.d2h"}, {.name = "copies.d2d"}};
    static struct counter moved[] = {{.name = "bytes.h2h"}, {.name = "bytes.h2d"}, {.name = "bytes.d2h"}, {.name = "bytes.d2d"}};
    count(&copies[kind], 1);
    count(&moved[kind], bytes);
}

static aclError check_foreign(const struct view *view, aclrtMemcpyKind actual, aclrtMemcpyKind declared) {
    if (!view->foreign) return 0;
    REQUIRE(!view->by_key || (actual == ACL_MEMCPY_DEVICE_TO_DEVICE && declared != ACL_MEMCPY_DEFAULT), UNSUPPORTED,
            "another device's IPC mapping takes only asynchronous copies that are declared as device to device");
    return actual == ACL_MEMCPY_DEVICE_TO_DEVICE ? 0 : assume(PEER_HOST_COPY, "a copy between the host and another device's mapping");
}

/* Checks a copy and returns its direction, and whether a stream can make it without the CPU. */
static aclError check_copy(struct task *task, aclrtMemcpyKind declared, aclrtMemcpyKind *actual, bool *pinned) {
    struct view to, from;
    task->run = run_copy, task->device = current_device();
    TRY(look_at_both(task, &to, &from));
    *actual = direction(&to, &from), *pinned = !to.pageable && !from.pageable;
    if (declared == ACL_MEMCPY_INNER_DEVICE_TO_DEVICE || declared == ACL_MEMCPY_INTER_DEVICE_TO_DEVICE) declared = ACL_MEMCPY_DEVICE_TO_DEVICE;
    REQUIRE(declared == *actual || declared == ACL_MEMCPY_DEFAULT, INVALID, "the kind is %d, but the copy goes from %s", declared, direction_names[*actual]);
    TRY(check_foreign(&to, *actual, declared));
    return check_foreign(&from, *actual, declared);
}

static aclError copy_now(struct task task, aclrtMemcpyKind declared, bool between_host_and_device) {
    aclrtMemcpyKind actual;
    bool pinned;
    TRY(check_copy(&task, declared, &actual, &pinned));
    REQUIRE(!between_host_and_device || actual == ACL_MEMCPY_HOST_TO_DEVICE || actual == ACL_MEMCPY_DEVICE_TO_HOST, UNSUPPORTED,
            "this call does not copy from %s", direction_names[actual]);
    count_copy(actual, task.rows * task.bytes);
    return run_copy(&task);
}

/* The rule is on the page of aclrtMemcpyAsync, and no source checks it. A 2-D copy can become one such task a row. */
static aclError check_alignment(const struct task *task) {
    uint64_t bits = (uintptr_t)task->to | (uintptr_t)task->from | (task->rows > 1 ? task->to_pitch | task->from_pitch : 0);
    REQUIRE(release() >= CANN_9_1 || bits % OLD_ALIGNMENT == 0, ACL_ERROR_RT_ADDR_UNALIGNED,
            "CANN %s needs each row of an asynchronous copy aligned to %d bytes, unlike this one from %p to %p", release_name(),
            OLD_ALIGNMENT, task->from, task->to);
    return 0;
}

static aclError copy_on_stream(struct task task, aclrtMemcpyKind declared, aclrtStream stream) {
    aclrtMemcpyKind actual;
    bool pinned;
    TRY(check_copy(&task, declared, &actual, &pinned));
    REQUIRE(actual != ACL_MEMCPY_HOST_TO_HOST, UNSUPPORTED, "a stream does not copy from host to host");
    TRY(check_alignment(&task));
    task.pinned = pinned;
    if (pinned) {
        TRY(submit(stream, task));
    } else {
        COUNT("stalls", 1);
        TRY(synchronize(stream, NEVER));
        TRY(run_copy(&task));
    }
    count_copy(actual, task.rows * task.bytes);
    return 0;
}

static aclError accept_nothing(void) {
    REQUIRE(release() >= CANN_9_1, INVALID, "CANN %s refuses a size of 0", release_name());
    return 0;
}

static aclError check_room(size_t room, size_t bytes) {
    REQUIRE(bytes <= room, INVALID, "%zu bytes do not fit in the target's %zu", bytes, room);
    return 0;
}

aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind) {
    ENTER(0);
    if (!bytes) return accept_nothing();
    TRY(check_room(room, bytes));
    REQUIRE(kind <= ACL_MEMCPY_INTER_DEVICE_TO_DEVICE, ACL_ERROR_INVALID_PARAM, "kind %d is unknown", kind);
    return copy_now((struct task){.to = to, .from = from, .bytes = bytes, .rows = 1}, ACL_MEMCPY_DEFAULT, false);
}

aclError aclrtMemcpyAsync(void *to, size_t room, const void *from, size_t bytes, aclrtMemcpyKind kind, aclrtStream stream) {
    ENTER(0);
    if (!bytes) return accept_nothing();
    TRY(check_room(room, bytes));
    return copy_on_stream((struct task){.call = __func__, .to = to, .from = from, .bytes = bytes, .rows = 1}, kind, stream);
}

static aclError check_shape(const struct task *task) {
    REQUIRE(task->bytes && task->bytes <= MAX_WIDTH && task->bytes <= MIN(task->to_pitch, task->from_pitch), INVALID,
            "the width %" PRIu64 " is outside 1..%d or exceeds a pitch", task->bytes, MAX_WIDTH);
    REQUIRE(task->rows && task->rows <= MAX_ROWS, INVALID, "the height %" PRIu64 " is outside 1..%d", task->rows, MAX_ROWS);
    return 0;
}

aclError aclrtMemcpy2d(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t rows, aclrtMemcpyKind kind) {
    ENTER(0);
    struct task task = {.to = to, .to_pitch = to_pitch, .from = from, .from_pitch = from_pitch, .bytes = width, .rows = rows};
    TRY(check_shape(&task));
    return copy_now(task, kind, true);
}

aclError aclrtMemcpy2dAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t rows,
                            aclrtMemcpyKind kind, aclrtStream stream) {
    ENTER(0);
    struct task task = {.call = __func__, .to = to, .to_pitch = to_pitch, .from = from, .from_pitch = from_pitch, .bytes = width, .rows = rows};
    TRY(check_shape(&task));
    if (release() == CANN_8_5) {
        struct view target, source;
        task.device = current_device();
        TRY(look_at_both(&task, &target, &source));
        REQUIRE(!target.on_device || !source.on_device, ACL_ERROR_INVALID_PARAM, "CANN 8.5 has no 2-D copy from device to device");
        REQUIRE(stream, INVALID, "CANN 8.5 has no 2-D copy on the default stream");
    }
    return copy_on_stream(task, kind, stream);
}

static aclError look_for_fill(const struct task *task, struct view *to) {
    TRY(look(task->device, task->to, task->bytes, to));
    REQUIRE(!to->pageable, INVALID, "the runtime fills only memory that it allocated, and not %p", task->to);
    return check_foreign(to, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_HOST_TO_DEVICE);
}

static aclError run_fill(const struct task *task) {
    struct view to;
    TRY(look_for_fill(task, &to));
    begin_access(&to, &to);
    memset(to.bytes, (unsigned char)(task->value ^ (to.scrambled ? SCRAMBLE : 0)), task->bytes);
    end_access(&to, &to);
    return 0;
}

aclError aclrtMemset(void *to, size_t room, int32_t value, size_t bytes) {
    ENTER(0);
    if (!bytes) return accept_nothing();
    TRY(check_room(room, bytes));
    return run_fill(&(struct task){.device = current_device(), .to = to, .value = value, .bytes = bytes});
}

aclError aclrtMemsetAsync(void *to, size_t room, int32_t value, size_t bytes, aclrtStream stream) {
    ENTER(0);
    TRY(check_room(room, bytes));
    struct task task = {.run = run_fill, .call = __func__, .device = current_device(), .to = to, .value = value, .bytes = bytes};
    struct view view;
    TRY(look_for_fill(&task, &view));
    return submit(stream, task);
}

static aclError access_as_kernel(void *to, const void *from, size_t bytes, const void *device_side) {
    REQUIRE(current_context(), ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
    struct view view;
    TRY(look(current_device(), device_side, bytes, &view));
    REQUIRE(view.scrambled, INVALID, "a kernel cannot reach host address %p", device_side);
    return run_copy(&(struct task){.device = current_device(), .to = to, .from = from, .bytes = bytes, .rows = 1});
}

aclError aclemuKernelLoad(void *host, const void *device, size_t bytes) {
    ENTER(CONTROL);
    return access_as_kernel(host, device, bytes, device);
}

aclError aclemuKernelStore(void *device, const void *host, size_t bytes) {
    ENTER(CONTROL);
    return access_as_kernel(device, host, bytes, device);
}
