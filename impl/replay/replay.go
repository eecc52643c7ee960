// Package replay keeps the unacknowledged bytes of a stream, so that sending can resume on a new connection at the
// first byte that the receiver lacks. A position counts the stream's bytes from its start.
package replay

import (
	"bytes"
	"fmt"

	"goshmem/impl/fifo"
)

// Buffer is the sending side of a stream: bytes that it has copied, and zero-copy extents between them. The zero value
// is ready. It is not safe for concurrent use.
type Buffer struct {
	acked, sent, end uint64 // positions
	furthest         uint64 // the most that had been sent before a Rewind

	copied  []byte // copied[head:] is still needed
	head    int
	dropped uint64 // copied bytes that came before copied[0]

	extents     fifo.Queue[extent]
	extentBytes uint64 // of all extents so far
}

// extent is a part of the stream that stays in its owner's memory.
type extent struct {
	start       uint64
	bytesBefore uint64 // of earlier extents
	data        []byte
}

func (e *extent) end() uint64 { return e.start + uint64(len(e.data)) }

// Acked is the position up to which the receiver has acknowledged.
func (b *Buffer) Acked() uint64 { return b.acked }

// Sent is the position of the next byte to send.
func (b *Buffer) Sent() uint64 { return b.sent }

// End is the position just past the newest byte.
func (b *Buffer) End() uint64 { return b.end }

// Copied is the number of unacknowledged bytes that Append has made room for.
func (b *Buffer) Copied() int { return len(b.copied) - b.head }

// Extents is the number of AppendZeroCopy calls whose data is not wholly acknowledged.
func (b *Buffer) Extents() int { return b.extents.Len() }

// Append adds n bytes to the stream, which the caller fills before any other call.
func (b *Buffer) Append(n int) []byte {
	if len(b.copied)+n > cap(b.copied) {
		b.makeRoom(n)
	}
	start := len(b.copied)
	b.copied = b.copied[:start+n]
	b.end += uint64(n)
	return b.copied[start:]
}

// makeRoom leaves as much free as it moves, so that moving costs a constant per byte.
func (b *Buffer) makeRoom(n int) {
	storage := b.copied[:0]
	if needed := 2*b.Copied() + n; needed > cap(storage) {
		storage = make([]byte, 0, max(needed+needed/4, 512))
	}
	b.copied = append(storage, b.copied[b.head:]...)
	b.dropped += uint64(b.head)
	b.head = 0
}

// AppendZeroCopy adds data to the stream, and reads from it until it is acknowledged or detached.
func (b *Buffer) AppendZeroCopy(data []byte) {
	b.extents.Push(extent{start: b.end, bytesBefore: b.extentBytes, data: data})
	b.extentBytes += uint64(len(data))
	b.end += uint64(len(data))
}

// Detach copies the zero-copy data that lies between two positions, so that its owners have their memory back.
func (b *Buffer) Detach(from, to uint64) {
	extents := b.extents.Items()
	for i := range extents {
		if e := &extents[i]; from < e.end() && e.start < to {
			e.data = bytes.Clone(e.data)
		}
	}
}

// Peek returns the adjacent bytes from an unacknowledged position up to limit at most, which lies between that and End.
// They stay in place until the stream is appended to or acknowledged.
func (b *Buffer) Peek(from, limit uint64) []byte {
	extentBytes := b.extentBytes
	for _, e := range b.extents.Items() {
		if from < e.start {
			extentBytes = e.bytesBefore
			limit = min(limit, e.start)
			break
		}
		if from < e.end() {
			return e.data[from-e.start : min(limit, e.end())-e.start]
		}
	}
	return b.copied[from-extentBytes-b.dropped:][:limit-from]
}

// Advance records that n more bytes have been sent.
func (b *Buffer) Advance(n int) { b.sent += uint64(n) }

// Rewind makes sending go on from a position that is not acknowledged yet.
func (b *Buffer) Rewind(position uint64) error {
	if position < b.acked || position > b.sent {
		return fmt.Errorf("it resumes at byte %d, outside %d..%d", position, b.acked, b.sent)
	}
	b.furthest = max(b.furthest, b.sent)
	b.sent = position
	return nil
}

// Acknowledge forgets everything before a position. An old one changes nothing, and one from before a Rewind spares
// sending those bytes again.
func (b *Buffer) Acknowledge(position uint64) error {
	if furthest := max(b.sent, b.furthest); position > furthest {
		return fmt.Errorf("it acknowledges byte %d of %d", position, furthest)
	}
	if position > b.acked {
		b.acked = position
		b.sent = max(b.sent, position)
		b.dropAcked()
	}
	return nil
}

func (b *Buffer) dropAcked() {
	for b.extents.Len() > 0 && b.extents.Front().end() <= b.acked {
		b.extents.Pop()
	}
	copiedBefore := b.acked - b.extentBytes
	if b.extents.Len() > 0 {
		next := b.extents.Front()
		copiedBefore = min(b.acked, next.start) - next.bytesBefore
	}
	b.head = int(copiedBefore - b.dropped)
	if b.Copied() == 0 {
		b.copied = b.copied[:0]
		b.head = 0
		b.dropped = copiedBefore
	}
}
