package ucx

import (
	"unsafe"

	"goshmem/impl/fifo"
	"goshmem/impl/memory"
	"goshmem/impl/transport/stream"
)

// bytesInFlight bounds what the stream, and with it a probe's answer, may have to wait behind.
const bytesInFlight = 2 * chunkBytes

// transfer is a one-sided put or get, or a flush.
type transfer struct {
	function function
	local    []byte
	remote   uint64
	key      uintptr
	request  uintptr
	// finishes is the transfer's number while it waits. Once it has started, it is the count of transfers that its
	// end completes, or 0: the end of a put says nothing about the target.
	finishes uint64
}

// transfers is the state of an endpoint's one-sided traffic.
type transfers struct {
	known            map[chunk]*remoteChunk
	waiting, started fifo.Queue[transfer]
	inFlight         int    // bytes of the started ones
	unflushed        uint64 // the newest started transfer, if a put has started since the last flush
}

// Transfer implements stream.OneSided.
func (b *backend) Transfer(to *stream.Endpoint, number uint64, direction stream.Direction, at memory.Address, local []byte) {
	if !b.pinned {
		// UCX caches its registration of a local buffer, which may be symmetric memory, and would not see us free the pages.
		for segment := range memory.Device {
			b.Target.Pin(segment)
		}
		b.pinned = true
	}
	ep := b.endpoint(to.Rank)
	r := ep.known[chunkOf(at)].find(at.Offset)
	t := transfer{function: b.ucp.get, local: local, remote: r.address + at.Offset - r.start, key: r.key, finishes: number}
	if direction == stream.Write {
		t.function = b.ucp.put
	}
	ep.waiting.Push(t)
	b.startTransfers(ep)
}

func (b *backend) startTransfers(ep *endpoint) {
	for ep.waiting.Len() > 0 && ep.inFlight < bytesInFlight && ep.lost == nil {
		t := ep.waiting.Pop()
		if t.function == b.ucp.put || ep.unflushed != 0 {
			ep.unflushed = t.finishes
			t.finishes = 0
		}
		t.request = t.function.direct(ep.handle, uintptr(memory.Pointer(t.local)), uintptr(len(t.local)), uintptr(t.remote), t.key,
			uintptr(unsafe.Pointer(&b.plain)))
		b.track(ep, t)
	}
}

// flushPuts lets one flush confirm all the puts that have started.
func (b *backend) flushPuts(ep *endpoint) {
	if ep.unflushed != 0 && ep.lost == nil {
		b.track(ep, transfer{request: b.ucp.flush.direct(ep.handle, uintptr(unsafe.Pointer(&b.plain))), finishes: ep.unflushed})
		ep.unflushed = 0
	}
}

func (b *backend) track(ep *endpoint, t transfer) {
	if b.accepted(ep, t.request) {
		ep.inFlight += len(t.local)
		ep.started.Push(t)
		b.watch(ep)
	}
}

func (b *backend) reapTransfers(ep *endpoint) (reaped bool) {
	for ep.started.Len() > 0 && b.finished(ep, ep.started.Front().request) {
		t := ep.started.Pop()
		ep.inFlight -= len(t.local)
		if t.finishes != 0 {
			ep.silent = 0
			ep.Finish(t.finishes)
		}
		reaped = true
	}
	return reaped
}
