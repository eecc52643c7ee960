/* Puts shmemx_cancel before a program's signal handler. It is C because Go cannot run in one. */
#include <signal.h>

#include "early.h"
#include "thread.h"

typedef void handler(int, siginfo_t *, void *);

/* Each of the program's handlers gets a wrapper of its own. With one for all, a later handler that calls the one
 * before it would call itself. */
enum { WRAPPERS = 8 };
static handler *_Atomic wrapped[WRAPPERS];

#define DEFINE_WRAPPER(i)                                                  \
    static void wrapper_##i(int number, siginfo_t *info, void *context) {  \
        __atomic_fetch_add(&gs_errors.cancellations, 1, __ATOMIC_SEQ_CST); \
        wrapped[i](number, info, context);                                 \
    }
DEFINE_WRAPPER(0)
DEFINE_WRAPPER(1)
DEFINE_WRAPPER(2)
DEFINE_WRAPPER(3)
DEFINE_WRAPPER(4)
DEFINE_WRAPPER(5)
DEFINE_WRAPPER(6)
DEFINE_WRAPPER(7)
static handler *const wrappers[WRAPPERS] = {wrapper_0, wrapper_1, wrapper_2, wrapper_3, wrapper_4, wrapper_5, wrapper_6, wrapper_7};

/* Returns NULL if all are taken. */
static handler *wrapper_for(handler *present) {
    for (int i = 0; i < WRAPPERS; i++) {
        handler *earlier = NULL;
        if (present == wrappers[i]) return present;
        if (__atomic_compare_exchange_n(&wrapped[i], &earlier, present, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) return wrappers[i];
        if (earlier == present) return wrappers[i];
    }
    return NULL;
}

bool gs_cancel_on_signal(int number) {
    struct sigaction action;
    if (number == SIGKILL || number == SIGSTOP || sigaction(number, NULL, &action)) return false;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) return true;
    action.sa_sigaction = wrapper_for(action.sa_sigaction);
    return action.sa_sigaction && !sigaction(number, &action, NULL);
}
