package ucx

/*
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

enum { LEVEL_ERROR = 1, LEVEL_WARN = 2, LOG_STOP = 0, LOG_CONTINUE = 1 };

extern int goshmemUCXLog(int, char *);
static atomic_int listeners;

// Go cannot take a va_list. This stays out of Go while nobody listens, since it serves every user of UCX in the process.
static int take_line(const char *file, unsigned line, const char *function, int level, const void *component,
                     const char *format, va_list arguments) {
	(void)file, (void)line, (void)function, (void)component;
	if (listeners == 0 || level < LEVEL_ERROR || level > LEVEL_WARN) return LOG_CONTINUE;
	char text[512];
	vsnprintf(text, sizeof text, format, arguments);
	return goshmemUCXLog(level == LEVEL_ERROR, text) ? LOG_STOP : LOG_CONTINUE;
}

static uintptr_t log_handler(void) { return (uintptr_t)take_line; }
static int add_listeners(int n) { return listeners += n; }
*/
import "C"

import (
	"slices"
	"strings"
	"sync"

	"goshmem/impl/config"
)

const heldLinesLimit = 16

type logLine struct {
	text    string
	isError bool
}

// heldLog is what UCX has logged while a PE of this process starts. UCX has one log for the process.
var heldLog struct {
	sync.Mutex
	lines    []logLine
	withheld bool // UCX does not print them
}

// listening holds each copy of UCX that has our handler.
var listening sync.Map

// HoldLog keeps UCX from printing errors and warnings, of which one failure can cause thousands. The errors of this
// package then quote the first. Release ends that, and returns the lines that nobody has seen.
func HoldLog(settings config.Network) (release func() []string) {
	ucp, err := load(settings.UCXLibrary)
	if err != nil {
		return func() []string { return nil } // Open reports it
	}
	if _, known := listening.LoadOrStore(ucp.addLogHandler, true); !known {
		ucp.addLogHandler.call(uintptr(C.log_handler()))
	}
	heldLog.Lock()
	defer heldLog.Unlock()
	heldLog.withheld = !isSet("LOG_LEVEL") && !isSet("LOG_FILE")
	C.add_listeners(1)
	return releaseLog
}

func releaseLog() (unseen []string) {
	heldLog.Lock()
	defer heldLog.Unlock()
	for _, line := range heldLog.lines {
		if heldLog.withheld {
			unseen = append(unseen, line.text)
		}
	}
	if C.add_listeners(-1) == 0 {
		heldLog.lines = nil
	}
	return unseen
}

// holdLine reports whether UCX is to drop the line. Any thread may call it.
func holdLine(line logLine) bool {
	heldLog.Lock()
	defer heldLog.Unlock()
	line.text = strings.TrimRight(line.text, ". \n")
	if len(heldLog.lines) < heldLinesLimit && !slices.Contains(heldLog.lines, line) {
		heldLog.lines = append(heldLog.lines, line)
	}
	return heldLog.withheld
}

// firstHeld returns the first line that matches, or nothing.
func firstHeld(matches func(logLine) bool) string {
	heldLog.Lock()
	defer heldLog.Unlock()
	if i := slices.IndexFunc(heldLog.lines, matches); i >= 0 {
		return heldLog.lines[i].text
	}
	return ""
}
