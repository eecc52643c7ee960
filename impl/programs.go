package impl

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/executable"
	"goshmem/impl/memory"
)

// Program describes the executable's data.
type Program struct {
	Globals   Range
	File      int   // the memory file that holds the globals, or -1 if only their owner can reach them
	Constants Range // all that lies below, from the file's header on; the same on PEs of one program, so read locally
}

// Range is a stretch of this process's addresses.
type Range struct {
	Base uintptr
	Size uint64
}

func (r Range) holds(p unsafe.Pointer, n uint64) bool {
	offset := uint64(uintptr(p) - r.Base)
	return offset < r.Size && n <= r.Size-offset
}

func (p Program) holds(pointer unsafe.Pointer) bool {
	return p.Globals.holds(pointer, 1) || p.Constants.holds(pointer, 1)
}

func (p Program) image() executable.Image { return executable.At(p.Constants.Base) }

// identifyPrograms makes the portraits' Program equal for PEs that run the same. That is usually so already, by the
// linker's checksums, and otherwise the PEs have to read their executables.
func (pe *PE) identifyPrograms(portraits []portrait) error {
	inDoubt := func(p portrait) bool { return len(p.Program) == 0 || !bytes.Equal(p.Program, portraits[0].Program) }
	if pe.size == 1 || !slices.ContainsFunc(portraits, inDoubt) {
		return nil
	}
	digests, err := pe.agree(pe.options.Program.image().Digest(), nil)
	if err != nil {
		return err
	}
	// A debugger's breakpoints or a file that only some can read make the digests of one build differ.
	byBuildID := map[string][]byte{}
	for rank, digest := range digests {
		id := string(portraits[rank].Program)
		if id == "" || byBuildID[id] == nil {
			byBuildID[id] = digest
		}
		portraits[rank].Program = byBuildID[id]
	}
	return nil
}

// otherPrograms returns the PEs whose global variables are not those of a PE, in order.
func otherPrograms(portraits []portrait, rank int) (others []int) {
	mine := portraits[rank]
	for pe, p := range portraits {
		if !bytes.Equal(p.Program, mine.Program) || p.GlobalsSize != mine.GlobalsSize {
			others = append(others, pe)
		}
	}
	return others
}

// SameProgram reports whether a PE exists and runs this one's executable.
func (pe *PE) SameProgram(rank int) bool {
	_, other := slices.BinarySearch(pe.job.otherPrograms, rank)
	return rank >= 0 && rank < pe.size && !other
}

// requireSameProgram refuses an argument in the executable's data if some PEs have no such variable.
func (pe *PE) requireSameProgram(argument string, p unsafe.Pointer, ranks ...int) error {
	if pe.job.otherPrograms == nil || !pe.options.Program.holds(p) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(ranks), pe.SameProgram)
	if len(others) == 0 {
		return nil
	}
	variable := "a constant"
	if at, symmetric := pe.Locate(p); symmetric {
		variable = fmt.Sprintf("a global variable (%v)", at)
	}
	return fmt.Errorf("%s is %s, which is not symmetric because the PEs run different programs: this one's executable is not that of %s. "+
		"Use memory from shmem_malloc", argument, variable, diag.PEs(others))
}

// isConstant reports whether n bytes are read-only data that counts as symmetric.
func (pe *PE) isConstant(p unsafe.Pointer, n uint64) bool {
	return pe.options.Program.Constants.holds(p, n) && pe.options.Settings.Globals != "none"
}

// spell names the global variables in a message. It comes last, since no wait of a sound job should read symbols.
func (pe *PE) spell(message string) string {
	return diag.NameVariables(message, pe.options.Program.Globals.Base, pe.variables)
}

// Shareable names the variables early in a job of several programs, where the reader may have other symbols.
func (m monitored) Shareable(text string) string {
	if m.job.otherPrograms == nil {
		return text
	}
	globals := memory.Globals.String()
	return strings.ReplaceAll(m.spell(text), "of the "+globals, "of its "+globals)
}
