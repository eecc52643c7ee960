// Package symaddr turns the program's pointers into symmetric addresses, and explains those that have none.
package symaddr

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/executable"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Resolver serves one PE. All its errors have the code diag.Argument.
type Resolver struct {
	Router        *route.Router
	Program       executable.Program
	NoGlobals     bool  // SHMEM_GLOBALS=none
	OtherPrograms []int // the PEs that run another executable, in order
	// Bounds, if set, judges what Resolve would accept more strictly.
	Bounds func(argument string, at memory.Address, n uint64) error
}

// Variables reads the executable's symbols, once. No operation of a sound job should need them.
var Variables = sync.OnceValue(diag.ReadVariables)

// Resolve returns the symmetric address of an argument that covers n bytes on some PEs.
func (r *Resolver) Resolve(argument string, p unsafe.Pointer, n uint64, pes ...int) (memory.Address, error) {
	at, room := r.Router.Locate(p)
	if room == 0 {
		return at, r.explainNotSymmetric(argument, p, n)
	}
	if n > room {
		return at, diag.Argument.Errorf("%s covers %d bytes from %v, where symmetric memory ends after %d. Check the count and the "+
			"allocation's size", argument, n, at, room)
	}
	if r.Bounds != nil {
		if err := r.Bounds(argument, at, n); err != nil {
			return at, err
		}
	}
	if r.OtherPrograms == nil {
		return at, nil
	}
	return at, r.RequireSameProgram(argument, p, pes...)
}

func (r *Resolver) explainNotSymmetric(argument string, p unsafe.Pointer, n uint64) error {
	address := uintptr(p)
	switch {
	case p == nil:
		return diag.Argument.Errorf("%s is NULL, which is not a symmetric address. Check that its allocation succeeded", argument)
	case r.IsConstant(p, n):
		return diag.Argument.Errorf("%s is %#x, a constant, which is symmetric only as a source. Declare it without const", argument, address)
	case r.NoGlobals && r.Program.Holds(p):
		return diag.Argument.Errorf("%s is %#x, a global variable, which is not symmetric with SHMEM_GLOBALS=none. Use memory from "+
			"shmem_malloc, or unset SHMEM_GLOBALS and leave out SHMEMX_INIT_NO_GLOBALS", argument, address)
	case r.Router.OnDevice(p):
		return diag.Argument.Errorf("%s is %#x, which is device memory but not a symmetric address. Allocate it from the device heap",
			argument, address)
	}
	return diag.Argument.Errorf("%s is %#x, which is not a symmetric address. Use memory from shmem_malloc, or a global or static "+
		"variable of the main program", argument, address)
}

// ResolveWords is Resolve for an array of words, which must be aligned to be read and changed atomically.
func (r *Resolver) ResolveWords(argument string, p unsafe.Pointer, count, width uint64, pes ...int) (memory.Address, error) {
	n, ok := memory.Multiply(count, width)
	if !ok {
		return memory.Address{}, TooMany(count, width)
	}
	at, err := r.Resolve(argument, p, n, pes...)
	if err == nil && at.Offset%width != 0 {
		err = diag.Argument.Errorf("%s is %#x (%v), which is not aligned to %d bytes. Give the word its type's natural alignment",
			argument, uintptr(p), at, width)
	}
	return at, err
}

// TooMany is the error for a count of elements that no memory holds.
func TooMany(count, width uint64) error {
	if int64(count) < 0 {
		return diag.Argument.Errorf("the count %d (%d as a signed number) is more than any memory holds. Check how it is computed", count, int64(count))
	}
	return diag.Argument.Errorf("%d elements of %d bytes are more than any memory holds. Check how the count is computed", count, width)
}

// Locate returns the symmetric address of a local pointer, if it has one.
func (r *Resolver) Locate(p unsafe.Pointer) (memory.Address, bool) {
	at, room := r.Router.Locate(p)
	return at, room > 0
}

// IsConstant reports whether n bytes are read-only data that counts as symmetric.
func (r *Resolver) IsConstant(p unsafe.Pointer, n uint64) bool {
	return r.Program.Constants.Holds(p, n) && !r.NoGlobals
}

// Accessible reports whether operations can name a pointer on a PE.
func (r *Resolver) Accessible(p unsafe.Pointer, pe int) bool {
	at, symmetric := r.Locate(p)
	if symmetric && at.Segment != memory.Globals {
		return pe >= 0 && pe < r.Router.Size
	}
	return (symmetric || r.IsConstant(p, 1)) && r.SameProgram(pe)
}

// SameProgram reports whether a PE exists and runs this one's executable.
func (r *Resolver) SameProgram(pe int) bool {
	_, other := slices.BinarySearch(r.OtherPrograms, pe)
	return pe >= 0 && pe < r.Router.Size && !other
}

// RequireSameProgram refuses an argument in the executable's data if some PEs have no such variable.
func (r *Resolver) RequireSameProgram(argument string, p unsafe.Pointer, pes ...int) error {
	if r.OtherPrograms == nil || !r.Program.Holds(p) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(pes), r.SameProgram)
	if len(others) == 0 {
		return nil
	}
	variable := "a constant"
	if at, symmetric := r.Locate(p); symmetric {
		variable = fmt.Sprintf("a global variable (%v)", at)
	}
	return diag.Argument.Errorf("%s is %s, which is not symmetric because the PEs run different programs: this one's executable is not "+
		"that of %s. Use memory from shmem_malloc", argument, variable, diag.PEs(others))
}

// NameVariables replaces the addresses of global variables in a message by their names.
func (r *Resolver) NameVariables(message string) string {
	return diag.NameVariables(message, r.Program.Globals.Base, Variables)
}

// Shareable prepares a text for other PEs to print. In a job of several programs it names the variables early, since
// the reader may have other symbols.
func (r *Resolver) Shareable(text string) string {
	if r.OtherPrograms == nil {
		return text
	}
	globals := memory.Globals.String()
	return strings.ReplaceAll(r.NameVariables(text), "of the "+globals, "of its "+globals)
}
