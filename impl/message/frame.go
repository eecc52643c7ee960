package message

import (
	"unsafe"

	"goshmem/impl/memory"
)

// frame is what one PE writes into its ring on another. It starts a cache line, and a message's data may follow it.
type frame struct {
	kind    frameKind
	element memory.Element
	segment memory.Segment // of an offer's source; memory.Control if that is not symmetric
	gated   bool           // an offer's source may not be read yet
	source  int32          // the sender's number in the team
	team    uint64         // its key
	tag     int64
	id      uint64 // of an offer, which its sender chooses
	size    uint64 // in bytes
	offset  uint64 // of an offer's source, or a grant's piece
}

type frameKind uint8

const (
	// From a message's sender.
	eager     frameKind = iota + 1 // a whole message
	offer                          // a message without its data
	ready                          // a gated offer's source may be read now
	readyData                      // the same, with all the data
	withdraw                       // an offer is void, and so are its grants that are not filled yet

	// From its receiver.
	grant     // asks for the next size bytes, in a piece
	taken     // has read the whole source
	misfit    // declines, since the receive has another element or only this size
	abandoned // declines, since the receive has failed
	teamGone  // declines, since the receiver has destroyed the team

	// About a team.
	question // asks for a farewell
	farewell // its sender has destroyed the team
)

const frameSize = uint64(unsafe.Sizeof(frame{}))

// extent is the room in a ring for a frame with n bytes of data.
func extent(n uint64) uint64 { return memory.AlignUp(frameSize+n, cacheLine) }

// dataSize is the number of bytes that follow the frame.
func (f *frame) dataSize() uint64 {
	if f.kind == eager || f.kind == readyData {
		return f.size
	}
	return 0
}

func (f *frame) data() unsafe.Pointer { return unsafe.Add(unsafe.Pointer(f), frameSize) }

// cost is the credit that an eager message of n bytes takes: its data, and the receiver's record of it.
func cost(n uint64) uint64 { return n + 256 }
