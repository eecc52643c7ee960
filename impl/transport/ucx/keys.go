package ucx

import (
	"encoding/binary"
	"unsafe"

	"goshmem/impl/fifo"
	"goshmem/impl/memory"
	"goshmem/impl/transport/stream"
)

// keys is what a PE holds of one peer's regions.
type keys struct {
	known   map[chunk]*remoteChunk
	revoked fifo.Queue[revokedKey]
}

// revokedKey lasts until the transfers that began before its revocation are complete.
type revokedKey struct {
	key       uintptr
	transfers uint64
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

func (k *keys) remoteChunk(at memory.Address) *remoteChunk {
	if k.known == nil {
		k.known = map[chunk]*remoteChunk{}
	}
	known := k.known[chunkOf(at)]
	if known == nil {
		known = new(remoteChunk)
		k.known[chunkOf(at)] = known
	}
	return known
}

func (k *remoteChunk) find(offset uint64) *region {
	for i := range k.regions {
		if r := &k.regions[i]; r.start <= offset && offset < r.end {
			return r
		}
	}
	return nil
}

// Route implements stream.OneSided. While a region's key is on its way, the stream carries the data.
func (b *backend) Route(to *stream.Endpoint, at memory.Address, local []byte) (uint64, bool) {
	n := uint64(len(local))
	if at.Segment >= memory.Device {
		return n, false
	}
	ep := b.endpoint(to.Rank)
	known := ep.remoteChunk(at)
	if r := known.find(at.Offset); r != nil {
		return min(n, r.end-at.Offset, toChunkBoundary(local)), r.key != 0
	}
	if !known.asking {
		b.ask(ep, at, known)
	}
	return min(n, chunkOf(at).end()-at.Offset), false
}

// toChunkBoundary keeps a local buffer within one chunk of the heap, whose address is aligned. UCX merges the cached
// registrations that overlap, so a peer's key could otherwise keep the pages of other chunks pinned.
func toChunkBoundary(local []byte) uint64 {
	return chunkBytes - uint64(uintptr(memory.Pointer(local)))%chunkBytes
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

// Forget implements stream.OneSided.
func (b *backend) Forget(owner *stream.Endpoint, at memory.Address, n uint64) {
	ep := b.endpoint(owner.Rank)
	ep.revoke(span{at, n}.touches)
	b.dropRevokedKeys(ep, ep.complete)
}

func (ep *endpoint) revoke(chosen func(chunk) bool) {
	for k, known := range ep.known {
		if !chosen(k) {
			continue
		}
		for _, r := range known.regions {
			if r.key != 0 {
				ep.revoked.Push(revokedKey{r.key, ep.newest})
			}
		}
		known.regions = nil
	}
}

// dropRevokedKeys frees the keys that only the first count transfers may have used.
func (b *backend) dropRevokedKeys(ep *endpoint, count uint64) {
	for ep.revoked.Len() > 0 && ep.revoked.Front().transfers <= count {
		b.ucp.dropKey.call(ep.revoked.Pop().key)
	}
}

// dropKeys frees all keys of an endpoint whose transfers have ended.
func (b *backend) dropKeys(ep *endpoint) {
	ep.revoke(everyChunk)
	b.dropRevokedKeys(ep, ep.newest)
}

func everyChunk(chunk) bool { return true }
