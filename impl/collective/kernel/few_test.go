package kernel

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"goshmem/impl/memory"
	"goshmem/tests/harness/seeded"
)

// awkward holds the bits of zero, the least subnormal, one, the largest number, infinity, a signalling and a quiet
// NaN, and the largest signed integer, by width. Each is used with both values of the top bit.
var awkward = map[uint64][]uint64{
	4: {0, 1, 0x3f800000, 0x7f7fffff, 0x7f800000, 0x7f800001, 0x7fc00000, math.MaxInt32},
	8: {0, 1, 0x3ff << 52, 0x7ff<<52 - 1, 0x7ff << 52, 0x7ff<<52 + 1, 0xfff << 51, math.MaxInt64},
}

// operands makes n bytes of elements, which start at any alignment.
func operands(random *rand.Rand, width, n uint64) []byte {
	skew := random.IntN(8)
	b := make([]byte, skew)
	for range n / width {
		bits := random.Uint64()
		if random.IntN(4) > 0 {
			bits = awkward[width][random.IntN(len(awkward[width]))] | bits&(1<<(8*width-1))
		}
		b = append(b, binary.LittleEndian.AppendUint64(nil, bits)[:width]...)
	}
	return b[skew:]
}

func TestFewElementsFoldAsManyDo(t *testing.T) {
	random := rand.New(rand.NewPCG(seeded.Seed(), 2))
	for _, e := range []memory.Element{memory.Int32, memory.Uint32, memory.Int64, memory.Uint64, memory.Float32, memory.Float64} {
		for _, r := range []memory.Reduction{memory.Sum, memory.Min, memory.Max} {
			if r == memory.Sum && !e.IsInteger() {
				require.False(t, Arithmetic{e, r}.foldFew(nil, nil, 0), "which NaN a sum keeps is the compiler's choice")
				continue
			}
			for range 200 {
				a, width := Arithmetic{e, r}, e.Size()
				n := fewBytes + width*(1+random.Uint64N(64))
				terms := make([][]byte, 1+random.IntN(5))
				for i := range terms {
					terms[i] = operands(random, width, n)
				}
				from := func(offset uint64) (inputs []unsafe.Pointer) {
					for _, term := range terms {
						inputs = append(inputs, memory.Pointer(term[offset:]))
					}
					return inputs
				}
				inC, inGo := operands(random, width, n), operands(random, width, n)
				if random.IntN(2) == 0 {
					inGo = terms[random.IntN(len(terms))]
				}
				a.Fold(memory.Pointer(inC), from(0), n)
				for offset := uint64(0); offset < n; {
					few := min(width*(1+random.Uint64N(fewBytes/width)), n-offset)
					require.True(t, a.foldFew(memory.Pointer(inGo[offset:]), from(offset), few))
					offset += few
				}
				require.Equal(t, inC, inGo, "%v of %d inputs of %v", r, len(terms), e)
			}
		}
	}
}
