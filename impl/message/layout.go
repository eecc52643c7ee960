package message

import (
	"math/bits"

	"goshmem/impl/memory"
)

// Layout places the messages' state in the control area. It is the same on every PE of a job.
//
// A PE has a ring for the frames of each peer, and one pool of pieces, through which all of them pass their large messages.
type Layout struct {
	start, countersAt, filledAt, ringsAt, piecesAt uint64
	ringSize, pieces                               uint64
}

const (
	cacheLine = 64
	pageSize  = 4096

	ringBudget                = 4 << 20 // for all peers together
	smallestRing, largestRing = 1 << 10, 64 << 10

	// A piece stays in the cache between its two copies, and a transport takes it without waiting for the peer.
	pieceSize                = 64 << 10
	fewestPieces, mostPieces = 4, 32

	// The area starts with the bell, and a bit for each peer that has ever written.
	bellAt      = 0
	greetingsAt = 2 * cacheLine

	// Each peer has these counters. It writes all but the last.
	countersSize  = 2 * cacheLine
	writtenAt     = 0              // bytes of frames that it has put into its ring here
	readAt        = cacheLine      // bytes that it has taken out of this PE's ring there
	releasedAt    = cacheLine + 8  // credit for eager messages that it has given back
	withdrawalsAt = cacheLine + 16 // offers to it that this PE has withdrawn
)

// NewLayout lays out the state of a job's PEs from start on, in a small part of the room that it shares with the heap.
func NewLayout(start, room uint64, size int) Layout {
	peers := uint64(size)
	share := min(max(min(ringBudget, room/32)/peers, smallestRing), largestRing)
	l := Layout{start: start, ringSize: 1 << (bits.Len64(share) - 1)}
	l.pieces = min(max(room/32/pieceSize, fewestPieces), mostPieces)
	l.countersAt = memory.AlignUp(start+greetingsAt+8*greetingWords(size), countersSize)
	l.filledAt = l.countersAt + peers*countersSize
	l.ringsAt = l.filledAt + l.pieces*cacheLine
	l.piecesAt = memory.AlignUp(l.ringsAt+peers*l.ringPitch(), pageSize)
	return l
}

// End is the offset just past the state.
func (l *Layout) End() uint64 { return l.piecesAt + l.pieces*pieceSize }

// EagerLimit is the size of the largest message that may leave before its receive is posted.
func (l *Layout) EagerLimit() uint64 { return l.ringSize / 4 }

// credit bounds the memory that one peer's eager messages take while they wait for their receives.
func (l *Layout) credit() uint64 { return 4 * l.ringSize }

// ringPitch has room for a frame that starts at the ring's end, so that none is ever split.
func (l *Layout) ringPitch() uint64 { return l.ringSize + l.EagerLimit() }

func greetingWords(size int) uint64 { return uint64(size+63) / 64 }

func (l *Layout) bell() memory.Address { return memory.Address{Offset: l.start + bellAt} }

func (l *Layout) greetings(word int) memory.Address {
	return memory.Address{Offset: l.start + greetingsAt + 8*uint64(word)}
}

func (l *Layout) counter(peer int, at uint64) memory.Address {
	return memory.Address{Offset: l.countersAt + uint64(peer)*countersSize + at}
}

func (l *Layout) ring(peer int) memory.Address {
	return memory.Address{Offset: l.ringsAt + uint64(peer)*l.ringPitch()}
}

func (l *Layout) piece(index uint64) memory.Address {
	return memory.Address{Offset: l.piecesAt + index*pieceSize}
}

// filled is the word that a sender sets behind a piece's data.
func (l *Layout) filled(piece uint64) memory.Address {
	return memory.Address{Offset: l.filledAt + piece*cacheLine}
}
