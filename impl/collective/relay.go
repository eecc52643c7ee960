package collective

import (
	"sync/atomic"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Across hosts, each member has a relay on every other host, so that a piece crosses the network once per host.
// In a wave, the relay folds its host's inputs into scratch memory and signals "ready"; the member fetches that,
// produces its piece and puts it to the relay with the signal "done"; the relay hands it out to its neighbours.
// A PE that is alone on its host has nothing to fold or hand out, and exchanges no signals.
//
// A relay works one wave ahead and one behind, and each signal is the other's credit. So three banks of scratch and
// four counters of each kind are never reused too early.
const (
	banks, bankSize = 3, 512 << 10
	counters        = 4
)

var increment = memory.Atomic{Op: memory.Add, Width: 8, Operand: 1}

// planRelays sizes the pieces so that all which one relay serves fit a bank. It reports whether that is possible.
func (f *flow) planRelays() bool {
	if f.call.reduces() && len(f.onHost) < len(f.members) && !f.hasScratch() {
		return false
	}
	size := min(remotePiece, stageLimit/uint64(len(f.members)))
	for _, neighbours := range f.onHost {
		if len(neighbours) > 1 {
			size = min(size, bankSize/uint64((len(f.members)+len(neighbours)-1)/len(neighbours)))
		}
	}
	f.pieceSize = size &^ (cacheLine - 1)
	f.twoLevel = f.pieceSize > 0
	return f.twoLevel
}

// relayed reports whether this PE deals with a host through signals.
func (f *flow) relayed(host int) bool { return host != f.hostOf[f.rank] && len(f.onHost[host]) > 1 }

func (f *flow) relay(host, member int) int { return f.onHost[host][member%len(f.onHost[host])] }

// clients yields the members whose relay this PE is.
func (f *flow) clients(yield func(member int) bool) {
	for member := range f.peers {
		if host := f.hostOf[f.rank]; f.hostOf[member] != host && f.relay(host, member) == f.rank && !yield(member) {
			return
		}
	}
}

func (f *flow) neighbours() []int { return f.onHost[f.hostOf[f.rank]] }

// partialOf is where a relay keeps its host's fold for a client.
func (f *flow) partialOf(relay, client, wave int) memory.Address {
	position := uint64(client / len(f.onHost[f.hostOf[relay]]))
	return f.scratchOf(relay).Add(uint64(wave%banks)*bankSize + position*f.pieceSize)
}

func (f *flow) counterOf(member int, kind uint64, wave int) memory.Address {
	return f.slotOf(member).Add(kind + uint64(wave%counters)*8)
}

// consume waits for a wave's signals of one kind, and resets their counter.
func (f *flow) consume(kind uint64, wave int, expected uint64) {
	counter := (*atomic.Uint64)(f.router.Local(f.counterOf(f.rank, kind, wave)))
	f.router.Waiter.Progress() // sends the signals that others wait for
	f.until(diag.NoPE, func() bool { return counter.Load() >= expected })
	counter.Add(-expected)
}

// hasRoot reports whether a broadcast starts on a host, which then needs none of it back.
func (f *flow) hasRoot(host int) bool {
	return f.call.Kind == Broadcast && f.hostOf[f.call.Root] == host
}

func (f *flow) contribute(wave int, portionOf func(member int) portion) {
	c, neighbours := &f.call, f.neighbours()
	if len(neighbours) == 1 {
		return
	}
	for client := range f.clients {
		if piece := portionOf(client).piece(wave, f.pieceSize); c.reduces() {
			f.inputs = f.inputs[:0]
			for _, member := range neighbours {
				f.inputs = append(f.inputs, f.router.Mapped(f.members[member], c.Source.At.Add(piece.source)))
			}
			c.Fold(f.router.Local(f.partialOf(f.rank, client, wave)), f.inputs, piece.n)
		}
		f.lane.Post(f.members[client], f.counterOf(client, readyAt, wave), increment, nil)
	}
}

func (f *flow) awaitRelays(wave int) {
	var relays uint64
	for host := range f.onHost {
		if f.relayed(host) {
			relays++
		}
	}
	f.consume(readyAt, wave, relays)
}

func (f *flow) deliverToHosts(wave int, dest memory.Address, result unsafe.Pointer, n uint64) {
	for step := 1; step < len(f.onHost); step++ {
		host := (f.hostOf[f.rank] + step) % len(f.onHost)
		relay, size := f.relay(host, f.rank), n
		if f.hasRoot(host) || f.call.Kind == ReduceScatter {
			size = 0
		}
		if f.relayed(host) {
			f.lane.PutSignal(f.members[relay], dest, result, size, f.counterOf(relay, doneAt, wave), increment, route.Nonblocking)
		} else if size > 0 {
			f.lane.Put(f.members[relay], dest, result, memory.Contiguous(size), route.Nonblocking)
		}
	}
}

func (f *flow) handOut(wave int, portionOf func(member int) portion) {
	c, neighbours := &f.call, f.neighbours()
	if len(neighbours) > 1 {
		var clients uint64
		for range f.clients {
			clients++
		}
		f.consume(doneAt, wave, clients)
	}
	for client := range f.clients {
		piece := portionOf(client).piece(wave, f.pieceSize)
		dest := c.Dest.add(piece.dest)
		result := dest.Pointer
		if f.hasRoot(f.hostOf[f.rank]) {
			result = f.router.Mapped(f.members[c.Root], c.Source.At.Add(piece.source))
		}
		for _, member := range neighbours {
			f.deliver(member, dest, result, piece.n)
		}
	}
}
