package kernel

import (
	"unsafe"

	"goshmem/impl/memory"
)

// fewBytes is the size up to which a call into C costs more than the arithmetic.
const fewBytes = 32

// foldFew is Fold in Go for the scalars that programs reduce most. It reports whether it knows the arithmetic.
func (a Arithmetic) foldFew(result unsafe.Pointer, inputs []unsafe.Pointer, n uint64) bool {
	if a.Reduction != memory.Sum && a.Reduction != memory.Min && a.Reduction != memory.Max {
		return false
	}
	if a.Reduction == memory.Sum && !a.Element.IsInteger() { // it might keep another NaN than a member that folds in C
		return false
	}
	switch a.Element {
	case memory.Int32:
		foldEach[int32](a.Reduction, result, inputs, n)
	case memory.Uint32:
		foldEach[uint32](a.Reduction, result, inputs, n)
	case memory.Int64:
		foldEach[int64](a.Reduction, result, inputs, n)
	case memory.Uint64:
		foldEach[uint64](a.Reduction, result, inputs, n)
	case memory.Float32:
		foldEach[float32](a.Reduction, result, inputs, n)
	case memory.Float64:
		foldEach[float64](a.Reduction, result, inputs, n)
	default:
		return false
	}
	return true
}

// foldEach compares as the C loops do. Go's min and max treat NaN and the zeros otherwise.
func foldEach[T int32 | uint32 | int64 | uint64 | float32 | float64](r memory.Reduction, result unsafe.Pointer, inputs []unsafe.Pointer, n uint64) {
	for at := uintptr(0); at < uintptr(n); at += unsafe.Sizeof(T(0)) {
		value := *(*T)(unsafe.Add(inputs[0], at))
		for _, input := range inputs[1:] {
			if next := *(*T)(unsafe.Add(input, at)); r == memory.Sum {
				value += next
			} else if r == memory.Min && next < value || r == memory.Max && next > value {
				value = next
			}
		}
		*(*T)(unsafe.Add(result, at)) = value
	}
}
