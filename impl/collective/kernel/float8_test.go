package kernel

import (
	"math"
	"math/rand/v2"
	"sort"
	"testing"

	"goshmem/impl/memory"
	"goshmem/tests/harness/seeded"
)

// float8 is an 8-bit float with a sign, worked out from its definition.
type float8 struct {
	element           memory.Element
	fraction, bias    int
	largest, overflow uint8
}

var float8s = []float8{
	{memory.Float8E4M3FN, 3, 7, 0x7e, 0x7e},
	{memory.Float8E5M2, 2, 15, 0x7b, 0x7c},
	{memory.Float8E4M3FNUZ, 3, 8, 0x7f, 0x80},
	{memory.Float8E5M2FNUZ, 2, 16, 0x7f, 0x80},
}

func (f float8) hasOneZero() bool { return f.overflow == 0x80 }

// size goes on past the largest number, which is how rounding sees it.
func (f float8) size(code int) float64 {
	exponent, digits := code>>f.fraction, code%(1<<f.fraction)
	if exponent > 0 {
		digits += 1 << f.fraction
	}
	return math.Ldexp(float64(digits), max(exponent, 1)-f.bias-f.fraction)
}

func (f float8) value(code uint8) float32 {
	size := f.size(int(code & 0x7f))
	if f.element == memory.Float8E5M2 && code&0x7f == f.overflow {
		size = math.Inf(1)
	} else if code&0x7f > f.largest || code == 0x80 && f.hasOneZero() {
		size = math.NaN()
	}
	return float32(math.Copysign(size, float64(int8(code))))
}

func (f float8) nearest(value float32) uint8 {
	size := math.Abs(float64(value))
	code := uint8(sort.Search(int(f.largest)+1, func(code int) bool {
		middle := (f.size(code) + f.size(code+1)) / 2
		return size < middle || size == middle && code%2 == 0
	}))
	if code > f.largest {
		code = f.overflow
	}
	if code == 0 && f.hasOneZero() {
		return 0
	}
	return code | uint8(math.Float32bits(value)>>31<<7)
}

func powerOfTwo(code uint8) float32 {
	if code == 0xff {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, int(code)-127))
}

// nearestPowerOfTwo rounds a tie up. Below 2^-126 it rounds all but the least number up.
func nearestPowerOfTwo(value float32) uint8 {
	if value <= 0x1p-127 {
		return 0
	}
	return uint8(1 + sort.Search(254, func(below int) bool { return float64(value) < math.Ldexp(1.5, below+1-127) }))
}

func TestFloat8sAccumulateInFloatAndRoundOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(seeded.Seed(), 4))
	allPairs := make([][]uint8, 2)
	for a := range 256 {
		for b := range a + 1 {
			allPairs[0] = append(allPairs[0], uint8(a))
			allPairs[1] = append(allPairs[1], uint8(b))
		}
	}
	check := func(r memory.Reduction, terms [][]uint8) {
		for _, f := range float8s {
			checkNarrow(t, Arithmetic{f.element, r}, terms, f.value, f.nearest)
		}
		checkNarrow(t, Arithmetic{memory.Float8E8M0FNU, r}, terms, powerOfTwo, nearestPowerOfTwo)
	}
	check(memory.Sum, allPairs)
	for _, r := range onReals {
		check(r, randomTerms(2+random.IntN(3), 2001, func() uint8 { return uint8(random.Uint32()) }))
	}
}
