// Package kernel does the arithmetic of reductions, in C loops that the compiler vectorises for each kind of CPU.
package kernel

/*
#cgo CFLAGS: -std=c11 -O3 -g1 -Wall -Wextra -Werror -Wno-unused-parameter -Wframe-larger-than=5120
#cgo noescape gs_fold
#cgo nocallback gs_fold
#include <stddef.h>
#include <stdint.h>
void gs_fold(int element, int reduction, uintptr_t result, const uintptr_t *inputs, size_t input_count, size_t bytes);
*/
import "C"

import (
	"unsafe"

	"goshmem/impl/memory"
)

// Arithmetic is a reduction on one kind of element.
type Arithmetic struct {
	Element   memory.Element
	Reduction memory.Reduction
}

// Fold combines n bytes of each input, from the first to the last, and stores the result, which may replace an input.
// The arithmetic is one that Check accepts. No buffer may lie on a goroutine's stack.
//
// Narrow floats accumulate in float32 and are rounded once. An average divides the sum by the number of inputs, once;
// that of integers is exact before it truncates. Min and max give a NaN only if the first input has it.
func (a Arithmetic) Fold(result unsafe.Pointer, inputs []unsafe.Pointer, n uint64) {
	if n > 0 && (n > fewBytes || !a.foldFew(result, inputs, n)) {
		C.gs_fold(C.int(a.Element), C.int(a.Reduction), C.uintptr_t(uintptr(result)),
			(*C.uintptr_t)(unsafe.Pointer(unsafe.SliceData(inputs))), C.size_t(len(inputs)), C.size_t(n))
	}
}

// FoldInC is the C function behind Fold, for callers in C.
var FoldInC unsafe.Pointer = C.gs_fold

// Associative reports whether folding partial results keeps the promised precision.
func (a Arithmetic) Associative() bool {
	return a.Reduction != memory.Average && !a.Element.IsNarrowFloat()
}
