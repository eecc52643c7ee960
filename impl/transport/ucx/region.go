package ucx

import (
	"encoding/binary"
	"maps"
	"slices"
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

func (k chunk) start() uint64 { return k.index * chunkBytes }
func (k chunk) end() uint64   { return k.start() + chunkBytes }

// span is some bytes of a segment.
type span struct {
	at memory.Address
	n  uint64
}

func (s span) touches(k chunk) bool {
	return s.n > 0 && s.at.Segment == k.segment && s.at.Offset < k.end() && k.start() < s.at.Offset+s.n
}

// ownChunk is what this PE has told its peers about a chunk.
type ownChunk struct {
	regions []ownRegion
	holders map[*stream.Endpoint]bool
}

type ownRegion struct {
	end          uint64
	registration uintptr // 0 if there is none, for example under ulimit -l; the stream then serves the region
	answer       []byte
}

// Describe implements stream.OneSided.
func (b *backend) Describe(to *stream.Endpoint, at memory.Address) []byte {
	extent, k := b.Target.InUse(at.Segment), chunkOf(at)
	if at.Offset >= extent || at.Segment >= memory.Device || b.withheld.touches(k) {
		return nil
	}
	own := b.ownChunk(k)
	own.holders[to] = true
	start := k.start()
	for _, r := range own.regions {
		if at.Offset < r.end {
			return r.answer
		}
		start = r.end
	}
	r := b.registerRegion(at.Segment, start, min(k.end(), extent))
	own.regions = append(own.regions, r)
	return r.answer
}

func (b *backend) ownChunk(k chunk) *ownChunk {
	if b.chunks == nil {
		b.chunks = map[chunk]*ownChunk{}
	}
	if b.chunks[k] == nil {
		b.chunks[k] = &ownChunk{holders: map[*stream.Endpoint]bool{}}
	}
	return b.chunks[k]
}

func (b *backend) registerRegion(segment memory.Segment, start, end uint64) ownRegion {
	view, err := b.Target.View(memory.Address{Segment: segment, Offset: start}, end-start)
	r := ownRegion{end: end}
	for _, word := range []uint64{start, end, uint64(uintptr(memory.Pointer(view)))} {
		r.answer = binary.LittleEndian.AppendUint64(r.answer, word)
	}
	if err != nil || view == nil {
		return r
	}
	if r.registration = b.register(view, localAccess|remoteAccess); r.registration == 0 {
		return r
	}
	var key, length uintptr
	if status(b.ucp.packKey.call(b.context, r.registration, uintptr(unsafe.Pointer(&key)), uintptr(unsafe.Pointer(&length)))) == statusOK {
		r.answer = append(r.answer, memory.Bytes(memory.At(key), uint64(length))...)
		b.ucp.releaseKey.call(key)
	}
	return r
}

// WhileUnregistered implements transport.Registrar. A region may hold live blocks beside the range, so the peers give up
// their keys first. Meanwhile the stream serves those blocks, and afterwards the peers ask again.
func (b *backend) WhileUnregistered(at memory.Address, n uint64, release func()) bool {
	b.Lock()
	defer b.Unlock()
	b.withheld = span{at, n}
	defer func() { b.withheld = span{} }()
	if b.Revoke(b.holdersOf(b.withheld), at, n) != nil {
		return false
	}
	b.unregisterChunks(b.withheld.touches)
	b.Unlock()
	release()
	b.Lock()
	if view, err := b.Target.View(at, n); err == nil {
		b.pinned.remove(view)
	}
	b.collectStaleRegistrations()
	return true
}

// RegistrationUnit implements transport.Registrar.
func (b *backend) RegistrationUnit() uint64 {
	b.Lock()
	defer b.Unlock()
	if b.chunks == nil {
		return 1
	}
	return chunkBytes
}

func (b *backend) holdersOf(s span) []*stream.Endpoint {
	holders := map[*stream.Endpoint]bool{}
	for k, own := range b.chunks {
		if s.touches(k) {
			maps.Copy(holders, own.holders)
		}
	}
	return slices.Collect(maps.Keys(holders))
}

func (b *backend) unregisterChunks(chosen func(chunk) bool) {
	for k, own := range b.chunks {
		if !chosen(k) {
			continue
		}
		for _, r := range own.regions {
			b.unregister(r.registration)
		}
		delete(b.chunks, k)
	}
}
