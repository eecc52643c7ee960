package ucx

import (
	"slices"

	"goshmem/impl/memory"
	"goshmem/impl/pages"
	"goshmem/impl/transport"
)

const (
	bounceBytes   = 8 << 10
	bounceBuffers = 31
	// rememberedRefusals spares a program that keeps sending a few const tables the cost of a failed registration each time.
	rememberedRefusals = 8
)

// localBuffer is this PE's end of a one-sided transfer. It is always registered beforehand: UCX would otherwise do that
// by itself, and report a failure as that of the endpoint.
type localBuffer struct {
	data         []byte
	registration uintptr
	bounces      bool // it stands in for the caller's buffer
}

// localBuffers has the bounce buffers, through which small transfers pass so that no stack or variable gets registered.
type localBuffers struct {
	slab     localBuffer // holds them all; made at first use
	discard  localBuffer // a byte of the slab that nobody reads
	idle     [][]byte
	refusals []addressRange // of the newest buffers that could not be registered

	registeredParams requestParams // of the transfer being posted; on a stack they could move
	abandoned        []localBuffer // those of closed endpoints, while UCX may still use them
}

type addressRange struct{ start, end uintptr }

func rangeOf(buffer []byte) addressRange {
	start := uintptr(memory.Pointer(buffer))
	return addressRange{start, start + uintptr(len(buffer))}
}

func (r addressRange) holds(other addressRange) bool {
	return r.start <= other.start && other.end <= r.end
}

// acquire prepares a caller's buffer for a transfer, or reports that the stream has to carry it.
func (b *backend) acquire(local []byte) (localBuffer, bool) {
	if b.slab.data == nil {
		b.makeSlab()
	}
	switch {
	case b.slab.registration == 0:
		return localBuffer{}, false
	case len(local) <= bounceBytes:
		return b.takeBounceBuffer(len(local))
	case pages.BelongToGo(memory.Pointer(local)):
		return localBuffer{}, false
	}
	return b.registerLocal(local)
}

func (b *backend) makeSlab() {
	slab := transport.Allocate(bounceBuffers*bounceBytes + 1)
	registration := b.register(slab, localAccess)
	b.slab = localBuffer{data: slab, registration: registration}
	b.discard = localBuffer{data: slab[bounceBuffers*bounceBytes:], registration: registration}
	b.idle = slices.Collect(slices.Chunk(slab[:bounceBuffers*bounceBytes], bounceBytes))
}

func (b *backend) takeBounceBuffer(n int) (localBuffer, bool) {
	if len(b.idle) == 0 {
		return localBuffer{}, false
	}
	data := b.idle[len(b.idle)-1]
	b.idle = b.idle[:len(b.idle)-1]
	return localBuffer{data: data[:n], registration: b.slab.registration, bounces: true}, true
}

func (b *backend) registerLocal(local []byte) (localBuffer, bool) {
	wanted := rangeOf(local)
	if slices.ContainsFunc(b.refusals, func(refused addressRange) bool { return wanted.holds(refused) }) {
		return localBuffer{}, false
	}
	registration := b.register(local, localAccess)
	if registration == 0 {
		b.refusals = append(b.refusals[max(len(b.refusals)-rememberedRefusals+1, 0):], wanted)
	}
	return localBuffer{data: local, registration: registration}, registration != 0
}

// relinquish undoes acquire, once UCX is done with the buffer.
func (b *backend) relinquish(buffer localBuffer) {
	if buffer.bounces {
		b.idle = append(b.idle, buffer.data[:bounceBytes])
	} else {
		b.unregister(buffer.registration)
	}
}
