package ucx

import (
	"unsafe"

	"goshmem/impl/fifo"
	"goshmem/impl/memory"
	"goshmem/impl/transport/stream"
)

// bytesInFlight bounds what the stream, and with it a probe's answer, may have to wait behind.
const bytesInFlight = 2 * chunkBytes

// step is what a request of UCX does.
//
// The end of a put frees its source and says nothing about the target. Nor is a flush enough: it ends when the target's
// card has taken the data, which may not be in memory yet, and a signal or barrier can travel by another way. A card
// answers a read only behind the earlier writes, so a flush and then a read of the newest byte confirm the puts.
type step uint8

const (
	get step = iota
	put
	flush
	readBack
)

// transfer is one step, with all that it needs.
type transfer struct {
	step    step
	number  uint64 // of a get or put; a flush and its read-back confirm the puts up to this number
	local   []byte // the caller's
	buffer  localBuffer
	remote  remoteEnd
	request uintptr
}

type remoteEnd struct {
	address uint64
	key     uintptr
}

// transfers is the state of an endpoint's one-sided traffic.
type transfers struct {
	keys
	waiting, started fifo.Queue[transfer]
	inFlight         int // bytes of the started ones

	// These count gets and puts from the first on.
	newest    uint64
	ended     uint64 // at this end
	complete  uint64 // at both
	newestPut uint64 // of the started ones

	newestByte remoteEnd // the last of that put
	confirming bool      // a flush or its read-back is under way
}

// Transfer implements stream.OneSided.
func (b *backend) Transfer(to *stream.Endpoint, number uint64, direction stream.Direction, at memory.Address, local []byte) bool {
	ep := b.endpoint(to.Rank)
	r := ep.remoteChunk(at).find(at.Offset)
	if r == nil || r.key == 0 || uint64(len(local)) > r.end-at.Offset { // revoked since Route
		return false
	}
	buffer, acquired := b.acquire(local)
	if !acquired {
		return false
	}
	t := transfer{step: get, number: number, local: local, buffer: buffer, remote: remoteEnd{r.address + at.Offset - r.start, r.key}}
	if direction == stream.Write {
		t.step = put
	}
	if t.step == put && buffer.bounces {
		copy(buffer.data, local)
	}
	ep.newest = number
	ep.waiting.Push(t)
	b.startTransfers(ep)
	return true
}

func (b *backend) startTransfers(ep *endpoint) {
	for ep.waiting.Len() > 0 && ep.inFlight < bytesInFlight && ep.lost == nil {
		t := ep.waiting.Pop()
		move := b.ucp.get
		if t.step == put {
			move = b.ucp.put
			ep.newestPut = t.number
			ep.newestByte = remoteEnd{t.remote.address + uint64(len(t.local)) - 1, t.remote.key}
		}
		t.request = b.post(ep, move, t.buffer, t.remote)
		b.track(ep, t)
	}
}

func (b *backend) post(ep *endpoint, move function, local localBuffer, remote remoteEnd) (request uintptr) {
	b.registeredParams = requestParams{mask: requestRegistration, registration: local.registration}
	return move.direct(ep.handle, uintptr(memory.Pointer(local.data)), uintptr(len(local.data)), uintptr(remote.address), remote.key,
		uintptr(unsafe.Pointer(&b.registeredParams)))
}

// flushPuts lets one flush and one read-back confirm all the puts that have started.
func (b *backend) flushPuts(ep *endpoint) {
	if ep.newestPut <= ep.complete || ep.confirming || ep.lost != nil {
		return
	}
	ep.confirming = true
	request := b.ucp.flush.direct(ep.handle, uintptr(unsafe.Pointer(&b.plain)))
	b.track(ep, transfer{step: flush, number: ep.newestPut, remote: ep.newestByte, request: request})
}

// track also keeps a step that has failed at once. It never ends, and so neither do those behind it.
func (b *backend) track(ep *endpoint, t transfer) {
	b.accepted(ep, t.request)
	ep.inFlight += len(t.local)
	ep.started.Push(t)
	b.watch(ep)
}

func (b *backend) reapTransfers(ep *endpoint) (reaped bool) {
	for ep.started.Len() > 0 && !failed(ep.started.Front().request) && b.finished(ep, ep.started.Front().request) {
		b.conclude(ep, ep.started.Pop())
		reaped = true
	}
	if !reaped {
		return false
	}
	if ep.newestPut <= ep.complete {
		ep.complete = ep.ended
	}
	b.dropRevokedKeys(ep, ep.complete)
	ep.Finish(ep.ended, ep.complete)
	return true
}

func (b *backend) conclude(ep *endpoint, t transfer) {
	switch t.step {
	case get:
		if t.buffer.bounces {
			copy(t.local, t.buffer.data)
		}
		b.endTransfer(ep, t)
		ep.silent = 0
	case put:
		b.endTransfer(ep, t)
	case flush:
		t.step = readBack
		t.request = b.post(ep, b.ucp.get, b.discard, t.remote)
		b.track(ep, t)
	case readBack:
		ep.confirming = false
		ep.complete = t.number
		ep.silent = 0
	}
}

func (b *backend) endTransfer(ep *endpoint, t transfer) {
	b.relinquish(t.buffer)
	ep.inFlight -= len(t.local)
	ep.ended = t.number
}
