package executable

import (
	"unsafe"

	"goshmem/impl/memory"
)

// Program describes the running executable's data.
type Program struct {
	Globals   memory.Range
	File      int          // the memory file that holds the globals, or -1 if only their owner can reach them
	Constants memory.Range // all that lies below, from the file's header on; the same on PEs of one program, so read locally
}

// Holds reports whether a pointer is to a global variable or a constant.
func (p Program) Holds(pointer unsafe.Pointer) bool {
	return p.Globals.Holds(pointer, 1) || p.Constants.Holds(pointer, 1)
}

// Image returns the executable as it is loaded.
func (p Program) Image() Image { return At(p.Constants.Base) }
