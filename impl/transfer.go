package impl

import (
	"hash/maphash"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/symaddr"
)

// Direction is the kind of a transfer.
type Direction uint8

// The directions.
const (
	Put Direction = iota
	Get
	PutSignal // a put of one run, which may be empty, and then a signal that is not seen before the data
)

// Transfer describes a put or get of Blocks runs of Block elements, each of Width bytes. A stride is the distance in
// elements between the starts of two runs, and is ignored when there is one.
type Transfer struct {
	Direction                Direction
	Completion               route.Completion
	Dest, Source             unsafe.Pointer
	Width, Block, Blocks     uint64
	DestStride, SourceStride int64
	PE                       int
	Signal                   Signal
}

// Signal is the update of a word of Width bytes, 4 or 8, that follows a put.
type Signal struct {
	Word  unsafe.Pointer
	Value uint64
	Op    SignalOp
	Width uint8
}

// SignalOp is what a signal does to its word.
type SignalOp int32

// The signal operations.
const (
	SignalSet SignalOp = iota
	SignalAdd
)

// buffer is one end of a transfer.
type buffer struct {
	name    string
	pointer unsafe.Pointer
	stride  int64
}

func (t *Transfer) buffers() (remote, local buffer) {
	dest, source := buffer{"dest", t.Dest, t.DestStride}, buffer{"source", t.Source, t.SourceStride}
	if t.Direction == Get {
		return source, dest
	}
	return dest, source
}

// plan is a checked transfer.
type plan struct {
	pe       int
	shape    memory.Shape // it has no rows if there is nothing to move
	local    unsafe.Pointer
	remote   memory.Address
	constant bool // the source is read-only data, which this PE reads in its own executable
	signal   route.Signal
}

// check fills in a plan, or refuses the transfer.
func (p *plan) check(c *Context, t *Transfer) (err error) {
	if p.pe, err = c.target(t.PE); err != nil {
		return err
	}
	addresses := c.team.pe.Addresses
	if t.Block > 0 && t.Blocks > 0 {
		err = p.checkData(addresses, t)
	}
	if err == nil && t.Direction == PutSignal {
		err = p.checkSignal(addresses, &t.Signal)
	}
	return err
}

func (p *plan) checkData(addresses *symaddr.Resolver, t *Transfer) (err error) {
	remote, local := t.buffers()
	rowBytes, ok := memory.Multiply(t.Block, t.Width)
	if !ok {
		return symaddr.TooMany(t.Block, t.Width)
	}
	p.shape = memory.Contiguous(rowBytes)
	span := rowBytes
	if t.Blocks > 1 {
		if p.shape, err = stridedShape(t, remote.stride, local.stride); err != nil {
			return err
		}
		span, _ = p.shape.Span(p.shape.RemotePitch)
	}
	p.local = local.pointer
	if p.local == nil {
		return diag.Argument.Errorf("%s is NULL, with %d bytes to move. Check that its allocation succeeded", local.name, p.shape.Bytes())
	}
	p.constant = t.Direction == Get && addresses.IsConstant(remote.pointer, span)
	if p.constant {
		return addresses.RequireSameProgram(remote.name, remote.pointer, p.pe)
	}
	p.remote, err = addresses.Resolve(remote.name, remote.pointer, span, p.pe)
	return err
}

func stridedShape(t *Transfer, remoteStride, localStride int64) (memory.Shape, error) {
	rowBytes := t.Block * t.Width
	if min(remoteStride, localStride) < int64(t.Block) {
		return memory.Shape{}, diag.Argument.Errorf("the strides are %d for dest and %d for source. Each must be at least %d, the length of a block",
			t.DestStride, t.SourceStride, t.Block)
	}
	if _, ok := memory.Multiply(uint64(max(remoteStride, localStride)), t.Width, t.Blocks); !ok {
		return memory.Shape{}, diag.Argument.Errorf("with strides of %d and %d, %w", t.DestStride, t.SourceStride, symaddr.TooMany(t.Blocks, rowBytes))
	}
	shape := memory.Shape{Rows: t.Blocks, RowBytes: rowBytes, LocalPitch: uint64(localStride) * t.Width, RemotePitch: uint64(remoteStride) * t.Width}
	if shape.Adjacent() {
		return memory.Contiguous(shape.Bytes()), nil
	}
	return shape, nil
}

func (p *plan) checkSignal(addresses *symaddr.Resolver, signal *Signal) (err error) {
	p.signal.Op = memory.Atomic{Op: memory.Set, Width: signal.Width, Operand: signal.Value}
	switch signal.Op {
	case SignalSet:
	case SignalAdd:
		p.signal.Op.Op = memory.Add
	default:
		return diag.Argument.Errorf("%d is not a signal operation. Use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD", signal.Op)
	}
	p.signal.At, err = addresses.ResolveWords("sig_addr", signal.Word, 1, uint64(signal.Width), p.pe)
	return err
}

func (o core) Transfer(call diag.Call, c *Context, t Transfer) error {
	var p plan
	if err := p.check(c, &t); err != nil {
		return err
	}
	switch shape := &p.shape; {
	case t.Direction == PutSignal:
		return c.route.PutSignal(p.pe, p.remote, p.local, shape.RowBytes, p.signal, t.Completion)
	case shape.Rows == 0:
		return nil
	case t.Direction == Put:
		return c.route.Put(p.pe, p.remote, p.local, p.shape, t.Completion)
	case p.constant:
		return o.pe.router.CopyRows(p.local, shape.LocalPitch, t.Source, shape.RemotePitch, shape.Rows, shape.RowBytes)
	case o.pe.monitor.Sampling() && shape.Rows == 1 && shape.RowBytes <= mostPolledBytes:
		return o.sampleGet(call, c, &p)
	default:
		return c.route.Get(p.pe, p.remote, p.local, p.shape, t.Completion)
	}
}

// mostPolledBytes is the longest get by which a program is taken to poll.
const mostPolledBytes = 64

var polledSeed = maphash.MakeSeed()

// sampleGet completes a get at once, so that the monitor can see its bytes.
func (o core) sampleGet(call diag.Call, c *Context, p *plan) error {
	if err := c.route.Get(p.pe, p.remote, p.local, p.shape, route.Blocking); err != nil {
		return err
	}
	value := new([mostPolledBytes]byte)
	if err := o.pe.router.Copy(unsafe.Pointer(value), p.local, p.shape.RowBytes); err != nil {
		return err
	}
	o.pe.monitor.Fetched(call, p.pe, p.remote, maphash.Comparable(polledSeed, *value))
	return nil
}

func (o core) Pointer(team *Team, p unsafe.Pointer, member int) unsafe.Pointer {
	if member < 0 || member >= team.Size() {
		return nil
	}
	rank := team.Members()[member]
	at, symmetric := o.pe.Addresses.Locate(p)
	if !symmetric {
		if o.pe.Addresses.Accessible(p, rank) { // a constant
			return p
		}
		return nil
	}
	if heap := o.pe.router.DeviceHeap(at.Segment); heap != nil && heap.PeerBase(rank) != 0 {
		return memory.At(heap.PeerBase(rank) + uintptr(at.Offset))
	}
	return o.pe.router.Mapped(rank, at)
}
