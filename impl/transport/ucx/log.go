package ucx

/*
static _Thread_local int muted;

// UCX goes on to its next handler, and at last to its own, when one returns 1. The arguments do not matter here.
static int filter(void) { return !muted; }
static void *filter_address(void) { return filter; }
static void mute(int on) { muted = on; }
*/
import "C"

import (
	"runtime"
	"sync"
)

// filtered holds each copy of UCX that has our filter. UCX keeps a handler for good, and has room for few.
var filtered sync.Map

// quietly keeps UCX from printing the failure of calls that we can do without. What other threads cause, such as those of
// an MPI library, is printed as before.
func (l *library) quietly(calls func()) {
	if _, known := filtered.LoadOrStore(l.addLogHandler, true); !known {
		l.addLogHandler.call(uintptr(C.filter_address()))
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.mute(1)
	defer C.mute(0)
	calls()
}
