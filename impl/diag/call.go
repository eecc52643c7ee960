// Package diag explains a job to its user: mistakes, deadlocks, and what each PE is doing.
package diag

import (
	"cmp"
	"fmt"
	"strings"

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
func (c Call) String() string { return placed(c.Routine(), siteOf(c.Caller).line()) }

func placed(routine, line string) string {
	if line == "" {
		return routine
	}
	return routine + " (" + line + ")"
}

// Explain words a mistake that one PE made in this call. A negative PE is one that is not known.
func (c Call) Explain(pe int, mistake error) string {
	text := c.Routine() + ": "
	if pe >= 0 {
		text += fmt.Sprintf("PE %d: ", pe)
	}
	return text + strings.TrimSuffix(mistake.Error(), ".") + "." + calledAt(siteOf(c.Caller))
}

// calledAt is the last sentence of a message, if the line is known.
func calledAt(s site) string {
	if line := s.line(); line != "" {
		return " Called at " + line + "."
	}
	return ""
}
