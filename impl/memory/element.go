package memory

// Element is a type as comparisons and arithmetic see it. C types of the same size and kind share one.
type Element uint8

// The elements. Int8 to Uint64 alternate in sign and double in size.
const (
	Int8 Element = iota
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Int64
	Uint64
	Float32
	Float64
	LongDouble
	Complex64
	Complex128
	Float16
	BFloat16
	Bool      // one byte, true unless it is 0
	Complex32 // two of Float16
	// The 8-bit floats, by their bits of exponent and mantissa. FN has no infinity, UZ no negative zero, and U no sign.
	Float8E4M3FN
	Float8E5M2
	Float8E4M3FNUZ
	Float8E5M2FNUZ
	Float8E8M0FNU
	Elements = iota
)

var elements = [Elements]struct {
	name string
	size uint64
}{
	{"int8", 1}, {"uint8", 1}, {"int16", 2}, {"uint16", 2}, {"int32", 4}, {"uint32", 4}, {"int64", 8}, {"uint64", 8},
	{"float", 4}, {"double", 8}, {"long double", 16}, {"float complex", 8}, {"double complex", 16},
	{"float16", 2}, {"bfloat16", 2}, {"bool", 1}, {"float16 complex", 4},
	{"float8_e4m3fn", 1}, {"float8_e5m2", 1}, {"float8_e4m3fnuz", 1}, {"float8_e5m2fnuz", 1}, {"float8_e8m0fnu", 1},
}

// Size is the element's size in bytes.
func (e Element) Size() uint64 { return elements[e].size }

func (e Element) String() string { return elements[e].name }

// IsInteger is false for Bool.
func (e Element) IsInteger() bool { return e <= Uint64 }

// IsComplex reports whether the element is a real and an imaginary part.
func (e Element) IsComplex() bool { return e == Complex64 || e == Complex128 || e == Complex32 }

// IsNarrowFloat reports whether the element's arithmetic is done in Float32, which is wider.
func (e Element) IsNarrowFloat() bool { return e >= Float16 && e != Bool }

// Reduction is the arithmetic of a reduction or scan.
type Reduction uint8

// The reductions.
const (
	Sum Reduction = iota
	Product
	Min
	Max
	BitAnd
	BitOr
	BitXor
	Average
	Reductions = iota
)

func (r Reduction) String() string {
	return [Reductions]string{"sum", "product", "min", "max", "and", "or", "xor", "average"}[r]
}
