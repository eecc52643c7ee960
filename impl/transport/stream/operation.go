package stream

import (
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

const oneSidedBytes = 8 << 10 // transfers up to this size share packets instead

// operation cuts one call on a channel into frames and one-sided transfers. Whenever it waits, other threads may add
// theirs.
type operation struct {
	*channelEndpoint
	done      *transport.Pending
	start     uint64 // the stream's end when the call began
	inUse     point  // until which zero-copy frames and one-sided transfers use the local buffer
	batchable bool   // a batch could have taken it
	getNumber uint64 // tells its requests from those of other calls; 0 unless it is a Get
}

// queued records the frame that was just appended.
func (op *operation) queued() {
	op.issued.position = op.out.End()
	op.last.position = op.out.End()
	op.needFlush()
}

// prepareWrite waits for room for a put or an atomic, which has to respect the last fence.
func (op *operation) prepareWrite() error {
	if op.full() {
		if err := op.awaitRoom(); err != nil {
			return err
		}
	}
	op.orderAfter(op.fenced.transfers)
	return nil
}

// prefersOneSided says whether a transfer of n bytes should be one-sided where it can, given the most that should not.
func (op *operation) prefersOneSided(n int, streamLimit uint64) bool {
	return op.engine.oneSided != nil && uint64(n) > streamLimit
}

// transfer reports whether the backend has taken the bytes.
func (op *operation) transfer(direction Direction, at memory.Address, local []byte) bool {
	number := op.last.transfers + 1
	if !op.engine.oneSided.Transfer(op.Endpoint, number, direction, at, local) {
		return false
	}
	op.last.transfers = number
	op.issued.transfers = number
	op.inUse.buffers = number
	op.needFlush()
	return true
}

// rowsPerFrame is 0 if each row travels alone.
func rowsPerFrame(shape memory.Shape) uint64 { return copyLimit / shape.RowBytes }

func rowsHeader(k kind, at memory.Address, shape memory.Shape) header {
	return header{kind: k, at: at, length: uint32(shape.Bytes()), first: shape.RowBytes, second: shape.RemotePitch}
}

func (op *operation) put(to memory.Address, from unsafe.Pointer, shape memory.Shape) error {
	if shape.Adjacent() {
		return op.putBytes(to, memory.Bytes(from, shape.Bytes()), oneSidedBytes)
	}
	perFrame := rowsPerFrame(shape)
	var err error
	for row := uint64(0); row < shape.Rows && err == nil; row += max(perFrame, 1) {
		at := to.Add(row * shape.RemotePitch)
		source := unsafe.Add(from, row*shape.LocalPitch)
		if perFrame == 0 {
			err = op.putBytes(at, memory.Bytes(source, shape.RowBytes), oneSidedBytes)
			continue
		}
		part := shape
		part.Rows = min(perFrame, shape.Rows-row)
		err = op.putRows(at, source, part)
	}
	return err
}

// putRows packs rows into one frame.
func (op *operation) putRows(to memory.Address, from unsafe.Pointer, shape memory.Shape) error {
	if err := op.prepareWrite(); err != nil {
		return err
	}
	h := rowsHeader(kindPutRows, to, shape)
	packed := op.appendFrame(&h, int(h.length))
	memory.CopyRows(memory.Pointer(packed), shape.RowBytes, from, shape.LocalPitch, shape.Rows, shape.RowBytes)
	op.queued()
	return nil
}

// putBytes writes adjacent bytes, through the stream if they are no more than streamLimit.
func (op *operation) putBytes(to memory.Address, from []byte, streamLimit uint64) error {
	prefersOneSided := op.prefersOneSided(len(from), streamLimit)
	for len(from) > 0 {
		n := min(uint64(len(from)), frameBytes(to.Segment))
		oneSided := false
		if prefersOneSided {
			n, oneSided = op.engine.oneSided.Route(op.Endpoint, to, from[:n])
		}
		var err error
		if oneSided {
			err = op.putOneSided(to, from[:n])
		} else {
			err = op.putInStream(to, from[:n])
		}
		if err != nil {
			return err
		}
		to = to.Add(n)
		from = from[n:]
	}
	return nil
}

func (op *operation) putOneSided(to memory.Address, from []byte) error {
	if err := op.awaitRoom(); err != nil {
		return err
	}
	if err := op.await(op.fenced); err != nil {
		return err
	}
	if op.transfer(Write, to, from) {
		return nil
	}
	return op.putInStream(to, from)
}

func (op *operation) putInStream(to memory.Address, from []byte) error {
	if err := op.prepareWrite(); err != nil {
		return err
	}
	if op.appendData(&header{kind: kindPut, at: to}, from) {
		op.inUse.position = op.out.End()
	}
	op.queued()
	return nil
}

// releaseSource returns a put's source to the caller: now, or through done.
func (op *operation) releaseSource() error {
	if op.inUse == (point{}) {
		return nil
	}
	return op.awaitSource()
}

func (op *operation) awaitSource() error {
	if op.done == nil {
		return op.await(op.inUse)
	}
	op.addWaiter(waiter{point: op.inUse, done: op.done})
	return nil
}

func (op *operation) get(from memory.Address, into unsafe.Pointer, shape memory.Shape) error {
	op.gets++
	op.getNumber = op.gets
	if shape.Adjacent() {
		return op.getBytes(from, memory.Bytes(into, shape.Bytes()))
	}
	perFrame := rowsPerFrame(shape)
	var err error
	for row := uint64(0); row < shape.Rows && err == nil; row += max(perFrame, 1) {
		at := from.Add(row * shape.RemotePitch)
		target := unsafe.Add(into, row*shape.LocalPitch)
		if perFrame == 0 {
			err = op.getBytes(at, memory.Bytes(target, shape.RowBytes))
			continue
		}
		part := shape
		part.Rows = min(perFrame, shape.Rows-row)
		h := rowsHeader(kindGetRows, at, part)
		if err = op.awaitRoom(); err == nil {
			op.requestData(&h, target, part)
		}
	}
	return err
}

// getBytes reads adjacent bytes. A small get joins the channel's frames if any are under way, and so shares their packet.
func (op *operation) getBytes(from memory.Address, into []byte) error {
	streamLimit := uint64(oneSidedBytes)
	if op.out.Acked() >= op.issued.position {
		streamLimit = 0
	}
	prefersOneSided := op.prefersOneSided(len(into), streamLimit)
	for len(into) > 0 {
		n := min(uint64(len(into)), frameBytes(from.Segment))
		oneSided := false
		if prefersOneSided {
			n, oneSided = op.engine.oneSided.Route(op.Endpoint, from, into[:n])
		}
		if err := op.awaitRoom(); err != nil {
			return err
		}
		if !oneSided || !op.getOneSided(from, into[:n]) {
			op.requestData(&header{kind: kindGet, at: from, length: uint32(n)}, memory.Pointer(into), memory.Contiguous(n))
		}
		from = from.Add(n)
		into = into[n:]
	}
	return nil
}

func (op *operation) getOneSided(from memory.Address, into []byte) (started bool) {
	started = op.transfer(Read, from, into)
	if started && op.done != nil {
		op.addWaiter(waiter{point: point{buffers: op.inUse.buffers}, done: op.done, isGet: true})
	}
	return started
}

// requestData appends a frame whose reply goes to the local buffer.
func (op *operation) requestData(h *header, into unsafe.Pointer, shape memory.Shape) {
	op.request(h, request{get: op.getNumber, into: into, shape: shape, done: op.done})
	op.queued()
}

// atomic follows the operation's own one-sided transfers, if it has any, as a signal must.
func (op *operation) atomic(at memory.Address, amo *memory.Atomic, fetched unsafe.Pointer) error {
	if err := op.prepareWrite(); err != nil {
		return err
	}
	op.orderAfter(op.inUse.buffers)
	var h header
	h.setAtomic(at, amo)
	if fetched != nil {
		h.kind = kindFetch
		op.requestData(&h, fetched, memory.Contiguous(uint64(amo.Width)))
		return nil
	}
	op.appendFrame(&h, 0)
	op.queued()
	return nil
}
