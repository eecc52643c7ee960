package collective

import (
	"slices"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/transport"
)

// A member works through its partition in steps of one chunk, so that a chunk is still in the cache when it is passed on.
const (
	mappedChunk = 64 << 10
	remoteChunk = 1 << 20  // over the network or in device memory, where each transfer has a fixed cost
	stageLimit  = 16 << 20 // for the inputs of one chunk that have to be fetched
)

func (p partition) chunk(step int, size uint64) partition {
	skip := min(uint64(step)*size, p.n)
	return partition{source: p.source + skip, dest: p.dest + skip, n: min(p.n-skip, size)}
}

// pipeline is the state of one direct call.
type pipeline struct {
	*Group
	chunkSize uint64
	twoLevel  bool // aggregators serve each host; see aggregator.go
	reducer   device.Reducer
	stage     []byte // nil until an input has to be fetched, or a result has nowhere else to go
	stageSize uint64
	staged    uint64
}

// runPipeline runs the steps. Longest is the size of the longest partition.
func (g *Group) runPipeline(longest uint64, partOf func(member int) partition) error {
	if g.call.Kind != Broadcast { // which has had its first round
		if err := g.sync(); err != nil {
			return err
		}
	}
	if g.Offload != nil && g.call.reduces() && !g.call.inWindows {
		if done, err := g.Offload(&g.call); err != nil {
			return err
		} else if done {
			return g.finish()
		}
	}
	p := pipeline{Group: g}
	if err := p.plan(longest); err != nil {
		return err
	}
	steps := int((longest + p.chunkSize - 1) / p.chunkSize)
	for step := -1; step <= steps; step++ {
		var err error
		if p.twoLevel && step+1 < steps {
			err = p.aggregate(step+1, partOf)
		}
		if err == nil && step >= 0 && step < steps {
			err = p.produce(step, partOf(g.rank).chunk(step, p.chunkSize))
		}
		if err == nil && p.twoLevel && step > 0 {
			err = p.distribute(step-1, partOf)
		}
		if err != nil {
			return err // the stage is not freed, since transfers may still use it
		}
	}
	err := g.finish()
	if err == nil && p.stage != nil {
		transport.Free(p.stage)
	}
	return err
}

func (p *pipeline) plan(longest uint64) error {
	c := &p.call
	readsSources := c.reduces() || c.Kind == Broadcast
	mapped := (!c.sharesDest() || p.mappedOnHost(c.Dest)) && (!readsSources || p.mappedOnHost(c.Source))
	if mapped && len(p.onHost) > 1 && (!c.reduces() || p.foldsOnTheWay()) {
		if err := p.planAggregators(); err != nil {
			return err
		}
	}
	switch {
	case p.twoLevel:
	case mapped && len(p.onHost) == 1:
		p.chunkSize = mappedChunk
	case !c.reduces():
		p.chunkSize = longest
	default:
		p.chunkSize = min(remoteChunk, memory.AlignUp(stageLimit/uint64(len(p.members)), cacheLine))
		p.reducer = p.deviceReducer()
	}
	p.stageSize = min(p.chunkSize, memory.AlignUp(longest, cacheLine)) * uint64(len(p.members)+2)
	return nil
}

// deviceReducer returns the accelerator's arithmetic if it can do this PE's part of the call.
func (g *Group) deviceReducer() device.Reducer {
	c := &g.call
	heap := g.router.DeviceHeap(c.Source.At.Segment)
	if heap == nil || c.Dest.At.Segment != c.Source.At.Segment || !g.foldsOnTheWay() ||
		slices.ContainsFunc(g.members, func(pe int) bool { return heap.PeerBase(pe) == 0 }) {
		return nil
	}
	if reducer := route.Reducer(g.context, c.Source.At.Segment); reducer != nil && reducer.CanReduce(c.Reduction, c.Element) {
		return reducer
	}
	return nil
}

// produce makes this PE's chunk of a step and delivers it.
func (p *pipeline) produce(step int, chunk partition) error {
	c := &p.call
	if p.twoLevel {
		if err := p.awaitAggregators(step); err != nil {
			return err
		}
	}
	p.staged = 0
	if chunk.n > 0 && (c.Kind == InclusiveScan || c.Kind == ExclusiveScan) {
		return p.scan(chunk)
	}
	dest := c.Dest.add(chunk.dest)
	result, err := p.resultOf(step, chunk, dest)
	if err == nil && p.twoLevel {
		err = p.deliverToHosts(step, dest.At, result, chunk.n)
	}
	if err != nil {
		return err
	}
	for member := range p.staggered {
		if p.twoLevel && p.hostOf[member] != p.hostOf[p.rank] {
			continue
		}
		if err := p.deliver(member, dest, result, chunk.n); err != nil {
			return err
		}
	}
	return nil
}

// resultOf returns where a chunk of the result is. That is this PE's dest, unless it can be read from a source.
func (p *pipeline) resultOf(step int, chunk partition, dest Buffer) (unsafe.Pointer, error) {
	c := &p.call
	source := c.Source.add(chunk.source)
	switch {
	case chunk.n == 0:
		return dest.Pointer, nil
	case c.Kind == Broadcast:
		root, at := p.members[c.Root], p.on(c.Root, source.At)
		if p.rank == c.Root {
			return p.router.Local(at), nil
		}
		if mapped := p.router.Mapped(root, at); mapped != nil {
			return mapped, nil
		}
		return dest.Pointer, p.context.Get(root, at, dest.Pointer, memory.Contiguous(chunk.n), route.Blocking)
	case !c.reduces():
		return source.Pointer, nil
	case p.reducer != nil:
		err := p.reducer.Reduce(dest.At.Offset, source.At.Offset, chunk.n, p.members, c.Reduction, c.Element)
		return dest.Pointer, route.DeviceError(err)
	}
	if err := p.fetchInputs(step, chunk); err != nil {
		return nil, err
	}
	if p.router.DeviceHeap(dest.At.Segment) == nil {
		c.Fold(dest.Pointer, p.inputs, chunk.n)
		return dest.Pointer, nil
	}
	sum := p.takeStage(chunk.n)
	c.Fold(sum, p.inputs, chunk.n)
	return dest.Pointer, p.router.Copy(dest.Pointer, sum, chunk.n)
}

// deliver puts a chunk of the result into a member's dest, if that member is to have it.
func (p *pipeline) deliver(member int, dest Buffer, result unsafe.Pointer, n uint64) error {
	c := &p.call
	unwanted := c.Kind == ReduceScatter || c.SpareRoot && member == c.Root
	inPlace := member == p.rank && result == dest.Pointer
	if n == 0 || unwanted || inPlace {
		return nil
	}
	return p.context.Put(p.members[member], p.on(member, dest.At), result, memory.Contiguous(n), route.Nonblocking)
}

func (p *pipeline) takeStage(n uint64) unsafe.Pointer {
	if p.stage == nil {
		p.stage = transport.Allocate(p.stageSize)
	}
	start := memory.Pointer(p.stage[p.staged : p.staged+n])
	p.staged += memory.AlignUp(n, cacheLine)
	return start
}

// fetchInputs lists the inputs of a chunk in p.inputs, in the members' order: in place where they are mapped, else
// fetched by transfers that run in parallel.
func (p *pipeline) fetchInputs(step int, chunk partition) error {
	p.inputs = p.inputs[:0]
	for member, pe := range p.members {
		at := p.on(member, p.call.Source.At.Add(chunk.source))
		if host := p.hostOf[member]; p.twoLevel && p.aggregated(host) {
			if member != p.aggregator(host, p.rank) {
				continue
			}
			at = p.partialOf(member, p.rank, step)
		}
		input := p.router.Mapped(pe, at)
		if input == nil {
			input = p.takeStage(chunk.n)
			if err := p.context.Get(pe, at, input, memory.Contiguous(chunk.n), route.Nonblocking); err != nil {
				return err
			}
		}
		p.inputs = append(p.inputs, input)
	}
	if p.staged == 0 {
		return nil
	}
	return p.context.Quiet(nil)
}

// scan delivers to each member its own prefix of a chunk. An input is used before it is overwritten.
func (p *pipeline) scan(chunk partition) error {
	c := &p.call
	if err := p.fetchInputs(0, chunk); err != nil {
		return err
	}
	before, after := p.takeStage(chunk.n), p.takeStage(chunk.n)
	clear(memory.Bytes(before, chunk.n))
	pair := make([]unsafe.Pointer, 2)
	for member, pe := range p.members {
		pair[0], pair[1] = before, p.inputs[member]
		if member == 0 {
			c.Fold(after, pair[1:], chunk.n)
		} else {
			c.Fold(after, pair, chunk.n)
		}
		prefix := after
		if c.Kind == ExclusiveScan {
			prefix = before
		}
		if err := p.context.Put(pe, c.Dest.At.Add(chunk.dest), prefix, memory.Contiguous(chunk.n), route.Blocking); err != nil {
			return err
		}
		before, after = after, before
	}
	return nil
}
