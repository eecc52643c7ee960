package kernel

import (
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// Check refuses an arithmetic that has no meaning. Fold takes every other.
func (a Arithmetic) Check() error {
	if a.Element >= memory.Elements {
		return diag.Argument.Errorf("type is %d, which is none of the SHMEMX_TYPE_ constants", a.Element)
	}
	if a.Reduction >= memory.Reductions {
		return diag.Argument.Errorf("op is %d, which is none of the SHMEMX_OP_ constants", a.Reduction)
	}
	isBool := a.Element == memory.Bool
	switch a.Reduction {
	case memory.BitAnd, memory.BitOr, memory.BitXor:
		if !a.Element.IsInteger() && !isBool {
			return diag.Argument.Errorf("the bitwise %v is for integers and bool, and the type is %v. To combine the bits, pass them as "+
				"integers of that size", a.Reduction, a.Element)
		}
	case memory.Min, memory.Max:
		if a.Element.IsComplex() {
			return diag.Argument.Errorf("%v needs an order, and %v has none. Reduce the parts or the magnitudes as real numbers", a.Reduction, a.Element)
		}
	case memory.Average:
		if isBool {
			return diag.Argument.Errorf("an average of bool is no bool. Convert to a number first, or use and or or")
		}
	}
	return nil
}
