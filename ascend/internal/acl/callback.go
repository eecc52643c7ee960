package acl

import (
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"
)

// Callback is the argument by which the runtime calls a Go function through CallbackEntry. None is used twice.
type Callback uintptr

var (
	callbacks    sync.Map // by Callback, its func()
	lastCallback atomic.Uintptr
)

// CallbackEntry returns the address of the C function that runs a Callback. A process can make only so many, and never
// frees one, so all share this one.
var CallbackEntry = sync.OnceValue(func() uintptr {
	return purego.NewCallback(func(argument uintptr) {
		if function, found := callbacks.Load(Callback(argument)); found {
			function.(func())()
		}
	})
})

// NewCallback keeps a function until Forget. It runs on a thread of the runtime, and must neither wait nor call ACL.
func NewCallback(function func()) Callback {
	callback := Callback(lastCallback.Add(1))
	callbacks.Store(callback, function)
	return callback
}

// Forget makes later calls do nothing.
func (c Callback) Forget() { callbacks.Delete(c) }
