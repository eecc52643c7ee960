package pages

import "unsafe"

// Go promises to keep this function and its signature (go.dev/issue/67401).
//
//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOffset uintptr) (base uintptr, span unsafe.Pointer, index uintptr)

// BelongToGo reports whether p points into Go's heap or stacks, whose pages Go gives back by system calls of its own.
func BelongToGo(p unsafe.Pointer) bool {
	_, span, _ := findObject(uintptr(p), 0, 0)
	return span != nil
}
