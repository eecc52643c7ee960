package ucx

import (
	"encoding/binary"
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport/stream"
)

const (
	// chunkBytes is the most that one registration pins.
	chunkBytes = 32 << 20
	// regionBytes is the size of an answer to a query before its key: a region's start, end and address.
	regionBytes = 24
)

// chunk is an aligned stretch of a segment. Regions fill it from its start, one for each time that the segment has
// grown into it and a peer has asked.
type chunk struct {
	segment memory.Segment
	index   uint64
}

func chunkOf(at memory.Address) chunk { return chunk{at.Segment, at.Offset / chunkBytes} }

func (k chunk) end() uint64 { return (k.index + 1) * chunkBytes }

// offer is a region of this PE.
type offer struct {
	end          uint64
	registration uintptr // 0 if UCX refused, for example under ulimit -l; the stream then serves the region
	answer       []byte
}

// region is a range of offsets in a peer's segment.
type region struct {
	start, end uint64
	address    uint64  // of start, in the peer's process
	key        uintptr // 0 if only the stream reaches it
}

// knowledge is what a peer has said about a chunk.
type knowledge struct {
	regions []region
	asking  bool
}

func (k *knowledge) find(offset uint64) *region {
	for i := range k.regions {
		if r := &k.regions[i]; r.start <= offset && offset < r.end {
			return r
		}
	}
	return nil
}

// Describe implements stream.OneSided.
func (c *carrier) Describe(at memory.Address) []byte {
	extent := c.Target.Extent(at.Segment)
	if at.Offset >= extent || at.Segment >= memory.Device {
		return nil
	}
	k := chunkOf(at)
	start := k.index * chunkBytes
	for _, o := range c.offered[k] {
		if at.Offset < o.end {
			return o.answer
		}
		start = o.end
	}
	o := c.register(at.Segment, start, min(k.end(), extent))
	c.offered[k] = append(c.offered[k], o)
	return o.answer
}

func (c *carrier) register(segment memory.Segment, start, end uint64) offer {
	view, err := c.Target.View(memory.Address{Segment: segment, Offset: start}, end-start)
	params := mapParams{mask: mapAddress | mapLength, address: uintptr(memory.Pointer(view)), length: end - start}
	o := offer{end: end}
	for _, word := range []uint64{start, end, uint64(params.address)} {
		o.answer = binary.LittleEndian.AppendUint64(o.answer, word)
	}
	if err != nil || view == nil {
		return o
	}
	c.Target.Pin(segment)
	var registration, key, length uintptr
	if status(c.ucp.register.call(c.context, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&registration)))) != statusOK {
		return o
	}
	o.registration = registration
	if status(c.ucp.packKey.call(c.context, registration, uintptr(unsafe.Pointer(&key)), uintptr(unsafe.Pointer(&length)))) == statusOK {
		o.answer = append(o.answer, memory.Bytes(memory.At(key), uint64(length))...)
		c.ucp.releaseKey.call(key)
	}
	return o
}

// Route implements stream.OneSided. While a region's key is on its way, the stream carries the data.
func (c *carrier) Route(p *stream.Peer, at memory.Address, n uint64) (uint64, bool) {
	if at.Segment >= memory.Device {
		return n, false
	}
	l, k := c.link(p.Rank), chunkOf(at)
	known := l.known[k]
	if known == nil {
		if known = new(knowledge); l.known == nil {
			l.known = map[chunk]*knowledge{}
		}
		l.known[k] = known
	}
	if r := known.find(at.Offset); r != nil {
		return min(n, r.end-at.Offset), r.key != 0
	}
	if !known.asking {
		c.ask(l, at, known)
	}
	return min(n, k.end()-at.Offset), false
}

func (c *carrier) ask(l *link, at memory.Address, known *knowledge) {
	known.asking = true
	l.Query(at, func(answer []byte) {
		if known.asking = false; len(answer) < regionBytes {
			return
		}
		r := region{start: binary.LittleEndian.Uint64(answer), end: binary.LittleEndian.Uint64(answer[8:]), address: binary.LittleEndian.Uint64(answer[16:])}
		if packed := answer[regionBytes:]; len(packed) > 0 && l.lost == nil &&
			status(c.ucp.unpackKey.call(l.endpoint, uintptr(memory.Pointer(packed)), uintptr(unsafe.Pointer(&r.key)))) != statusOK {
			r.key = 0
		}
		known.regions = append(known.regions, r)
	})
}

func (c *carrier) dropKeys() {
	for _, l := range c.links {
		for _, known := range l.known {
			for _, r := range known.regions {
				if r.key != 0 {
					c.ucp.dropKey.call(r.key)
				}
			}
		}
	}
}

func (c *carrier) withdrawOffers() {
	for _, offers := range c.offered {
		for _, o := range offers {
			if o.registration != 0 {
				c.ucp.unregister.call(c.context, o.registration)
			}
		}
	}
}
