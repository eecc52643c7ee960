package instance

import (
	"cmp"
	"strings"

	"goshmem/impl/diag"
)

// FrontEnd is one of the library's C interfaces.
type FrontEnd struct {
	// Prefix starts the names of its routines. The one front end without a prefix has all other routines.
	Prefix string
	// NoInstance returns the error of a routine that needs an instance when none is current.
	NoInstance func() error
	// Show shows the message of an error that the job survives.
	Show func(message string)
	// Ending, if set, hears the message with which this process ends the job, whichever routine has failed.
	Ending func(message string)
}

var frontEnds []FrontEnd

// Register adds a front end, from its package's init.
func Register(frontEnd FrontEnd) { frontEnds = append(frontEnds, frontEnd) }

func frontEndOf(call diag.Call) (found FrontEnd) {
	for _, f := range frontEnds {
		if strings.HasPrefix(call.Routine(), f.Prefix) && len(f.Prefix) >= len(found.Prefix) {
			found = f
		}
	}
	return found
}

// Attach keeps a front end's state with an instance, which holds one value of each type.
func Attach[T any](in *Instance, extension *T) { in.extensions.Store((*T)(nil), extension) }

// Detach removes that state.
func Detach[T any](in *Instance) { in.extensions.Delete((*T)(nil)) }

// Extension returns that state, or nil if there is none or the instance is nil.
func Extension[T any](in *Instance) *T {
	if in == nil {
		return nil
	}
	found, _ := in.extensions.Load((*T)(nil))
	extension, _ := found.(*T)
	return extension
}

// Closer is an extension that has to end before its instance does. Close detaches it, unless the program is to try again.
type Closer interface {
	Close(call diag.Call) error
}

func (in *Instance) closeExtensions(call diag.Call) (err error) {
	for _, extension := range in.extensions.Range {
		if closer, ok := extension.(Closer); ok {
			err = cmp.Or(err, closer.Close(call))
		}
	}
	return err
}

func (in *Instance) hasOpenExtension() bool {
	for _, extension := range in.extensions.Range {
		if _, ok := extension.(Closer); ok {
			return true
		}
	}
	return false
}
