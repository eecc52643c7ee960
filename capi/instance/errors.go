package instance

/*
#include <pthread.h>
#include <stdlib.h>
#include "../entry/thread.h"

// A thread that is ending cannot enter Go.
static inline void drop_error(void *error) {
    free(error);
    __atomic_fetch_sub(&gs_errors.unread, 1, __ATOMIC_RELAXED);
}
static inline int create_key(pthread_key_t *key) { return pthread_key_create(key, drop_error); }
*/
import "C"

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/diag"
)

// ErrorsReturn reports whether the program has chosen to get its errors back. Otherwise they end the job.
func ErrorsReturn() bool { return atomic.LoadInt32((*int32)(&C.gs_errors.returned)) != 0 }

// returnedByElasticJob stands in the mode's word for a choice that was not the program's.
const returnedByElasticJob = 2

func returnErrors() {
	atomic.CompareAndSwapInt32((*int32)(&C.gs_errors.returned), 0, returnedByElasticJob)
}

// RestoreErrorMode lets errors end the job again, if they return only because of an elastic instance that has ended.
func RestoreErrorMode() {
	if Current() == nil {
		atomic.CompareAndSwapInt32((*int32)(&C.gs_errors.returned), returnedByElasticJob, 0)
	}
}

// Check deals with the outcome of a routine that the program does not expect to fail, and returns the error's code.
// That ends the job unless errors return. A diag.Refusal never does, and has been explained.
func Check(call diag.Call, err error) diag.Code {
	if err == nil {
		return 0
	}
	return fail(call, err)
}

func fail(call diag.Call, err error) diag.Code {
	if in := Current(); in != nil {
		in.PE.NoteError(call, err)
	}
	if ErrorsReturn() {
		keep(err, func() string { return explain(call, err) })
	} else if !diag.IsRefusal(err) {
		endCurrentJob(call, err)
	}
	return diag.CodeOf(err)
}

// Report is Check for a routine whose result programs look at, so that an error is only shown. Rank is the number
// that the message gives this PE, or diag.NoPE.
func Report(call diag.Call, rank int, err error) diag.Code {
	switch {
	case err == nil:
	case ErrorsReturn():
		keep(err, func() string { return call.Explain(rank, err) })
	case !diag.IsRefusal(err):
		frontEndOf(call).Show(call.Explain(rank, err))
	}
	return diag.CodeOf(err)
}

// CheckInBackground is Check for an error that no call can return.
func CheckInBackground(call diag.Call, err error) {
	if !ErrorsReturn() {
		endCurrentJob(call, err)
	}
	keepForAnyThread(explain(call, err), err)
}

// Run runs a routine on the current PE and checks its outcome.
func Run(call diag.Call, routine func(*impl.PE) error) diag.Code {
	defer Contain(call)
	pe, err := PE(call)
	if err == nil {
		err = routine(pe)
	}
	return Check(call, err)
}

// Contain, deferred by every exported function, turns a fault of the library into a message. That ends the job in either
// mode, since nothing is known of what the fault has left.
func Contain(call diag.Call) {
	if fault := recover(); fault != nil {
		if os.Getenv("GOTRACEBACK") != "" {
			panic(fault)
		}
		endCurrentJob(call, fmt.Errorf("internal error: %v. Please report it, with the output of a run under GOTRACEBACK=all", fault))
	}
}

// NullArgument is the error for a result that has nowhere to go.
func NullArgument(name string) error {
	return diag.Argument.Errorf("%s is NULL. Pass the address of a variable", name)
}

func explain(call diag.Call, err error) string {
	if in := Current(); in != nil {
		return in.PE.Explain(call, err)
	}
	return call.Explain(rankWithoutPE(), err)
}

// Kept is an error that waits for the program to ask.
type Kept struct {
	Code    diag.Code
	Message string
}

// threadKey holds each thread's error, so that it goes when the thread does. That is a C string, of the code in one
// byte and then the message.
var threadKey = sync.OnceValue(func() C.pthread_key_t {
	var key C.pthread_key_t
	C.create_key(&key)
	return key
})

// anyThreads is the first error of work on a stream, which goes to the first thread that asks.
var anyThreads atomic.Pointer[Kept]

func countUnread(change int64) { atomic.AddInt64((*int64)(&C.gs_errors.unread), change) }

// keep keeps the calling thread's first error.
func keep(err error, message func() string) {
	if C.pthread_getspecific(threadKey()) != nil {
		return
	}
	text := C.CString(string([]byte{byte(diag.CodeOf(err))}) + message())
	C.pthread_setspecific(threadKey(), unsafe.Pointer(text))
	countUnread(1)
}

func keepForAnyThread(message string, err error) {
	if anyThreads.CompareAndSwap(nil, &Kept{diag.CodeOf(err), message}) {
		countUnread(1)
	}
}

var warnedOfUnreadMistake atomic.Bool

// WarnOfUnreadMistake shows the calling thread's error if it is a mistake, once in the life of the process. It is for a job
// whose errors return although the program may not have asked for that.
func WarnOfUnreadMistake() {
	if atomic.LoadInt64((*int64)(&C.gs_errors.unread)) == 0 || warnedOfUnreadMistake.Load() {
		return
	}
	text := C.GoString((*C.char)(C.pthread_getspecific(threadKey())))
	if text == "" {
		return
	}
	if code := diag.Code(text[0]); code == diag.Argument || code == diag.Mismatch {
		warnedOfUnreadMistake.Store(true)
		Print("shmem: warning: a step was committed after an error that the program has not read: " + text[1:])
	}
}

// TakeError returns the calling thread's first error since it last asked, or else one of work on a stream, or else
// the zero value.
func TakeError() Kept {
	if held := C.pthread_getspecific(threadKey()); held != nil {
		text := C.GoString((*C.char)(held))
		C.pthread_setspecific(threadKey(), nil)
		C.free(held)
		countUnread(-1)
		return Kept{diag.Code(text[0]), text[1:]}
	}
	if kept := anyThreads.Swap(nil); kept != nil {
		countUnread(-1)
		return *kept
	}
	return Kept{}
}
