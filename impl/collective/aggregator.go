package collective

import (
	"sync/atomic"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Across hosts, each member has an aggregator on every other host, so that a chunk crosses the network once per host.
// In a step, the aggregator folds its host's inputs into scratch memory and signals "ready"; the member fetches that,
// produces its chunk and puts it to the aggregator with the signal "done"; the aggregator distributes it on its host.
// A PE that is alone on its host has nothing to fold or distribute, and exchanges no signals.
//
// An aggregator works one step ahead and one behind, and each signal is the other's credit. So three banks of scratch
// and four counters of each kind are never reused too early.
const (
	banks, bankSize = 3, 512 << 10
	counters        = 4
)

var increment = memory.Atomic{Op: memory.Add, Width: 8, Operand: 1}

// planAggregators sizes the chunks so that all which one aggregator serves fit a bank, and sets twoLevel if it can.
func (p *pipeline) planAggregators() error {
	if p.call.reduces() && len(p.onHost) < len(p.members) {
		if err := p.agreeOnScratch(); err != nil || !p.hasScratch() {
			return err
		}
	}
	size := min(remoteChunk, stageLimit/uint64(len(p.members)))
	for _, neighbours := range p.onHost {
		if len(neighbours) > 1 {
			clients := (len(p.members) + len(neighbours) - 1) / len(neighbours)
			size = min(size, bankSize/uint64(clients))
		}
	}
	p.chunkSize = size &^ (cacheLine - 1)
	p.twoLevel = p.chunkSize > 0
	return nil
}

// aggregated reports whether this PE deals with a host through signals.
func (p *pipeline) aggregated(host int) bool {
	return host != p.hostOf[p.rank] && len(p.onHost[host]) > 1
}

func (p *pipeline) aggregator(host, client int) int {
	return p.onHost[host][client%len(p.onHost[host])]
}

// clients yields the members whose aggregator this PE is.
func (p *pipeline) clients(yield func(member int) bool) {
	host := p.hostOf[p.rank]
	for member := range p.staggered {
		if p.hostOf[member] != host && p.aggregator(host, member) == p.rank && !yield(member) {
			return
		}
	}
}

func (p *pipeline) neighbours() []int { return p.onHost[p.hostOf[p.rank]] }

// partialOf is where an aggregator keeps its host's fold for a client.
func (p *pipeline) partialOf(aggregator, client, step int) memory.Address {
	position := uint64(client / len(p.onHost[p.hostOf[aggregator]]))
	return p.scratchOf(aggregator).Add(uint64(step%banks)*bankSize + position*p.chunkSize)
}

func (p *pipeline) counterOf(member int, kind uint64, step int) memory.Address {
	return p.slotOf(member).Add(kind + uint64(step%counters)*8)
}

// consume waits for a step's signals of one kind, and resets their counter.
func (p *pipeline) consume(kind uint64, step int, expected uint64) error {
	counter := (*atomic.Uint64)(p.router.Local(p.counterOf(p.rank, kind, step)))
	p.router.Waiter.Progress() // sends the signals that others wait for
	if err := p.until(diag.NoPE, func() bool { return counter.Load() >= expected }); err != nil {
		return err
	}
	counter.Add(-expected)
	return nil
}

// hasRoot reports whether a broadcast starts on a host, which then needs none of it back.
func (p *pipeline) hasRoot(host int) bool {
	return p.call.Kind == Broadcast && p.hostOf[p.call.Root] == host
}

func (p *pipeline) aggregate(step int, partOf func(member int) partition) error {
	c, neighbours := &p.call, p.neighbours()
	if len(neighbours) == 1 {
		return nil
	}
	for client := range p.clients {
		if c.reduces() {
			chunk := partOf(client).chunk(step, p.chunkSize)
			p.inputs = p.inputs[:0]
			for _, member := range neighbours {
				p.inputs = append(p.inputs, p.router.Mapped(p.members[member], p.on(member, c.Source.At.Add(chunk.source))))
			}
			c.Fold(p.router.Local(p.partialOf(p.rank, client, step)), p.inputs, chunk.n)
		}
		if err := p.findSlot(client); err != nil {
			return err
		}
		if err := p.context.Post(p.members[client], p.counterOf(client, readyAt, step), increment, nil); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) awaitAggregators(step int) error {
	var aggregators uint64
	for host := range p.onHost {
		if p.aggregated(host) {
			aggregators++
		}
	}
	return p.consume(readyAt, step, aggregators)
}

func (p *pipeline) deliverToHosts(step int, dest memory.Address, result unsafe.Pointer, n uint64) error {
	for distance := 1; distance < len(p.onHost); distance++ {
		host := (p.hostOf[p.rank] + distance) % len(p.onHost)
		size := n
		if p.hasRoot(host) || p.call.Kind == ReduceScatter {
			size = 0
		}
		if err := p.deliverToHost(host, step, dest, result, size); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeline) deliverToHost(host, step int, dest memory.Address, result unsafe.Pointer, n uint64) error {
	aggregator := p.aggregator(host, p.rank)
	dest = p.on(aggregator, dest)
	if !p.aggregated(host) {
		if n == 0 {
			return nil
		}
		return p.context.Put(p.members[aggregator], dest, result, memory.Contiguous(n), route.Nonblocking)
	}
	if err := p.findSlot(aggregator); err != nil {
		return err
	}
	done := route.Signal{At: p.counterOf(aggregator, doneAt, step), Op: increment}
	return p.context.PutSignal(p.members[aggregator], dest, result, n, done, route.Nonblocking)
}

func (p *pipeline) distribute(step int, partOf func(member int) partition) error {
	c, neighbours := &p.call, p.neighbours()
	if len(neighbours) > 1 {
		var clients uint64
		for range p.clients {
			clients++
		}
		if err := p.consume(doneAt, step, clients); err != nil {
			return err
		}
	}
	for client := range p.clients {
		chunk := partOf(client).chunk(step, p.chunkSize)
		dest := c.Dest.add(chunk.dest)
		result := dest.Pointer
		if p.hasRoot(p.hostOf[p.rank]) {
			result = p.router.Mapped(p.members[c.Root], p.on(c.Root, c.Source.At.Add(chunk.source)))
		}
		for _, member := range neighbours {
			if err := p.deliver(member, dest, result, chunk.n); err != nil {
				return err
			}
		}
	}
	return nil
}
