package ucx

import (
	"slices"
	"time"
	"unsafe"

	"goshmem/impl/transport"
	"goshmem/impl/transport/stream"
)

// closingLimit bounds the wait for UCX to cancel requests, which needs nothing from the peer.
const closingLimit = 2 * time.Second

func (b *backend) Disconnect(failed *stream.Endpoint) {
	ep := b.endpoint(failed.Rank)
	if !b.awaitRequests(b.closeEndpoint(ep)) {
		// Only destroying the worker can now keep UCX away from the callers' buffers.
		b.Fail("UCX has not cancelled the transfers with PE %d in %v", ep.Rank, closingLimit)
		return
	}
	b.dropKeys(ep)
	b.relinquishAbandoned()
	freeAll(b.cancelled)
	b.cancelled = nil
	b.drained = false
}

func (b *backend) Release() {
	var requests []uintptr
	for _, ep := range b.endpoints {
		requests = append(requests, b.closeEndpoint(ep)...)
	}
	b.awaitRequests(requests)
	for _, ep := range b.endpoints {
		b.dropKeys(ep)
	}
	if b.worker != 0 {
		b.ucp.destroyWorker.call(b.worker)
	}
	b.relinquishAbandoned()
	b.unregister(b.slab.registration)
	b.unregisterChunks(everyChunk)
	if b.context != 0 {
		b.ucp.cleanup.call(b.context)
		b.context = 0
	}
	transport.Free(b.slab.data)
	freeAll(b.cancelled)
	freeAll(b.spare)
	b.self.Delete()
}

// closeEndpoint cancels all that is under way on an endpoint, and returns the requests that UCX has yet to end.
func (b *backend) closeEndpoint(ep *endpoint) (requests []uintptr) {
	for ep.packets.Len() > 0 {
		p := ep.packets.Pop()
		requests = append(requests, p.request)
		b.cancelled = append(b.cancelled, p.buffer)
	}
	for _, t := range slices.Concat(ep.started.Items(), ep.waiting.Items()) {
		requests = append(requests, t.request)
		b.abandoned = append(b.abandoned, t.buffer)
	}
	ep.transfers = transfers{keys: ep.keys, newest: ep.newest}
	ep.early = nil
	if ep.handle != 0 {
		force := requestParams{mask: requestFlags, flags: closeByForce}
		requests = append(requests, b.ucp.closeEndpoint.call(ep.handle, uintptr(unsafe.Pointer(&force))))
		ep.handle = 0
	}
	return requests
}

// awaitRequests frees requests, and reports whether all had ended within closingLimit.
func (b *backend) awaitRequests(requests []uintptr) (ended bool) {
	deadline := b.Now() + closingLimit
	inProgress := func(request uintptr) bool { return status(b.ucp.checkRequest.direct(request)) == statusInProgress }
	ended = true
	for _, request := range requests {
		if request == 0 || failed(request) {
			continue
		}
		for inProgress(request) && b.Now() < deadline {
			b.ucp.progress.direct(b.worker)
		}
		if inProgress(request) {
			ended = false
		}
		b.ucp.freeRequest.direct(request)
	}
	return ended
}

func (b *backend) relinquishAbandoned() {
	for _, buffer := range b.abandoned {
		b.relinquish(buffer)
	}
	b.abandoned = nil
}

func freeAll(buffers [][]byte) {
	for _, buffer := range buffers {
		transport.Free(buffer)
	}
}
