package impl

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"goshmem/impl/collective"
	"goshmem/impl/collective/kernel"
	"goshmem/impl/config"
	"goshmem/impl/memory"
)

// trial is one collective call on some PEs.
type trial struct {
	Members    Triplet
	ActiveSet  bool
	Kind       collective.Kind
	Arithmetic kernel.Arithmetic
	Count      uint64
	Root       int
	Strides    [2]uint64
	InPlace    int // 1 for dest == source; 2 for a reduce_scatter into the PE's own block
	Laggard    int
}

func drawTrial(size int) *rapid.Generator[trial] {
	return rapid.Custom(func(t *rapid.T) trial {
		r := trial{Members: Triplet{0, 1, size}, Strides: [2]uint64{1, 1}, Laggard: rapid.IntRange(0, size-1).Draw(t, "laggard")}
		if m := (Triplet{rapid.IntRange(0, size-1).Draw(t, "start"), rapid.IntRange(-2, 2).Draw(t, "stride"), rapid.IntRange(2, 5).Draw(t, "size")}); m.within(size) {
			r.Members = m
		}
		r.ActiveSet = r.Members.Stride > 0 && rapid.Bool().Draw(t, "active set")
		r.Kind = collective.Kind(rapid.SampledFrom([]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 6, 7, 1}).Draw(t, "kind"))
		r.Arithmetic.Element = rapid.SampledFrom([]memory.Element{
			memory.Float32, memory.Uint8, memory.Int16, memory.Int32, memory.Uint64, memory.Float64, memory.Complex128, memory.BFloat16, memory.Float16,
		}).Draw(t, "element")
		if r.Kind == collective.Reduce || r.Kind == collective.ReduceScatter {
			r.Arithmetic.Reduction = rapid.SampledFrom(reductionsOf(r.Arithmetic.Element)).Draw(t, "reduction")
		}
		scale := rapid.SampledFrom([]uint64{5000, 300_000, 40, 20_000}).Draw(t, "scale") / r.Arithmetic.Element.Size()
		r.Count = scale - rapid.Uint64Range(0, scale).Draw(t, "fewer")
		switch r.Kind {
		case collective.Broadcast:
			r.Root, r.InPlace = rapid.IntRange(0, r.Members.Size-1).Draw(t, "root"), rapid.IntRange(0, 1).Draw(t, "in place")
		case collective.AllToAll:
			r.Strides = [2]uint64{rapid.Uint64Range(1, 2).Draw(t, "dest stride"), rapid.Uint64Range(1, 2).Draw(t, "source stride")}
		case collective.ReduceScatter:
			r.InPlace = rapid.IntRange(0, 2).Draw(t, "in place")
		case collective.Collect, collective.FCollect, collective.Reduce, collective.InclusiveScan, collective.ExclusiveScan:
			r.InPlace = rapid.IntRange(0, 1).Draw(t, "in place")
		}
		return r
	})
}

func reductionsOf(e memory.Element) []memory.Reduction {
	all := []memory.Reduction{memory.Sum, memory.Product, memory.Min, memory.Max, memory.BitAnd, memory.BitOr, memory.BitXor}
	switch e {
	case memory.Complex128:
		return all[:2]
	case memory.Float16, memory.BFloat16:
		return []memory.Reduction{memory.Sum, memory.Min, memory.Max}
	case memory.Float32, memory.Float64:
		return all[:4]
	}
	return all
}

// number is a member's source element: small, so that every order of arithmetic is exact, and with a long period.
func number(member int, i uint64) uint64 { return (i*2654435761>>13+uint64(member)*5)%7 + 1 }

func encode(e memory.Element, into []byte, value uint64) {
	p, bits := memory.Pointer(into), math.Float32bits(float32(value))
	switch e {
	case memory.Float32:
		*(*float32)(p) = float32(value)
	case memory.Float64:
		*(*float64)(p) = float64(value)
	case memory.Complex128:
		*(*complex128)(p) = complex(float64(value), 0)
	case memory.BFloat16:
		*(*uint16)(p) = uint16(bits >> 16)
	case memory.Float16:
		*(*uint16)(p) = uint16((max(bits, 112<<23) - 112<<23) >> 13)
	default:
		copy(into[:e.Size()], memory.Bytes(unsafe.Pointer(&value), 8))
	}
}

func fold(op memory.Reduction, members int, i uint64) (result uint64) {
	for member := range members {
		a, b := result, number(member, i)
		if result = [...]uint64{a + b, a * b, min(a, b), max(a, b), a & b, a | b, a ^ b}[op]; member == 0 {
			result = b
		}
	}
	return result
}

// varied is how many elements one member has for another, in a collect or alltoallv.
func (r trial) varied(from, to int) uint64 { return r.Count * uint64((from+2*to)%3) / 2 }

// expect calls set for each element that the call writes in a member's dest.
func (r trial) expect(me int, set func(i, value uint64)) {
	size, op := r.Members.Size, r.Arithmetic.Reduction
	var next uint64
	for from := range size {
		count, block := r.Count, uint64(from)*r.Count
		switch r.Kind {
		case collective.Collect:
			count = r.varied(from, 0)
		case collective.AllToAllV:
			count = r.varied(from, me)
		}
		for i := range count {
			switch mine := uint64(me)*r.Count + i; {
			case r.Kind == collective.Collect || r.Kind == collective.FCollect:
				set(next, number(from, i))
				next++
			case r.Kind == collective.AllToAll:
				set((block+i)*r.Strides[0], number(from, mine*r.Strides[1]))
			case r.Kind == collective.AllToAllV:
				set(block+i, number(from, mine))
			case from > 0:
			case r.Kind == collective.Broadcast:
				if me != r.Root || !r.ActiveSet {
					set(i, number(r.Root, i))
				}
			case r.Kind == collective.Reduce:
				set(i, fold(op, size, i))
			case r.Kind == collective.ReduceScatter:
				set(i, fold(op, size, mine))
			default:
				set(i, fold(op, me+int(collective.ExclusiveScan-r.Kind), i))
			}
		}
	}
}

func (r trial) run(pe *PE, source, dest []byte) error {
	team, err := pe.Split(testCall, pe.World(), r.Members)
	if team == nil {
		return err
	}
	me, element := team.Rank(), r.Arithmetic.Element
	width, blocks := element.Size(), uint64(1)
	if r.Kind != collective.Broadcast && r.Kind != collective.Reduce && r.Kind < collective.InclusiveScan {
		blocks = uint64(team.Size())
	}
	room := (r.Count*blocks*max(r.Strides[0], r.Strides[1]) + 8) * width
	source, dest = source[:room], dest[:room]
	if pe.Rank() == r.Laggard {
		time.Sleep(2 * time.Millisecond)
	}
	for i := range room / width {
		encode(element, source[i*width:], number(me, i))
	}
	clear(dest)
	if r.InPlace > 0 {
		dest = source[uint64((r.InPlace-1)*me)*r.Count*width:]
		if r.Kind == collective.ReduceScatter {
			dest = dest[:r.Count*width]
		}
	}
	want := slices.Clone(dest)
	r.expect(me, func(i, value uint64) { encode(element, want[i*width:], value) })

	call := &collective.Call{
		Call: testCall, Kind: r.Kind, Arithmetic: r.Arithmetic, Root: r.Root, Count: r.Count, Width: width,
		Dest: collective.Buffer{Pointer: memory.Pointer(dest)}, Source: collective.Buffer{Pointer: memory.Pointer(source)},
		DestStride: r.Strides[0], SourceStride: r.Strides[1],
	}
	switch r.Kind {
	case collective.Collect:
		call.Count = r.varied(me, 0)
	case collective.AllToAllV:
		v := &collective.Varied{}
		for other := range team.Size() {
			v.DestCounts, v.SourceCounts = append(v.DestCounts, r.varied(other, me)), append(v.SourceCounts, r.varied(me, other))
			v.DestOffsets = append(v.DestOffsets, uint64(other)*r.Count)
		}
		call.Count, call.Varied, v.SourceOffsets = 0, v, v.DestOffsets
	}
	var group *collective.Group
	if r.ActiveSet {
		set := ActiveSet{Start: r.Members.Start, LogStride: r.Members.Stride - 1, Size: r.Members.Size, Sync: memory.Pointer(pe.job.File.Heap)}
		group, err = pe.OnActiveSet(set, call)
	} else {
		group = team.Group()
	}
	if err == nil {
		err = pe.Collective(group, *call)
	}
	right := bytes.Equal(dest, want)
	clear(source) // a member that still read it would get a wrong result
	if err == nil && !right {
		err = fmt.Errorf("member %d has a wrong result of %+v", me, r)
	}
	return errors.Join(err, pe.Destroy(testCall, team))
}

func TestCollectivesMatchModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, hostCount := 7-rapid.IntRange(0, 6).Draw(t, "fewer PEs"), rapid.SampledFrom([]int{2, 1, 3, 7}).Draw(t, "hosts")
		hosts := rapid.SliceOfN(rapid.IntRange(0, hostCount-1), size, size).Draw(t, "host of each PE")
		algorithm, subgroup := rapid.SampledFrom([]string{"auto", "direct", "inline"}).Draw(t, "algorithm"), rapid.SampledFrom([]int{16, 1, 2, 3}).Draw(t, "subgroup")
		trials := rapid.SliceOfN(drawTrial(size), 4, 6).Draw(t, "trials")
		runJob(t, hosts, func(s *config.Settings) { s.Algorithm, s.SubgroupSize = algorithm, subgroup }, func(pe *PE) (err error) {
			source, dest := symmetricBytes(pe, 8<<20), symmetricBytes(pe, 8<<20)
			for _, r := range trials {
				err = errors.Join(err, r.run(pe, source, dest))
			}
			return err
		})
	})
}

// Long enough for the aggregators to reuse their banks and counters several times.
func TestManyStepsAcrossUnevenHosts(t *testing.T) {
	runJob(t, []int{0, 1, 0, 2, 1, 0}, nil, func(pe *PE) (err error) {
		source, dest := symmetricBytes(pe, 16<<20), symmetricBytes(pe, 16<<20)
		for _, r := range []trial{
			{Kind: collective.Reduce, Count: 1_500_001, InPlace: 1}, {Kind: collective.Broadcast, Count: 1_500_001, Root: 3},
			{Kind: collective.Broadcast, Count: 1_500_001, Root: 4}, {Kind: collective.ReduceScatter, Count: 250_001, InPlace: 1},
			{Kind: collective.Collect, Count: 250_001}, {Kind: collective.FCollect, Count: 250_001, InPlace: 1},
		} {
			r.Members, r.Strides, r.Arithmetic.Element = Triplet{0, 1, 6}, [2]uint64{1, 1}, memory.Uint64
			err = errors.Join(err, r.run(pe, source, dest))
		}
		return err
	})
}

// Five hosts need the steps before and after recursive doubling, and the counts lie on both sides of each limit.
func TestMiddlingReductionsAcrossLonePEs(t *testing.T) {
	runJob(t, []int{0, 1, 2, 3, 4}, nil, func(pe *PE) (err error) {
		source, dest := symmetricBytes(pe, 1<<20), symmetricBytes(pe, 1<<20)
		for i, count := range []uint64{510, 511, 8192, 8192, 3000, 8193} {
			r := trial{Members: Triplet{0, 1, 5}, Kind: collective.Reduce, Count: count, Strides: [2]uint64{1, 1}, InPlace: i % 2, Laggard: i % 5}
			r.Arithmetic.Element = memory.Uint64
			err = errors.Join(err, r.run(pe, source, dest))
		}
		return err
	})
}
