package impl

import (
	"fmt"
	"hash/maphash"
	"unsafe"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/route"
)

// Transfer describes a put or get of Blocks runs of Block elements, each of Width bytes. A stride is the distance in
// elements between the starts of two runs, and is ignored when there is one.
type Transfer struct {
	Dest, Source             unsafe.Pointer
	Width, Block, Blocks     uint64
	DestStride, SourceStride int64
	PE                       int
	Completion               route.Completion
}

// Signal is the update of a word of Width bytes, 4 or 8, that follows a put. Op is SignalSet or SignalAdd.
type Signal struct {
	Word  unsafe.Pointer
	Value uint64
	Op    int
	Width uint8
}

// The signal operations.
const (
	SignalSet = iota
	SignalAdd
)

// resolve returns the symmetric address of an argument that covers n bytes on some PEs.
func (pe *PE) resolve(argument string, p unsafe.Pointer, n uint64, ranks ...int) (memory.Address, error) {
	at, err := pe.router.Resolve(argument, p, n)
	switch {
	case err == nil:
		err = pe.requireSameProgram(argument, p, ranks...)
	case p == nil:
		err = fmt.Errorf("%s is NULL, which is not a symmetric address. Check that its allocation succeeded", argument)
	case pe.isConstant(p, n):
		err = fmt.Errorf("%s is %p, a constant, which is symmetric only as a source. Declare it without const", argument, p)
	case pe.options.Settings.Globals == "none" && pe.options.Program.holds(p):
		err = fmt.Errorf("%s is %p, a global variable, which is not symmetric with SHMEM_GLOBALS=none. Use memory from shmem_malloc, "+
			"or unset SHMEM_GLOBALS", argument, p)
	}
	return at, err
}

// resolveWords is resolve for an array of words, which must be aligned to be read and changed atomically.
func (pe *PE) resolveWords(argument string, p unsafe.Pointer, count, width uint64, ranks ...int) (memory.Address, error) {
	n, ok := product(count, width)
	if !ok {
		return memory.Address{}, tooMany(count, width)
	}
	at, err := pe.resolve(argument, p, n, ranks...)
	if err == nil && at.Offset%width != 0 {
		err = fmt.Errorf("%s is %p (%v), which is not aligned to %d bytes. Give the word its type's natural alignment", argument, p, at, width)
	}
	return at, err
}

// passage is a checked transfer. Its shape has no rows if there is nothing to move.
type passage struct {
	pe     int
	remote memory.Address
	local  unsafe.Pointer
	shape  memory.Shape
}

// side is one buffer of a transfer.
type side struct {
	name    string
	pointer unsafe.Pointer
	stride  int64
}

func (c *Context) check(t *Transfer, remote, local side, reading bool) (p passage, err error) {
	if p.pe, err = c.target(t.PE); err != nil || t.Block == 0 || t.Blocks == 0 {
		return p, err
	}
	rowBytes, ok := product(t.Block, t.Width)
	if !ok {
		return p, tooMany(t.Block, t.Width)
	}
	shape, span := memory.Contiguous(rowBytes), rowBytes
	if t.Blocks > 1 {
		if min(remote.stride, local.stride) < int64(t.Block) {
			return p, fmt.Errorf("the strides are %d for dest and %d for source. Each must be at least %d, the length of a block",
				t.DestStride, t.SourceStride, t.Block)
		}
		if _, ok := product(uint64(max(remote.stride, local.stride)), t.Width, t.Blocks); !ok {
			return p, fmt.Errorf("with strides of %d and %d, %w", t.DestStride, t.SourceStride, tooMany(t.Blocks, rowBytes))
		}
		shape = memory.Shape{Rows: t.Blocks, RowBytes: rowBytes, LocalPitch: uint64(local.stride) * t.Width, RemotePitch: uint64(remote.stride) * t.Width}
		if span, _ = shape.Span(shape.RemotePitch); shape.Adjacent() {
			shape = memory.Contiguous(span)
		}
	}
	if p.local = local.pointer; p.local == nil {
		return p, fmt.Errorf("%s is NULL, with %d bytes to move. Check that its allocation succeeded", local.name, shape.Bytes())
	}
	if reading && c.pe.isConstant(remote.pointer, span) {
		if err = c.pe.requireSameProgram(remote.name, remote.pointer, p.pe); err == nil {
			c.pe.router.CopyRows(p.local, shape.LocalPitch, remote.pointer, shape.RemotePitch, shape.Rows, shape.RowBytes)
		}
		return p, err
	}
	p.shape = shape
	p.remote, err = c.pe.resolve(remote.name, remote.pointer, span, p.pe)
	if err == nil && c.pe.courier != nil {
		err = c.pe.verifyLocal(local.name, p.local, shape)
	}
	return p, err
}

func (c *Context) checkPut(t *Transfer) (passage, error) {
	return c.check(t, side{"dest", t.Dest, t.DestStride}, side{"source", t.Source, t.SourceStride}, false)
}

func (c *Context) checkGet(t *Transfer) (passage, error) {
	return c.check(t, side{"source", t.Source, t.SourceStride}, side{"dest", t.Dest, t.DestStride}, true)
}

// Put copies local memory into a member's symmetric memory.
func (c *Context) Put(call diag.Call, t *Transfer) error {
	p, err := c.checkPut(t)
	if c.pe.recorder != nil {
		defer endTransfer(c.pe.recorder.Begin(call), p, t, false)
	}
	if err == nil && p.shape.Rows > 0 {
		c.laneFor(call).Put(p.pe, p.remote, p.local, p.shape, t.Completion)
	}
	return err
}

// Get copies a member's symmetric memory into local memory.
func (c *Context) Get(call diag.Call, t *Transfer) error {
	p, err := c.checkGet(t)
	if c.pe.recorder != nil {
		defer endTransfer(c.pe.recorder.Begin(call), p, t, true)
	}
	switch {
	case err != nil || p.shape.Rows == 0:
	case c.pe.monitor.Sampling() && p.shape.Rows == 1 && p.shape.RowBytes <= mostPolledBytes:
		c.sampleGet(call, p)
	default:
		c.laneFor(call).Get(p.pe, p.remote, p.local, p.shape, t.Completion)
	}
	return err
}

// mostPolledBytes is the longest get by which a program is taken to poll.
const mostPolledBytes = 64

// sampleGet completes a get at once, so that the monitor can see its bytes.
func (c *Context) sampleGet(call diag.Call, p passage) {
	c.laneFor(call).Get(p.pe, p.remote, p.local, p.shape, route.Blocking)
	value := new([mostPolledBytes]byte)
	c.pe.router.Copy(unsafe.Pointer(value), p.local, p.shape.RowBytes)
	c.pe.monitor.Fetched(call, p.pe, p.remote, maphash.Comparable(polledSeed, *value))
}

var polledSeed = maphash.MakeSeed()

// PutSignal is a Put of one run, which may be empty, and then a signal that is not seen before the data.
func (c *Context) PutSignal(call diag.Call, t *Transfer, signal Signal) error {
	op := memory.Atomic{Op: memory.Set, Width: signal.Width, Operand: signal.Value}
	if signal.Op == SignalAdd {
		op.Op = memory.Add
	} else if signal.Op != SignalSet {
		return fmt.Errorf("%d is not a signal operation. Use SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD", signal.Op)
	}
	p, err := c.checkPut(t)
	if err != nil {
		return err
	}
	if c.pe.recorder != nil {
		defer endTransfer(c.pe.recorder.Begin(call), p, t, false)
	}
	at, err := c.pe.resolveWords("sig_addr", signal.Word, 1, uint64(signal.Width), p.pe)
	if err == nil {
		c.laneFor(call).PutSignal(p.pe, p.remote, p.local, p.shape.RowBytes, at, op, t.Completion)
	}
	return err
}

// Atomic operates on a member's word. Unless fetched is nil, the old value goes there.
func (c *Context) Atomic(call diag.Call, word unsafe.Pointer, op memory.Atomic, fetched unsafe.Pointer, member int, completion route.Completion) error {
	pe, err := c.target(member)
	if err != nil {
		return err
	}
	if c.pe.recorder != nil {
		defer c.pe.recorder.Begin(call).EndAtomic(pe)
	}
	if op.Op == memory.Fetch && c.pe.isConstant(word, uint64(op.Width)) {
		if err = c.pe.requireSameProgram("the target", word, pe); err == nil {
			c.pe.router.Copy(fetched, word, uint64(op.Width))
		}
		return err
	}
	at, err := c.pe.resolveWords("the target", word, 1, uint64(op.Width), pe)
	switch {
	case err != nil:
	case fetched != nil && (completion == route.Blocking || c.pe.monitor.Sampling() && !c.pe.router.OnDevice(fetched)):
		old := c.lane.Fetch(pe, at, op)
		op.StoreResult(fetched, old)
		if c.pe.monitor.Sampling() {
			c.pe.monitor.Fetched(call, pe, at, old)
		}
	default:
		c.laneFor(call).Post(pe, at, op, fetched)
	}
	return err
}

// Locate returns the symmetric address of a local pointer, if it has one.
func (pe *PE) Locate(p unsafe.Pointer) (memory.Address, bool) {
	at, room := pe.router.Locate(p)
	return at, room > 0
}

// Accessible reports whether operations can name a pointer on a PE.
func (pe *PE) Accessible(p unsafe.Pointer, rank int) bool {
	at, symmetric := pe.Locate(p)
	if symmetric && at.Segment != memory.Globals {
		return rank >= 0 && rank < pe.size
	}
	return (symmetric || pe.isConstant(p, 1)) && pe.SameProgram(rank)
}

// Pointer returns where a member's copy of a symmetric object is mapped, or nil. For an object in an accelerator's
// heap that is a pointer for the accelerator.
func (t *Team) Pointer(p unsafe.Pointer, member int) unsafe.Pointer {
	if member < 0 || member >= t.Size() {
		return nil
	}
	rank := t.Members()[member]
	at, symmetric := t.pe.Locate(p)
	if !symmetric {
		if t.pe.Accessible(p, rank) {
			return p
		}
		return nil
	}
	if t.pe.courier != nil {
		t.pe.courier.Expose(rank)
	}
	if heap := t.pe.router.DeviceHeap(at.Segment); heap != nil && heap.PeerBase(rank) != 0 {
		return memory.At(heap.PeerBase(rank) + uintptr(at.Offset))
	}
	return t.pe.router.Mapped(rank, at)
}
