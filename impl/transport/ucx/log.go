package ucx

/*
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { LEVEL_ERROR = 1, LEVEL_WARN = 2, LOG_STOP = 0, LOG_CONTINUE = 1 };

extern int goshmemUCXLog(int, char *);
static atomic_int listeners;
static _Thread_local int muted;

// Go cannot take a va_list. This stays out of Go while nobody listens, since it serves every user of UCX in the process.
static int take_line(const char *file, unsigned line, const char *function, int level, const void *component,
                     const char *format, va_list arguments) {
	(void)file, (void)line, (void)function, (void)component;
	if (muted) return LOG_STOP;
	if (listeners == 0 || level < LEVEL_ERROR || level > LEVEL_WARN) return LOG_CONTINUE;
	char text[512];
	vsnprintf(text, sizeof text, format, arguments);
	return goshmemUCXLog(level == LEVEL_ERROR, text) ? LOG_STOP : LOG_CONTINUE;
}

static uintptr_t log_handler(void) { return (uintptr_t)take_line; }
static int add_listeners(int n) { return listeners += n; }
static void mute(int on) { muted = on; }
*/
import "C"

import (
	"runtime"
	"sync"
)

// handled holds each copy of UCX that has our handler. UCX keeps a handler for good, and has room for few.
var handled sync.Map

// handleLog lets quietly and HoldLog see UCX's log. Without them, the handler passes every line on.
func (l *library) handleLog() {
	if _, known := handled.LoadOrStore(l.addLogHandler, true); !known {
		l.addLogHandler.call(uintptr(C.log_handler()))
	}
}

// addLogListeners returns their new number. While there are any, errors and warnings go to holdLine.
func addLogListeners(n int) int { return int(C.add_listeners(C.int(n))) }

// quietly keeps UCX from printing the failure of calls that we can do without. What other threads cause, such as those of
// an MPI library, is printed as before.
func quietly(calls func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.mute(1)
	defer C.mute(0)
	calls()
}
