/* What every call goes through, and the message of one that fails. */
#include "internal.h"

#include <stdarg.h>

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
__thread bool in_callback;

static __thread const char *current_call;
static __thread aclError late_failure;
static __thread char message[512];
static __thread bool unread;
static bool forked;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void enter_child(void) {
    forked = forked || runtime_in_use();
    unlock();
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(lock, unlock, enter_child); }

aclError enter(struct counter *calls, int traits) {
    lock();
    current_call = calls->name;
    late_failure = 0;
    TRY(read_settings());
    REQUIRE(!forked, ACL_ERROR_RT_DRV_INTERNAL_ERROR, "the process was forked while it had a device; fork before aclrtSetDevice");
    if (traits & CONTROL) return 0;
    count(calls, 1);
    COUNT("calls", 1);
    late_failure = injected_failure(calls->name);
    if (!(traits & RELEASES)) TRY(late_failure);
    REQUIRE(!in_callback || traits & QUERY, UNSUPPORTED, "a stream's callback may not allocate, free, synchronise or submit work");
    REQUIRE(traits & (QUERY | ANYWHERE) || current_context(), ACL_ERROR_RT_CONTEXT_NULL,
            "this thread has no context; call aclrtSetDevice or aclrtSetCurrentContext on it");
    return is_unsafe_in_capture(calls->name) ? check_capture_mode() : 0;
}

void leave(const aclError *unused) {
    (void)unused;
    current_call = NULL;
    unlock();
}

/* A release that is asked to fail takes effect all the same, so whatever is left afterwards is the caller's leak. */
aclError released(void) { return late_failure; }

aclError explain(aclError code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    unread = true;
    if (settings.log && current_call) fprintf(stderr, "NPU emulator: process %d: %s: %s\n", getpid(), current_call, message);
    return code;
}

const char *explanation(void) { return message; }

void note_refusal(void) { COUNT("refused", 1); }

const char *aclGetRecentErrMsg(void) {
    const char *recent = unread ? message : NULL;
    unread = false;
    return recent;
}
