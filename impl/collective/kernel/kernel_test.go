package kernel

import (
	"math"
	"sort"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"goshmem/impl/memory"
)

// format is a 16-bit float, worked out from its definition.
type format struct {
	element  memory.Element
	fraction int
}

var formats = []format{{memory.Float16, 10}, {memory.BFloat16, 7}}

func (f format) infinity() int { return 0x7fff >> f.fraction << f.fraction }

// size treats infinity as the number after the largest, which is how rounding sees it.
func (f format) size(bits int) float64 {
	exponent, digits := bits>>f.fraction, bits%(1<<f.fraction)
	if exponent > 0 {
		digits += 1 << f.fraction
	}
	return math.Ldexp(float64(digits), max(exponent, 1)-(1<<(14-f.fraction)-1)-f.fraction)
}

func (f format) value(bits uint16) float32 {
	size := f.size(int(bits & 0x7fff))
	if int(bits&0x7fff) > f.infinity() {
		size = math.NaN()
	} else if int(bits&0x7fff) == f.infinity() {
		size = math.Inf(1)
	}
	return float32(math.Copysign(size, float64(int16(bits))))
}

func (f format) nearest(value float32) uint16 {
	size := math.Abs(float64(value))
	bits := sort.Search(f.infinity(), func(bits int) bool {
		middle := (f.size(bits) + f.size(bits+1)) / 2
		return size < middle || size == middle && bits%2 == 0
	})
	return uint16(bits) | uint16(math.Float32bits(value)>>31<<15)
}

func TestHalvesAccumulateInFloatAndRoundOnce(t *testing.T) {
	for _, f := range formats {
		for count := 2; count <= 4; count++ {
			terms, inputs := make([][]uint16, count), make([]unsafe.Pointer, count)
			for k := range terms {
				for i := range 1 << 16 {
					terms[k] = append(terms[k], uint16(i+k*(i*40503>>3)%(4<<f.fraction)))
				}
				inputs[k] = unsafe.Pointer(&terms[k][0])
			}
			sums := append([]uint16(nil), terms[0]...)
			inputs[0] = unsafe.Pointer(&sums[0])
			Arithmetic{f.element, memory.Sum}.Fold(inputs[0], inputs, 2<<16)
			for i, got := range sums {
				want := f.value(terms[0][i])
				for _, term := range terms[1:] {
					want += f.value(term[i])
				}
				if math.IsNaN(float64(want)) != math.IsNaN(float64(f.value(got))) || !math.IsNaN(float64(want)) && got != f.nearest(want) {
					require.Failf(t, "wrong sum", "%v, %d terms from %#x: got %#x for %v", f.element, count, i, got, want)
				}
			}
		}
	}
}
