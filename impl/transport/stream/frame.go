// Package stream turns operations into one ordered stream of bytes per peer, and serves the streams that arrive.
// A Backend moves those bytes; everything that gives them meaning is here.
//
// A position counts a stream's bytes from its start. A receiver applies frames in order and acknowledges by
// position, behind its replies, so an acknowledged operation is complete at both ends. A sender keeps every byte
// until then, which lets a backend resume wherever the receiver stopped.
package stream

import (
	"encoding/binary"

	"goshmem/impl/memory"
)

const (
	headerBytes = 32
	copyLimit   = 64 << 10  // larger payloads are sent from where they lie
	stageLimit  = 256 << 10 // the largest payload that passes through a buffer of the receiver
	frameLimit  = 1 << 30   // the largest payload
	batchBytes  = 32 << 10  // queued bytes that leave without waiting for more
	ackEvery    = 128 << 10 // received bytes that are acknowledged unasked

	// The windows slow a sender down. Because requests are limited by the size of their replies, a receiver can
	// always take the next frame, and two PEs that flood each other cannot deadlock.
	sendWindow     = 512 << 10 // unacknowledged bytes that a sender has copied
	replyWindow    = 1 << 20   // bytes of replies that a sender may be owed
	zeroCopyWindow = 256       // unfinished transfers that use the caller's memory
	backlogCap     = 8 << 20   // bytes of replies that only a peer who ignores the windows can cause
)

type kind uint8

const (
	kindPut     kind = iota + 1 // length bytes follow
	kindPutRows                 // length bytes follow, for rows of first bytes that lie second apart
	kindGet
	kindGetRows
	kindAtomic // first is the operand, second the value to compare with
	kindFetch  // an atomic that is answered by kindValue
	kindQuery  // asks the peer's backend about an address
	kindReply  // length bytes follow, for the oldest unanswered get or query
	kindValue  // first is the result of the oldest unanswered fetch
	kindFlush  // asks for an acknowledgement
	kindAck    // first is the position reached
	kindRevoke // takes back what queries have said about first bytes; the empty kindReply follows the transfers under way
)

// header starts every frame.
type header struct {
	kind          kind
	op            memory.AtomicOp
	width         uint8
	length        uint32
	at            memory.Address
	first, second uint64
}

// setAtomic fills the header in place: copying one whose bytes were just written singly stalls the CPU.
func (h *header) setAtomic(at memory.Address, amo *memory.Atomic) {
	h.kind = kindAtomic
	h.op = amo.Op
	h.width = amo.Width
	h.at = at
	h.first = amo.Operand
	h.second = amo.Compare
}

func (h *header) encode(b []byte) {
	_ = b[headerBytes-1]
	b[0], b[1], b[2], b[3] = byte(h.kind), byte(h.at.Segment), byte(h.op), h.width
	binary.LittleEndian.PutUint32(b[4:], h.length)
	binary.LittleEndian.PutUint64(b[8:], h.at.Offset)
	binary.LittleEndian.PutUint64(b[16:], h.first)
	binary.LittleEndian.PutUint64(b[24:], h.second)
}

func (h *header) decode(b []byte) {
	_ = b[headerBytes-1]
	h.kind = kind(b[0])
	h.at.Segment = memory.Segment(b[1])
	h.op = memory.AtomicOp(b[2])
	h.width = b[3]
	h.length = binary.LittleEndian.Uint32(b[4:])
	h.at.Offset = binary.LittleEndian.Uint64(b[8:])
	h.first = binary.LittleEndian.Uint64(b[16:])
	h.second = binary.LittleEndian.Uint64(b[24:])
}

// payload is the number of bytes that follow the header.
func (h *header) payload() int {
	if h.kind == kindPut || h.kind == kindPutRows || h.kind == kindReply {
		return int(h.length)
	}
	return 0
}

// frameBytes is the most that one frame moves to or from a segment. The owner may have to stage an accelerator's heaps.
func frameBytes(segment memory.Segment) uint64 {
	if segment >= memory.Device {
		return stageLimit
	}
	return frameLimit
}
