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

// registrations is what a PE has registered of its own memory.
type registrations struct {
	registered map[chunk][]localRegion
	pinned     bool
	// registrationLimit is how many bytes those may pin in all, or math.MaxUint64.
	registrationLimit uint64
}

// localRegion is a region of this PE.
type localRegion struct {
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

// remoteChunk is what a peer has said about a chunk.
type remoteChunk struct {
	regions []region
	asking  bool
}

func (k *remoteChunk) find(offset uint64) *region {
	for i := range k.regions {
		if r := &k.regions[i]; r.start <= offset && offset < r.end {
			return r
		}
	}
	return nil
}

// Describe implements stream.OneSided.
func (b *backend) Describe(at memory.Address) []byte {
	extent := b.Target.InUse(at.Segment)
	if at.Offset >= extent || at.Segment >= memory.Device {
		return nil
	}
	k := chunkOf(at)
	start := k.index * chunkBytes
	for _, o := range b.registered[k] {
		if at.Offset < o.end {
			return o.answer
		}
		start = o.end
	}
	o := b.register(at.Segment, start, min(k.end(), extent))
	if b.registered == nil {
		b.registered = map[chunk][]localRegion{}
	}
	b.registered[k] = append(b.registered[k], o)
	return o.answer
}

func (b *backend) register(segment memory.Segment, start, end uint64) localRegion {
	view, err := b.Target.View(memory.Address{Segment: segment, Offset: start}, end-start)
	params := mapParams{mask: mapAddress | mapLength, address: uintptr(memory.Pointer(view)), length: end - start}
	o := localRegion{end: end}
	for _, word := range []uint64{start, end, uint64(params.address)} {
		o.answer = binary.LittleEndian.AppendUint64(o.answer, word)
	}
	if err != nil || view == nil {
		return o
	}
	b.Target.Pin(segment)
	var registration, key, length uintptr
	var result uintptr
	b.ucp.quietly(func() {
		result = b.ucp.register.call(b.context, uintptr(unsafe.Pointer(&params)), uintptr(unsafe.Pointer(&registration)))
	})
	if status(result) != statusOK {
		return o
	}
	o.registration = registration
	if status(b.ucp.packKey.call(b.context, registration, uintptr(unsafe.Pointer(&key)), uintptr(unsafe.Pointer(&length)))) == statusOK {
		o.answer = append(o.answer, memory.Bytes(memory.At(key), uint64(length))...)
		b.ucp.releaseKey.call(key)
	}
	return o
}

// Route implements stream.OneSided. While a region's key is on its way, the stream carries the data.
func (b *backend) Route(to *stream.Endpoint, at memory.Address, n uint64) (uint64, bool) {
	if at.Segment >= memory.Device {
		return n, false
	}
	ep, k := b.endpoint(to.Rank), chunkOf(at)
	known := ep.known[k]
	if known == nil {
		known = new(remoteChunk)
		if ep.known == nil {
			ep.known = map[chunk]*remoteChunk{}
		}
		ep.known[k] = known
	}
	if r := known.find(at.Offset); r != nil {
		return min(n, r.end-at.Offset), r.key != 0
	}
	if !known.asking {
		b.ask(ep, at, known)
	}
	return min(n, k.end()-at.Offset), false
}

func (b *backend) ask(ep *endpoint, at memory.Address, known *remoteChunk) {
	known.asking = true
	ep.Query(at, func(answer []byte) {
		known.asking = false
		if len(answer) < regionBytes {
			return
		}
		r := region{start: binary.LittleEndian.Uint64(answer), end: binary.LittleEndian.Uint64(answer[8:]), address: binary.LittleEndian.Uint64(answer[16:])}
		if packed := answer[regionBytes:]; len(packed) > 0 && ep.lost == nil &&
			status(b.ucp.unpackKey.call(ep.handle, uintptr(memory.Pointer(packed)), uintptr(unsafe.Pointer(&r.key)))) != statusOK {
			r.key = 0
		}
		known.regions = append(known.regions, r)
	})
}

func (b *backend) dropKeys(ep *endpoint) {
	for _, known := range ep.known {
		for _, r := range known.regions {
			if r.key != 0 {
				b.ucp.dropKey.call(r.key)
			}
		}
	}
	ep.known = nil
}

func (b *backend) unregisterAll() {
	for _, regions := range b.registered {
		for _, o := range regions {
			if o.registration != 0 {
				b.ucp.unregister.call(b.context, o.registration)
			}
		}
	}
}
