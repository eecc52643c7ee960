package kernel

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/tests/harness/seeded"
)

// fold returns the result for some terms. It is made in place of the last, at an odd address.
func fold[T any](a Arithmetic, terms ...[]T) []T {
	size := uint64(len(terms[0])) * uint64(unsafe.Sizeof(terms[0][0]))
	bytesOf := func(values []T) []byte { return memory.Bytes(unsafe.Pointer(&values[0]), size) }
	var inputs []unsafe.Pointer
	for _, term := range terms {
		inputs = append(inputs, memory.Pointer(append([]byte{0}, bytesOf(term)...)[1:]))
	}
	last := inputs[len(inputs)-1]
	a.Fold(last, inputs, size)
	result := make([]T, len(terms[0]))
	copy(bytesOf(result), memory.Bytes(last, size))
	return result
}

func randomTerms[T any](count, length int, draw func() T) [][]T {
	terms := make([][]T, count)
	for k := range terms {
		for range length {
			terms[k] = append(terms[k], draw())
		}
	}
	return terms
}

func TestEveryArithmeticIsRefusedOrFolded(t *testing.T) {
	accepted := 0
	for e := range memory.Element(memory.Elements + 1) {
		for r := range memory.Reduction(memory.Reductions + 1) {
			a := Arithmetic{e, r}
			if err := a.Check(); err != nil {
				assert.Equal(t, diag.Argument, diag.CodeOf(err))
				continue
			}
			accepted++
			zeros := make([]byte, 4800)
			if e != memory.Float8E8M0FNU { // whose least number is no zero
				assert.Equal(t, zeros, fold(a, zeros, zeros), "%v of two of %v", r, e)
				assert.Equal(t, zeros, fold(a, zeros, zeros, zeros), "%v of three of %v", r, e)
			}
		}
	}
	const integers, reals, complexes = 8, 10, 3
	assert.Equal(t, integers*8+reals*5+complexes*3+7, accepted)
	assert.ErrorContains(t, Arithmetic{memory.Float32, memory.BitOr}.Check(), "bitwise or is for integers and bool, and the type is float")
	assert.ErrorContains(t, Arithmetic{memory.Complex64, memory.Min}.Check(), "min needs an order")
}

func TestPartialResultsAreForExactArithmeticOnly(t *testing.T) {
	assert.True(t, Arithmetic{memory.Bool, memory.Sum}.Associative())
	assert.True(t, Arithmetic{memory.Complex128, memory.Sum}.Associative())
	assert.False(t, Arithmetic{memory.Int32, memory.Average}.Associative())
	for _, e := range []memory.Element{memory.Float16, memory.BFloat16, memory.Complex32, memory.Float8E4M3FN, memory.Float8E8M0FNU} {
		assert.False(t, Arithmetic{e, memory.Sum}.Associative(), e)
	}
}

func TestBoolsAreTrueUnlessZero(t *testing.T) {
	a, b := []byte{0, 0, 1, 1, 2, 128}, []byte{0, 1, 0, 1, 1, 128}
	or, and, xor := []byte{0, 1, 1, 1, 1, 1}, []byte{0, 0, 0, 1, 1, 1}, []byte{0, 1, 1, 0, 0, 0}
	for r, want := range map[memory.Reduction][]byte{
		memory.Sum: or, memory.Max: or, memory.BitOr: or, memory.Product: and, memory.Min: and, memory.BitAnd: and, memory.BitXor: xor,
	} {
		assert.Equal(t, want, fold(Arithmetic{memory.Bool, r}, a, b), r)
	}
}

func checkIntegerAverage[T int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64](t *testing.T, e memory.Element) {
	random := rand.New(rand.NewPCG(seeded.Seed(), uint64(e)))
	for count := 1; count <= 5; count++ {
		terms := randomTerms(count, 200, func() T { return T(random.Uint64()) })
		for i, got := range fold(Arithmetic{e, memory.Average}, terms...) {
			sum := new(big.Int)
			for _, term := range terms {
				if term[i] < 0 {
					sum.Add(sum, big.NewInt(int64(term[i])))
				} else {
					sum.Add(sum, new(big.Int).SetUint64(uint64(term[i])))
				}
			}
			sum.Quo(sum, big.NewInt(int64(count)))
			want := T(sum.Int64())
			if sum.Sign() > 0 {
				want = T(sum.Uint64())
			}
			require.Equal(t, want, got, "%d of %v", count, e)
		}
	}
}

func TestAveragesOfIntegersTruncateAndNeverOverflow(t *testing.T) {
	checkIntegerAverage[int8](t, memory.Int8)
	checkIntegerAverage[uint8](t, memory.Uint8)
	checkIntegerAverage[int16](t, memory.Int16)
	checkIntegerAverage[uint16](t, memory.Uint16)
	checkIntegerAverage[int32](t, memory.Int32)
	checkIntegerAverage[uint32](t, memory.Uint32)
	checkIntegerAverage[int64](t, memory.Int64)
	checkIntegerAverage[uint64](t, memory.Uint64)
}

func checkFloatAverage[T float32 | float64](t *testing.T, e memory.Element) {
	random := rand.New(rand.NewPCG(seeded.Seed(), uint64(e)))
	for count := 1; count <= 5; count++ {
		terms := randomTerms(count, 2+2*random.IntN(2000), func() T { return T(random.NormFloat64()) })
		want := slices.Clone(terms[0])
		for i := range want {
			for _, term := range terms[1:] {
				want[i] += term[i]
			}
			want[i] /= T(count)
		}
		require.Equal(t, want, fold(Arithmetic{e, memory.Average}, terms...), "%d of %v", count, e)
	}
}

func TestAveragesOfFloatsDivideOnce(t *testing.T) {
	checkFloatAverage[float32](t, memory.Float32)
	checkFloatAverage[float32](t, memory.Complex64)
	checkFloatAverage[float64](t, memory.Float64)
	checkFloatAverage[float64](t, memory.Complex128)
}

func TestOnlyTheFirstInputsNaNWinsAComparison(t *testing.T) {
	nan := float32(math.NaN())
	for _, r := range []memory.Reduction{memory.Min, memory.Max} {
		got := fold(Arithmetic{memory.Float32, r}, slices.Repeat([]float32{nan, 1}, 20), slices.Repeat([]float32{1, nan}, 20))
		assert.True(t, math.IsNaN(float64(got[38])))
		assert.Equal(t, float32(1), got[39])
	}
}

// inFloat is what the narrow floats are to compute before they round.
func inFloat(r memory.Reduction, values []float32) float32 {
	result := values[0]
	for _, next := range values[1:] {
		switch {
		case r == memory.Sum || r == memory.Average:
			result += next
		case r == memory.Product:
			result *= next
		case r == memory.Min && next < result || r == memory.Max && next > result:
			result = next
		}
	}
	if r == memory.Average {
		result /= float32(len(values))
	}
	return result
}

var onReals = []memory.Reduction{memory.Sum, memory.Product, memory.Min, memory.Max, memory.Average}

// checkNarrow compares a fold with the arithmetic of float32, rounded once.
func checkNarrow[T uint8 | uint16](t *testing.T, a Arithmetic, terms [][]T, value func(T) float32, nearest func(float32) T) {
	values := make([]float32, len(terms))
	for i, got := range fold(a, terms...) {
		for k, term := range terms {
			values[k] = value(term[i])
		}
		want := inFloat(a.Reduction, values)
		if isNaN := math.IsNaN(float64(want)); isNaN && !math.IsNaN(float64(value(got))) || !isNaN && got != nearest(want) {
			require.Failf(t, "wrong result", "the %v of the %v %v is %v, not %#x", a.Reduction, a.Element, values, want, got)
		}
	}
}

func TestHalvesRoundOnceAtAnyLength(t *testing.T) {
	random := rand.New(rand.NewPCG(seeded.Seed(), 3))
	for _, f := range formats {
		for _, r := range onReals {
			for _, length := range []int{1, 2, 7, 9, 33, 1027} {
				for count := 2; count <= 3; count++ {
					terms := randomTerms(count, length, func() uint16 { return uint16(random.Uint32()) })
					checkNarrow(t, Arithmetic{f.element, r}, terms, f.value, f.nearest)
				}
			}
		}
	}
}

func TestComplexHalvesMultiplyInFloat(t *testing.T) {
	half := formats[0].nearest
	number := func(re, im float32) []uint16 { return slices.Repeat([]uint16{half(re), half(im)}, 301) }
	large, small := number(300, 300), number(1.0/1024, 0) // the square of the first is past the largest float16
	assert.Equal(t, number(0, 180000.0/1024), fold(Arithmetic{memory.Complex32, memory.Product}, large, large, small))
	assert.Equal(t, number(301, 298), fold(Arithmetic{memory.Complex32, memory.Sum}, large, number(1, -2)))
	assert.Equal(t, number(201, 199), fold(Arithmetic{memory.Complex32, memory.Average}, large, large, number(3, -3)))
}
