/* The references on the runtime and on devices, and each thread's context. */
#include "internal.h"

static uint64_t initialisations;
static struct {
    int references;
    aclrtContext context;
} defaults[MAX_DEVICES];
static __thread aclrtContext current;

struct context *current_context(void) { return find_object(CONTEXT, current); }

/* Returns -1 if another thread has just ended this one's context. */
int current_device(void) {
    struct context *context = current_context();
    return context ? context->device : -1;
}

bool runtime_in_use(void) { return objects[CONTEXT] || objects[REGION] || objects[PHYSICAL]; }

static void set_initialisations(uint64_t n) {
    COUNT("live.init", (int64_t)(n - initialisations));
    initialisations = n;
}

aclError aclInit(const char *config) {
    ENTER(ANYWHERE);
    REQUIRE(!config || !*config || !access(config, R_OK), ACL_ERROR_INVALID_PARAM, "cannot read %s: %m", config);
    set_initialisations(initialisations + 1);
    return initialisations > 1 ? ACL_ERROR_REPEAT_INITIALIZE : 0;
}

aclError aclFinalize(void) {
    ENTER(ANYWHERE | RELEASES);
    REQUIRE(initialisations, ACL_ERROR_REPEAT_FINALIZE, "the runtime is not initialised");
    set_initialisations(0);
    return released();
}

aclError aclFinalizeReference(uint64_t *remaining) {
    ENTER(ANYWHERE | RELEASES);
    REQUIRE(initialisations, ACL_ERROR_REPEAT_FINALIZE, "the runtime is not initialised");
    set_initialisations(initialisations - 1);
    if (remaining) *remaining = initialisations;
    return released();
}

static aclError create_context(int device, aclrtContext *handle) {
    if (!runtime_in_use() && !objects[RESERVATION]) TRY(check_window());
    struct context *context = new_object(CONTEXT, sizeof *context);
    context->device = device;
    *handle = context->object.handle;
    return 0;
}

static void destroy_context(aclrtContext handle) {
    destroy_streams(handle);
    struct context *context = find_object(CONTEXT, handle);
    if (!context) return;
    int device = context->device;
    delete_object(context);
    EACH(context, other, CONTEXT)
        if (other->device == device) return;
    disable_peer_access(device);
}

aclError aclrtSetDevice(int32_t index) {
    ENTER(ANYWHERE);
    int device;
    TRY(physical_device(index, &device));
    if (!defaults[device].references) TRY(create_context(device, &defaults[device].context));
    defaults[device].references++;
    current = defaults[device].context;
    return 0;
}

aclError aclrtResetDevice(int32_t index) {
    ENTER(ANYWHERE | RELEASES);
    int device;
    TRY(physical_device(index, &device));
    REQUIRE(defaults[device].references, ACL_ERROR_RT_CONTEXT_NULL, "device %d has not been set", index);
    if (!--defaults[device].references) destroy_context(defaults[device].context);
    return released();
}

aclError aclrtCreateContext(aclrtContext *context, int32_t index) {
    ENTER(ANYWHERE);
    REQUIRE_POINTER(context);
    int device;
    TRY(physical_device(index, &device));
    TRY(create_context(device, context));
    current = *context;
    return 0;
}

aclError aclrtDestroyContext(aclrtContext handle) {
    ENTER(ANYWHERE | RELEASES);
    struct context *context = find_object(CONTEXT, handle);
    REQUIRE(context, ACL_ERROR_RT_CONTEXT_NULL, "%p is no context", handle);
    REQUIRE(defaults[context->device].context != handle, INVALID, "a default context ends with aclrtResetDevice");
    destroy_context(handle);
    return released();
}

/* Asking is how a program finds out that it has no context, so that answer is not counted as a refusal. */
static aclError ask_for_context(void) {
    return current_context() ? 0 : explain(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
}

aclError aclrtGetDevice(int32_t *index) {
    ENTER(QUERY);
    REQUIRE_POINTER(index);
    TRY(ask_for_context());
    *index = device_index(current_device());
    return 0;
}

aclError aclrtGetCurrentContext(aclrtContext *context) {
    ENTER(QUERY);
    REQUIRE_POINTER(context);
    TRY(ask_for_context());
    *context = current;
    return 0;
}

aclError aclrtSetCurrentContext(aclrtContext context) {
    ENTER(QUERY);
    REQUIRE(find_object(CONTEXT, context), ACL_ERROR_RT_CONTEXT_NULL, "%p is no context, or its device has been reset", context);
    current = context;
    return 0;
}
