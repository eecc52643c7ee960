package impl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
	"goshmem/impl/route"
)

// Comparison is a condition on a watched word.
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

// Quorum says how many of the watched words must meet their condition.
type Quorum uint8

// The quorums.
const (
	All  Quorum = iota // the result is 1, or 0 if a test fails
	Any                // the result is one word's index, or NoIndex
	Some               // the result is how many indices were stored
)

// NoIndex is the result of Any when no word was found.
const NoIndex = math.MaxUint64

// Watch describes a wait for, or a test of, this PE's own symmetric words.
type Watch struct {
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

	Seen uint64 // set to the bits of the word that was compared last

	memory unsafe.Pointer // where the CPU reads the words
	next   uint64         // the first word that All has not seen met
}

// Watch waits or tests, and returns the quorum's result.
func (pe *PE) Watch(call diag.Call, w *Watch) (uint64, error) {
	if pe.recorder != nil {
		defer pe.recorder.Begin(call).End(profile.Signal)
	}
	if w.Comparison < Equal || w.Comparison > LessOrEqual {
		return 0, fmt.Errorf("%d is not a comparison. Use SHMEM_CMP_EQ, NE, GT, GE, LT or LE", int(w.Comparison))
	}
	if w.Count == 0 {
		result, _ := w.poll()
		return result, nil
	}
	at, err := pe.resolveWords("ivar", w.Words, w.Count, w.Element.Size())
	if err != nil {
		return 0, err
	}
	if w.Values == nil || (w.Quorum == Some && w.Indices == nil) {
		return 0, errors.New("indices or cmp_values is NULL. Each needs an entry for every element")
	}
	onDevice := pe.router.DeviceHeap(at.Segment) != nil
	if w.memory = w.Words; onDevice {
		w.memory = unsafe.Pointer(unsafe.SliceData(make([]uint64, w.Count)))
	}
	var result uint64
	if pe.router.HasAccelerator() {
		indices := pe.bringToHost(w)
		defer func() {
			if indices != w.Indices {
				pe.router.Copy(unsafe.Pointer(indices), unsafe.Pointer(w.Indices), 8*result)
			}
		}()
	}
	done := func() (over bool) {
		if onDevice {
			pe.router.ReadWords(w.memory, w.Words, w.Count*w.Element.Size())
		}
		result, over = w.poll()
		return over
	}
	if w.Completion == route.Blocking {
		pe.waiter.Until(done, func() diag.Wait { return diag.Wait{Call: call, Blocker: diag.NoPE, Text: w.describe(at)} })
	} else if !done() {
		pe.waiter.Miss(call, func() string { return w.describe(at) })
	}
	return result, nil
}

// bringToHost replaces the arrays that are in device memory by copies, and returns where the indices belong.
func (pe *PE) bringToHost(w *Watch) (indices *uint64) {
	bring := func(array unsafe.Pointer, width uint64) unsafe.Pointer {
		if array == nil || !pe.router.OnDevice(array) {
			return array
		}
		copied := unsafe.Pointer(unsafe.SliceData(make([]uint64, w.Count)))
		pe.router.Copy(copied, array, w.Count*width)
		return copied
	}
	if w.Vector {
		w.Values = bring(w.Values, w.Element.Size())
	}
	indices = w.Indices
	w.Status, w.Indices = (*int32)(bring(unsafe.Pointer(w.Status), 4)), (*uint64)(bring(unsafe.Pointer(indices), 0))
	return indices
}

// Await waits for something that only this process can bring about. Reports of a stuck job show the text.
func (pe *PE) Await(call diag.Call, text string, done func() bool) {
	pe.waiter.Until(done, func() diag.Wait { return diag.Wait{Call: call, Blocker: diag.NoPE, Text: text} })
}

func (w *Watch) included(i uint64) bool {
	return w.Status == nil || unsafe.Slice(w.Status, w.Count)[i] == 0
}

func (w *Watch) poll() (result uint64, over bool) {
	if w.Quorum == All {
		for ; w.next < w.Count; w.next++ {
			if w.included(w.next) && !w.met(w.next) {
				return 0, false
			}
		}
		return 1, true
	}
	var start uint64
	if w.Quorum == Any && w.Count > 1 {
		start = rand.Uint64N(w.Count) // so that repeated calls report every word sooner or later
	}
	empty := true
	for step := range w.Count {
		i := start + step
		if i >= w.Count {
			i -= w.Count
		}
		if !w.included(i) {
			continue
		}
		if empty = false; w.met(i) {
			if w.Quorum == Any {
				return i, true
			}
			unsafe.Slice(w.Indices, w.Count)[result] = i
			result++
		}
	}
	if w.Quorum == Any {
		return NoIndex, empty
	}
	return result, empty || result > 0
}

func (w *Watch) wanted(i uint64) uint64 {
	if !w.Vector {
		i = 0
	}
	var bits uint64
	copy(memory.Bytes(unsafe.Pointer(&bits), 8), memory.Bytes(unsafe.Add(w.Values, i*w.Element.Size()), w.Element.Size()))
	return bits
}

func (w *Watch) met(i uint64) bool {
	size := w.Element.Size()
	switch word := unsafe.Add(w.memory, i*size); size {
	case 8:
		w.Seen = atomic.LoadUint64((*uint64)(word))
	case 4:
		w.Seen = uint64(atomic.LoadUint32((*uint32)(word)))
	default: // Go has no acquiring load of one or two bytes
		skew := uintptr(word) % 4
		w.Seen = uint64(atomic.LoadUint32((*uint32)(unsafe.Add(word, -skew)))) >> (8 * skew) & (1<<(8*size) - 1)
	}
	seen, wanted := w.Seen, w.wanted(i)
	switch w.Element {
	case memory.Int8, memory.Int16, memory.Int32, memory.Int64:
		return w.Comparison.accepts(cmp.Compare(w.signed(seen), w.signed(wanted)))
	case memory.Float32, memory.Float64:
		a, b := w.real(seen), w.real(wanted)
		if math.IsNaN(a) || math.IsNaN(b) {
			return w.Comparison == NotEqual
		}
		return w.Comparison.accepts(cmp.Compare(a, b))
	}
	return w.Comparison.accepts(cmp.Compare(seen, wanted))
}

func (w *Watch) signed(bits uint64) int64 {
	spare := 64 - 8*w.Element.Size()
	return int64(bits<<spare) >> spare
}

func (w *Watch) real(bits uint64) float64 {
	if w.Element == memory.Float32 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

func (w *Watch) describe(at memory.Address) string {
	show := func(bits uint64) any {
		switch w.Element {
		case memory.Int8, memory.Int16, memory.Int32, memory.Int64:
			return w.signed(bits)
		case memory.Float32, memory.Float64:
			return w.real(bits)
		}
		return bits
	}
	i := w.next
	if w.Quorum != All { // the last word polled varies, so name the first
		for i = 0; !w.included(i); i++ {
		}
		w.met(i)
	}
	condition := fmt.Sprintf("to be %v %v; it is %v", w.Comparison, show(w.wanted(i)), show(w.Seen))
	if w.Count == 1 {
		return fmt.Sprintf("waiting for the value at %v %s", at, condition)
	}
	return fmt.Sprintf("waiting for %s of %d elements at %v; element %d is %s", [...]string{"all", "any", "some"}[w.Quorum], w.Count, at, i, condition)
}
