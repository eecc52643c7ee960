package diag

import (
	"errors"
	"fmt"
	"path"
	"runtime"
)

// Code classifies an error by what it leaves usable. The values are those of the C interface.
type Code int

// The codes.
const (
	// Argument is a mistake in the call itself. Nothing has happened.
	Argument Code = iota + 1
	// Mismatch means that the members of a team made different collective calls. All have the error, and the team works on.
	Mismatch
	// Timeout ends a wait that has outlasted its limit, or that can never end.
	Timeout
	// Cancelled ends a wait at the program's request.
	Cancelled
	// PEFailed means that a PE has died or cannot be reached.
	PEFailed
	// System is a shortage of some resource, or a failure of the kernel, the network or a device.
	System
)

// coded is an error that has a Code.
type coded interface {
	error
	errorCode() Code
}

// CodeOf returns the outermost code in an error's chain, or System if there is none. It is 0 for nil.
func CodeOf(err error) Code {
	if err == nil {
		return 0
	}
	if found, ok := errors.AsType[coded](err); ok {
		return found.errorCode()
	}
	return System
}

type codedError struct {
	error
	code Code
}

func (e codedError) errorCode() Code { return e.code }
func (e codedError) Unwrap() error   { return e.error }

// Errorf makes an error with this code. Its text gives the value at fault and the remedy; Call.Explain adds the rest.
func (c Code) Errorf(format string, arguments ...any) error {
	return codedError{fmt.Errorf(format, arguments...), c}
}

// Sentinel is a kind of failure that callers tell apart with errors.Is. It is a plain value, so it keeps its identity
// when package agree passes it to other PEs.
type Sentinel struct {
	Code    Code
	Package string // that declares it, since two may have the same text
	Text    string
}

// Sentinel makes one with this code, for the package that calls.
func (c Code) Sentinel(text string) error {
	_, file, _, _ := runtime.Caller(1)
	return Sentinel{Code: c, Package: path.Dir(file), Text: text}
}

func (s Sentinel) Error() string   { return s.Text }
func (s Sentinel) errorCode() Code { return s.Code }

// Refusal is a request that all PEs have declined together. The routine's result shows that, so the job can go on.
type Refusal struct {
	Cause    error
	Reporter int // the PE that tells the user, or NoPE
}

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// IsRefusal reports whether an error is a Refusal.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused
}

// LeavesTeamWorking reports whether a collective call has failed in such a way that the program can make it again.
func LeavesTeamWorking(err error) bool {
	code := CodeOf(err)
	return code == Argument || code == Mismatch
}
