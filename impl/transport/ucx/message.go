package ucx

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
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
	kindData  uint32 = iota
	kindProbe        // asks for any packet in return
)

type packet struct {
	request uintptr
	buffer  []byte
}

// messages is the state of a link's streams.
type messages struct {
	ours, theirs [proofBytes]byte
	packets      stream.Queue[packet] // those that UCX still reads
	early        map[uint64][]byte    // by position: UCX does not promise to keep messages in order
	owesAnswer   bool
}

func (c *carrier) proof(from, to int) [proofBytes]byte {
	mac := hmac.New(sha256.New, c.config.Secret[:])
	fmt.Fprintf(mac, "%s from %d to %d", cardPrefix, from, to)
	return [proofBytes]byte(mac.Sum(nil))
}

func (c *carrier) buffer() []byte {
	if len(c.spare) == 0 {
		return transport.Allocate(packetBytes)
	}
	b := c.spare[len(c.spare)-1]
	c.spare = c.spare[:len(c.spare)-1]
	return b
}

func (c *carrier) recycle(b []byte) {
	if len(c.spare) < sparePackets {
		c.spare = append(c.spare, b[:packetBytes])
	} else {
		transport.Free(b)
	}
}

func (c *carrier) freeBuffers() {
	for _, l := range c.links {
		for _, p := range l.packets.Items() {
			transport.Free(p.buffer)
		}
	}
	for _, b := range c.spare {
		transport.Free(b)
	}
}

func (c *carrier) sendStream(l *link) {
	for l.packets.Len() < packetsInFlight && l.lost == nil {
		piece := l.Unsent(0)
		if piece == nil && !l.owesAnswer {
			return
		}
		b, n := c.buffer(), headerBytes
		for ; piece != nil && n < len(b); piece = l.Unsent(n - headerBytes) {
			n += copy(b[n:], piece)
		}
		c.sendPacket(l, kindData, b[:n])
	}
	l.owesAnswer = false // the packets in flight will do
}

func (c *carrier) sendPacket(l *link, kind uint32, b []byte) {
	binary.LittleEndian.PutUint32(b, uint32(c.config.Rank))
	binary.LittleEndian.PutUint32(b[4:], kind)
	binary.LittleEndian.PutUint64(b[8:], l.Position())
	copy(b[16:], l.ours[:])
	l.Sent(len(b) - headerBytes)
	l.owesAnswer = false
	request := c.ucp.send.direct(l.endpoint, messageID, 0, 0, uintptr(memory.Pointer(b)), uintptr(len(b)), uintptr(unsafe.Pointer(&c.eager)))
	if request == 0 || !c.accepted(l, request) {
		c.recycle(b)
		return
	}
	l.packets.Push(packet{request, b})
	c.watch(l)
}

func (c *carrier) reapPackets(l *link) (reaped bool) {
	for l.packets.Len() > 0 && c.finished(l, l.packets.Front().request) {
		c.recycle(l.packets.Pop().buffer)
		reaped = true
	}
	return reaped
}

// sender returns the link that a packet proves to come from, or nil. Other packets leave no trace.
func (c *carrier) sender(b []byte) *link {
	if len(b) < headerBytes {
		return nil
	}
	from, offered := int(binary.LittleEndian.Uint32(b)), b[16:headerBytes]
	if l := c.links[from]; l != nil && hmac.Equal(offered, l.theirs[:]) {
		return l
	}
	if proof := c.proof(from, c.config.Rank); from >= c.config.Size || from == c.config.Rank || !hmac.Equal(offered, proof[:]) {
		return nil
	}
	l := c.link(from)
	l.owesAnswer = true // UCX reports a peer's end only on an endpoint of our own
	return l
}

func (c *carrier) receive(b []byte) {
	l := c.sender(b)
	if l == nil || l.Gone() {
		return
	}
	l.silent = 0
	if l.owesAnswer = l.owesAnswer || binary.LittleEndian.Uint32(b[4:]) == kindProbe; l.owesAnswer {
		c.watch(l)
	}
	switch position, data := binary.LittleEndian.Uint64(b[8:]), b[headerBytes:]; {
	case len(data) == 0 || position < l.Received():
	case position > l.Received():
		if l.early == nil {
			l.early = map[uint64][]byte{}
		}
		l.early[position] = bytes.Clone(data)
	default:
		for ; data != nil; data = l.early[l.Received()] {
			delete(l.early, l.Received())
			l.Feed(data)
		}
	}
}
