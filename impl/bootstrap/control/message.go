// Package control is the protocol between the PEs and their coordinator: shmemrun, or PE 0 after a
// rendezvous.
package control

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// Version changes when two releases can no longer talk to each other.
const Version = 2

// The variables by which shmemrun tells a PE its place.
const (
	SocketVariable = "SHMEMRUN_CONTROL" // the inherited socket, as descriptor:inode
	RankVariable   = "SHMEMRUN_RANK"
	SizeVariable   = "SHMEMRUN_SIZE"
	// ElasticVariable is set only in an elastic job, to FounderValue or NewcomerValue. RankVariable then numbers the
	// job's processes in the order of their start.
	ElasticVariable = "SHMEMRUN_ELASTIC"
)

// The values of ElasticVariable.
const (
	FounderValue  = "founder"
	NewcomerValue = "newcomer"
)

// Limits on a job and its messages.
const (
	MaxPEs    = 1 << 20
	MaxValue  = 16 << 20      // what one PE may send at once
	MaxResult = math.MaxInt32 // what all PEs may gather
)

// Everyone, as a message's rank, addresses all PEs.
const Everyone = -1

// Kind says what a message means.
type Kind uint8

// The kinds of message.
const (
	Join       Kind = iota + 1 // a PE begins; Number is its Version
	Offer                      // the Contribution of a PE, or those of a Branch's PEs, to the next allgather
	Gathered                   // its Result; Number is the directory that it has published, or 0
	Failed                     // an allgather or a join cannot succeed; Data says why, and Number is a diag.Code or 0
	InitState                  // Number is 1 while the PE is initialised, else 0
	Abort                      // a PE ends the job with status Number and message Data
	Exit                       // the job ends with status Number
	Ask                        // requests a Report; Number tells requests apart
	Report                     // what every PE is doing; Number is the request's
	Leave                      // the sender leaves in good order
	Lookup                     // asks for a Page
	Late                       // a PE has waited Number milliseconds for an allgather; the answer says for whom
	Flushed                    // a PE of an ending job has run its exit handlers; from a coordinator, all have
	Exited                     // a PE's program has ended in good order, with a record in Data; from a coordinator, Number is that PE
	Lost                       // a PE has died, or has left without Exited; Data and Number are as for Failed
	Membership                 // a message of package elastic, in Data
	Ping                       // shmemrun asks whether a PE still runs, which answers with the same
	Found                      // answers a Lookup
	Private    Kind = 64       // shmemrun's own kinds start here
)

// Message is one frame.
type Message struct {
	Kind         Kind
	Rank, Number int
	Data         []byte
}

const headerSize = 13

// Write sends m. Small frames leave in one piece; large ones are not copied, since many PEs may share their data.
func Write(w io.Writer, m Message) error {
	const copied = 16 << 10
	head := m.Data[:min(len(m.Data), copied)]
	frame := append(make([]byte, 0, headerSize+len(head)), byte(m.Kind))
	for _, field := range []int{m.Rank, m.Number, len(m.Data)} {
		frame = binary.LittleEndian.AppendUint32(frame, uint32(field))
	}
	_, err := w.Write(append(frame, head...))
	if err == nil && len(m.Data) > copied {
		_, err = w.Write(m.Data[copied:])
	}
	return err
}

// ErrMalformed is for bytes that are not this protocol.
var ErrMalformed = errors.New("malformed message")

// Read receives one message with at most limit bytes of data, and reads nothing beyond it.
func Read(r io.Reader, limit int) (Message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Message{}, err
	}
	field := func(i int) int { return int(int32(binary.LittleEndian.Uint32(header[1+4*i:]))) }
	length := field(2)
	if length < 0 || length > limit {
		return Message{}, fmt.Errorf("%w: %d bytes where the limit is %d", ErrMalformed, uint32(length), limit)
	}
	m := Message{Kind: Kind(header[0]), Rank: field(0), Number: field(1), Data: make([]byte, length)}
	_, err := io.ReadFull(r, m.Data)
	return m, err
}

// Pack joins values for Unpack.
func Pack(values [][]byte) []byte {
	var packed []byte
	for _, value := range values {
		packed = append(binary.AppendUvarint(packed, uint64(len(value))), value...)
	}
	return packed
}

// Unpack splits packed into count values, which share its memory.
func Unpack(packed []byte, count int) ([][]byte, error) {
	values := make([][]byte, count)
	for i := range values {
		length, used := binary.Uvarint(packed)
		if used <= 0 || length > uint64(len(packed)-used) {
			return nil, ErrMalformed
		}
		end := used + int(length)
		values[i], packed = packed[used:end:end], packed[end:]
	}
	if len(packed) > 0 {
		return nil, ErrMalformed
	}
	return values, nil
}
