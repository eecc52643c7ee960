package ucx

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"unsafe"

	"goshmem/impl/fifo"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// A packet is one active message: the sender's rank, a kind, a position in the stream and a proof of the job's
// secret, followed by the stream's bytes from that position.
const (
	proofBytes  = 16
	headerBytes = 16 + proofBytes
	packetBytes = 63 << 10

	packetsInFlight = 8 // per peer
	sparePackets    = 16
)

const (
	kindData     uint32 = iota
	kindProbe           // asks for any packet in return
	kindGreeting        // see Greet; only padding follows
)

type packet struct {
	request uintptr
	buffer  []byte
}

// messages is the state of an endpoint's streams.
type messages struct {
	ours, theirs [proofBytes]byte
	packets      fifo.Queue[packet] // those that UCX still reads
	early        map[uint64][]byte  // by position: UCX does not promise to keep messages in order
	owesAnswer   bool
	hasGreeted   bool
}

func (b *backend) proof(from, to int) [proofBytes]byte {
	mac := hmac.New(sha256.New, b.config.Secret[:])
	fmt.Fprintf(mac, "%s from %d to %d", addressPrefix, from, to)
	return [proofBytes]byte(mac.Sum(nil))
}

func (b *backend) buffer() []byte {
	if len(b.spare) == 0 {
		return transport.Allocate(packetBytes)
	}
	buffer := b.spare[len(b.spare)-1]
	b.spare = b.spare[:len(b.spare)-1]
	return buffer
}

func (b *backend) recycle(buffer []byte) {
	if len(b.spare) < sparePackets {
		b.spare = append(b.spare, buffer[:packetBytes])
	} else {
		transport.Free(buffer)
	}
}

func (b *backend) sendStream(ep *endpoint) {
	for ep.packets.Len() < packetsInFlight && ep.lost == nil {
		piece := ep.Unsent(0)
		if piece == nil && !ep.owesAnswer {
			return
		}
		buffer := b.buffer()
		n := headerBytes
		for ; piece != nil && n < len(buffer); piece = ep.Unsent(n - headerBytes) {
			n += copy(buffer[n:], piece)
		}
		b.sendPacket(ep, kindData, buffer[:n])
	}
	ep.owesAnswer = false // the packets in flight will do
}

func (b *backend) sendPacket(ep *endpoint, kind uint32, buffer []byte) {
	binary.LittleEndian.PutUint32(buffer, uint32(b.config.Rank))
	binary.LittleEndian.PutUint32(buffer[4:], kind)
	binary.LittleEndian.PutUint64(buffer[8:], ep.Position())
	copy(buffer[16:], ep.ours[:])
	if kind == kindData {
		ep.Sent(len(buffer) - headerBytes)
	}
	ep.owesAnswer = false
	request := b.ucp.send.direct(ep.handle, messageID, 0, 0, uintptr(memory.Pointer(buffer)), uintptr(len(buffer)), uintptr(unsafe.Pointer(&b.eager)))
	if request == 0 || !b.accepted(ep, request) {
		b.recycle(buffer)
		return
	}
	ep.packets.Push(packet{request, buffer})
	b.watch(ep)
}

func (b *backend) reapPackets(ep *endpoint) (reaped bool) {
	for ep.packets.Len() > 0 && b.finished(ep, ep.packets.Front().request) {
		b.recycle(ep.packets.Pop().buffer)
		reaped = true
	}
	return reaped
}

// sender returns the endpoint that a packet proves to come from, or nil. Other packets leave no trace.
func (b *backend) sender(buffer []byte) *endpoint {
	if len(buffer) < headerBytes {
		return nil
	}
	from, offered := int(binary.LittleEndian.Uint32(buffer)), buffer[16:headerBytes]
	if ep := b.endpoints[from]; ep != nil && hmac.Equal(offered, ep.theirs[:]) {
		return ep
	}
	if proof := b.proof(from, b.config.Rank); from >= b.config.Size || from == b.config.Rank || !hmac.Equal(offered, proof[:]) {
		return nil
	}
	ep := b.endpoint(from)
	ep.owesAnswer = true // UCX reports a peer's end only on an endpoint of our own
	return ep
}

func (b *backend) receive(buffer []byte) {
	ep := b.sender(buffer)
	if ep == nil || ep.Failed() {
		return
	}
	ep.silent = 0
	kind := binary.LittleEndian.Uint32(buffer[4:])
	switch kind {
	case kindProbe:
		ep.owesAnswer = true
	case kindGreeting:
		ep.hasGreeted = true
	}
	if ep.owesAnswer {
		b.watch(ep)
	}
	switch position, data := binary.LittleEndian.Uint64(buffer[8:]), buffer[headerBytes:]; {
	case kind != kindData || len(data) == 0 || position < ep.Received():
	case position > ep.Received():
		if ep.early == nil {
			ep.early = map[uint64][]byte{}
		}
		ep.early[position] = bytes.Clone(data)
	default:
		for ; data != nil; data = ep.early[ep.Received()] {
			delete(ep.early, ep.Received())
			ep.Feed(data)
		}
	}
}
