// Package diag explains a job to its user: errors and their codes, deadlocks, and what each PE is doing.
package diag

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Call is a call of the library by the program. It is two words, since every operation carries one.
type Call struct {
	Name   *byte   // the routine as the user spelt it, ending in NUL
	Caller uintptr // its return address, or 0
}

// Named makes the Call of a routine that has no caller in C.
func Named(routine string) Call { return Call{Name: &append([]byte(routine), 0)[0]} }

// Routine is the routine's name.
func (c Call) Routine() string { return cmp.Or(unix.BytePtrToString(c.Name), "shmem") }

// String is the routine's name, with the caller's file and line if they are known. Finding those is slow.
func (c Call) String() string { return withLine(c.Routine(), siteOf(c.Caller).line()) }

func withLine(routine, line string) string {
	if line == "" {
		return routine
	}
	return routine + " (" + line + ")"
}

// Explain returns the message for an error that a PE met in this call. A negative PE is one that is not known.
func (c Call) Explain(pe int, err error) string {
	if whole, ok := errors.AsType[*explainedError](err); ok {
		return whole.Error()
	}
	text := c.Routine() + ": "
	if pe >= 0 {
		text += fmt.Sprintf("PE %d: ", pe)
	}
	return text + strings.TrimSuffix(err.Error(), ".") + "." + calledAt(siteOf(c.Caller))
}

// Attribute makes an error whose message is that of Explain for this PE, whichever PE shows it.
func (c Call) Attribute(pe int, err error) error {
	return explained(err, func() string { return c.Explain(pe, err) })
}

// explainedError has a whole message, to which Explain adds nothing. Writing it may read other PEs' statuses and the
// program's debug information, so that happens at the first call of Error.
type explainedError struct {
	cause   error
	message func() string
}

func explained(cause error, message func() string) error {
	return &explainedError{cause, sync.OnceValue(message)}
}

func (e *explainedError) Error() string { return e.message() }
func (e *explainedError) Unwrap() error { return e.cause }

// calledAt is the last sentence of a message, if the line is known.
func calledAt(s site) string {
	if line := s.line(); line != "" {
		return " Called at " + line + "."
	}
	return ""
}
