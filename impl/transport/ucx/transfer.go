package ucx

import (
	"unsafe"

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

// transfers is the state of a link's one-sided traffic.
type transfers struct {
	known            map[chunk]*knowledge
	waiting, started stream.Queue[transfer]
	flying           int    // bytes of the started ones
	unflushed        uint64 // the newest started transfer, if a put has started since the last flush
}

// Transfer implements stream.OneSided.
func (c *carrier) Transfer(p *stream.Peer, number uint64, write bool, at memory.Address, local []byte) {
	if !c.pinned {
		// UCX caches its registration of a local buffer, which may be symmetric memory, and would not see us free the pages.
		for segment := range memory.Device {
			c.Target.Pin(segment)
		}
		c.pinned = true
	}
	l := c.link(p.Rank)
	r := l.known[chunkOf(at)].find(at.Offset)
	t := transfer{function: c.ucp.get, local: local, remote: r.address + at.Offset - r.start, key: r.key, finishes: number}
	if write {
		t.function = c.ucp.put
	}
	l.waiting.Push(t)
	c.startTransfers(l)
}

func (c *carrier) startTransfers(l *link) {
	for l.waiting.Len() > 0 && l.flying < bytesInFlight && l.lost == nil {
		t := l.waiting.Pop()
		if t.function == c.ucp.put || l.unflushed != 0 {
			l.unflushed, t.finishes = t.finishes, 0
		}
		t.request = t.function.direct(l.endpoint, uintptr(memory.Pointer(t.local)), uintptr(len(t.local)), uintptr(t.remote), t.key,
			uintptr(unsafe.Pointer(&c.plain)))
		c.track(l, t)
	}
}

// flushPuts lets one flush confirm all the puts that have started.
func (c *carrier) flushPuts(l *link) {
	if l.unflushed != 0 && l.lost == nil {
		c.track(l, transfer{request: c.ucp.flush.direct(l.endpoint, uintptr(unsafe.Pointer(&c.plain))), finishes: l.unflushed})
		l.unflushed = 0
	}
}

func (c *carrier) track(l *link, t transfer) {
	if c.accepted(l, t.request) {
		l.flying += len(t.local)
		l.started.Push(t)
		c.watch(l)
	}
}

func (c *carrier) reapTransfers(l *link) (reaped bool) {
	for l.started.Len() > 0 && c.finished(l, l.started.Front().request) {
		t := l.started.Pop()
		if l.flying -= len(t.local); t.finishes != 0 {
			l.silent = 0
			l.Finish(t.finishes)
		}
		reaped = true
	}
	return reaped
}
