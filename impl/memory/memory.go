// Package memory names symmetric memory and the operations on it, in terms that every route shares.
package memory

import (
	"fmt"
	"math/bits"
	"unsafe"
)

// Segment identifies one kind of symmetric memory. Its number is the same on every PE.
type Segment uint8

// The segments of a PE.
const (
	Control    Segment = iota // the library's own flags and scratch
	Heap                      // the host heap
	Globals                   // the executable's writable data
	Device                    // a heap in accelerator memory
	DeviceHost                // a heap in host memory that the accelerator's runtime owns
	Selected                  // a heap in the memory of the accelerator that each PE has selected
	Segments   = iota
)

// Address locates a byte of symmetric memory on any PE, wherever that PE mapped the segment.
type Address struct {
	Segment Segment
	Offset  uint64
}

// Add returns the address n bytes further on.
func (a Address) Add(n uint64) Address { return Address{a.Segment, a.Offset + n} }

func (s Segment) String() string {
	if s >= Segments {
		return fmt.Sprintf("unknown segment %d", uint8(s))
	}
	return [Segments]string{"control area", "heap", "global variables", "device heap", "host-side heap", "selected device's heap"}[s]
}

func (a Address) String() string { return fmt.Sprintf("offset %#x of the %v", a.Offset, a.Segment) }

// Shape describes a transfer of Rows runs of RowBytes bytes. A pitch is the distance in bytes from the start of
// one row to the start of the next; it is at least RowBytes, and means nothing when there is one row.
type Shape struct {
	Rows, RowBytes          uint64
	LocalPitch, RemotePitch uint64
}

// Contiguous is the shape of n adjacent bytes.
func Contiguous(n uint64) Shape { return Shape{Rows: 1, RowBytes: n, LocalPitch: n, RemotePitch: n} }

// Bytes is the amount of data that the transfer moves.
func (s Shape) Bytes() uint64 { return s.Rows * s.RowBytes }

// Adjacent reports whether neither side has a gap between rows, so that one run of Bytes does the transfer.
func (s Shape) Adjacent() bool {
	return s.Rows <= 1 || s.RowBytes == 0 || s.LocalPitch == s.RowBytes && s.RemotePitch == s.RowBytes
}

// Span is the distance from the first byte to just past the last when rows lie pitch apart.
// It reports false when that does not fit in 64 bits.
func (s Shape) Span(pitch uint64) (uint64, bool) {
	if s.Rows == 0 || s.RowBytes == 0 {
		return 0, true
	}
	high, lastRow := bits.Mul64(s.Rows-1, pitch)
	span, carry := bits.Add64(lastRow, s.RowBytes, 0)
	return span, high == 0 && carry == 0
}

// Bytes views n bytes at p as a slice.
func Bytes(p unsafe.Pointer, n uint64) []byte { return unsafe.Slice((*byte)(p), n) }

// Pointer is the address of a slice's first byte.
func Pointer(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// At turns an address outside Go's heap, such as a mapping or a device allocation, into a pointer.
func At(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// CopyRows copies rows runs of rowBytes bytes between two ranges that the CPU can address.
func CopyRows(to unsafe.Pointer, toPitch uint64, from unsafe.Pointer, fromPitch, rows, rowBytes uint64) {
	for row := range rows {
		target, source := unsafe.Add(to, row*toPitch), unsafe.Add(from, row*fromPitch)
		switch rowBytes {
		case 2:
			*(*[2]byte)(target) = *(*[2]byte)(source)
		case 4:
			*(*[4]byte)(target) = *(*[4]byte)(source)
		case 8:
			*(*[8]byte)(target) = *(*[8]byte)(source)
		default:
			copy(Bytes(target, rowBytes), Bytes(source, rowBytes))
		}
	}
}

// AlignUp rounds n up to a multiple of unit, which is a power of two.
func AlignUp(n, unit uint64) uint64 { return (n + unit - 1) &^ (unit - 1) }

// Range is a stretch of this process's addresses.
type Range struct {
	Base uintptr
	Size uint64
}

// Holds reports whether n bytes at p lie within the range.
func (r Range) Holds(p unsafe.Pointer, n uint64) bool {
	offset := uint64(uintptr(p) - r.Base)
	return offset < r.Size && n <= r.Size-offset
}

// Multiply returns a product of counts and sizes, and reports false when that is more than any memory holds.
func Multiply(factors ...uint64) (uint64, bool) {
	product := uint64(1)
	for _, factor := range factors {
		high, low := bits.Mul64(product, factor)
		if high != 0 || low >= 1<<62 {
			return 0, false
		}
		product = low
	}
	return product, true
}
