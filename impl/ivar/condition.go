// Package ivar waits for and tests a PE's own symmetric words, which the specification calls ivars.
package ivar

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Comparison is a condition on a word.
type Comparison int

// The comparisons.
const (
	Equal Comparison = iota
	NotEqual
	Greater
	GreaterOrEqual
	Less
	LessOrEqual
)

func (c Comparison) String() string { return [...]string{"==", "!=", ">", ">=", "<", "<="}[c] }

func (c Comparison) accepts(order int) bool {
	return [...]bool{order == 0, order != 0, order > 0, order >= 0, order < 0, order <= 0}[c]
}

// Quorum says how many of the words must meet their condition.
type Quorum uint8

// The quorums.
const (
	All  Quorum = iota // the result is 1, or 0 if a test fails
	Any                // the result is one word's index, or NoIndex
	Some               // the result is how many indices were stored
)

// NoIndex is the result of Any when no word was found.
const NoIndex = math.MaxUint64

// Condition describes a wait or a test.
type Condition struct {
	Words      unsafe.Pointer
	Count      uint64
	Element    memory.Element // an integer of 1 to 8 bytes, or Float32 or Float64
	Comparison Comparison
	Values     unsafe.Pointer // one for all words, or one for each if Vector is set
	Vector     bool
	Status     *int32  // nil, or nonzero for each word to leave out
	Indices    *uint64 // room for Some's results
	Quorum     Quorum
	Completion route.Completion // Nonblocking for a test
}

// poller evaluates a condition whose arrays are all in host memory.
type poller struct {
	Condition
	readable unsafe.Pointer // where the CPU reads the words
	next     uint64         // the first word that All has not seen met
	seen     uint64         // the bits of the word that was compared last
}

func (p *poller) included(i uint64) bool {
	return p.Status == nil || unsafe.Slice(p.Status, p.Count)[i] == 0
}

func (p *poller) poll() (result uint64, over bool) {
	if p.Quorum == All {
		for ; p.next < p.Count; p.next++ {
			if p.included(p.next) && !p.met(p.next) {
				return 0, false
			}
		}
		return 1, true
	}
	var start uint64
	if p.Quorum == Any && p.Count > 1 {
		start = rand.Uint64N(p.Count) // so that repeated calls report every word sooner or later
	}
	empty := true
	for step := range p.Count {
		i := start + step
		if i >= p.Count {
			i -= p.Count
		}
		if !p.included(i) {
			continue
		}
		empty = false
		if p.met(i) {
			if p.Quorum == Any {
				return i, true
			}
			unsafe.Slice(p.Indices, p.Count)[result] = i
			result++
		}
	}
	if p.Quorum == Any {
		return NoIndex, empty
	}
	return result, empty || result > 0
}

func (p *poller) wanted(i uint64) uint64 {
	if !p.Vector {
		i = 0
	}
	var bits uint64
	copy(memory.Bytes(unsafe.Pointer(&bits), 8), memory.Bytes(unsafe.Add(p.Values, i*p.Element.Size()), p.Element.Size()))
	return bits
}

func (p *poller) met(i uint64) bool {
	size := p.Element.Size()
	switch word := unsafe.Add(p.readable, i*size); size {
	case 8:
		p.seen = atomic.LoadUint64((*uint64)(word))
	case 4:
		p.seen = uint64(atomic.LoadUint32((*uint32)(word)))
	default: // Go has no acquiring load of one or two bytes
		skew := uintptr(word) % 4
		p.seen = uint64(atomic.LoadUint32((*uint32)(unsafe.Add(word, -skew)))) >> (8 * skew) & (1<<(8*size) - 1)
	}
	seen, wanted := p.seen, p.wanted(i)
	switch p.Element {
	case memory.Int8, memory.Int16, memory.Int32, memory.Int64:
		return p.Comparison.accepts(cmp.Compare(p.signed(seen), p.signed(wanted)))
	case memory.Float32, memory.Float64:
		a, b := p.real(seen), p.real(wanted)
		if math.IsNaN(a) || math.IsNaN(b) {
			return p.Comparison == NotEqual
		}
		return p.Comparison.accepts(cmp.Compare(a, b))
	}
	return p.Comparison.accepts(cmp.Compare(seen, wanted))
}

func (p *poller) signed(bits uint64) int64 {
	spare := 64 - 8*p.Element.Size()
	return int64(bits<<spare) >> spare
}

func (p *poller) real(bits uint64) float64 {
	if p.Element == memory.Float32 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

func (p *poller) describe(at memory.Address) string {
	show := func(bits uint64) any {
		switch p.Element {
		case memory.Int8, memory.Int16, memory.Int32, memory.Int64:
			return p.signed(bits)
		case memory.Float32, memory.Float64:
			return p.real(bits)
		}
		return bits
	}
	i := p.next
	if p.Quorum != All { // the last word polled varies, so name the first
		for i = 0; !p.included(i); i++ {
		}
		p.met(i)
	}
	condition := fmt.Sprintf("to be %v %v; it is %v", p.Comparison, show(p.wanted(i)), show(p.seen))
	if p.Count == 1 {
		return fmt.Sprintf("waiting for the value at %v %s", at, condition)
	}
	return fmt.Sprintf("waiting for %s of %d elements at %v; element %d is %s", [...]string{"all", "any", "some"}[p.Quorum], p.Count, at, i, condition)
}
