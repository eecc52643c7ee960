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
	Elements = iota
)

var elements = [Elements]struct {
	name string
	size uint64
}{
	{"int8", 1}, {"uint8", 1}, {"int16", 2}, {"uint16", 2}, {"int32", 4}, {"uint32", 4}, {"int64", 8}, {"uint64", 8},
	{"float", 4}, {"double", 8}, {"long double", 16}, {"float complex", 8}, {"double complex", 16},
	{"float16", 2}, {"bfloat16", 2},
}

// Size is the element's size in bytes.
func (e Element) Size() uint64 { return elements[e].size }

func (e Element) String() string { return elements[e].name }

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
	Reductions = iota
)

func (r Reduction) String() string {
	return [Reductions]string{"sum", "product", "min", "max", "and", "or", "xor"}[r]
}
