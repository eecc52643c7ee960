package engine

import (
	"fmt"

	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// Transfers at addresses that the driver's streams do not take. Synchronous copies take any, but reach only this device
// and the host. So a peer's data moves on the stream, between aligned addresses, to or from the bounce buffer.

// AlignedCopier is a Driver whose streams may need both ends of every row of a copy to be aligned.
type AlignedCopier interface {
	// CopyAlignment is a power of two, at most 64. It never changes.
	CopyAlignment() uint64
	// CopyRows is Memory.Copy for rows at any addresses. One end is this device's memory, the other host memory of any
	// kind, and each lies in one allocation.
	CopyRows(Copy) error
}

func (e *Engine) copyAlignment() uint64 {
	if copier, ok := e.driver.(AlignedCopier); ok {
		return copier.CopyAlignment()
	}
	return 1
}

var _ device.AlignedQueue = (*queue)(nil)

func (q *queue) PutAlignment() uint64 { return q.heap.engine.copyAlignment() }

// checkPutAlignment refuses what no copy of this PE can do: to write the bytes around the target too would undo
// others' writes.
func (q *queue) checkPutAlignment(pe int, remote Buffer, shape memory.Shape) error {
	alignment := q.PutAlignment()
	remote.Pitch = shape.RemotePitch
	if pe == q.heap.rank || remote.isAligned(shape.Rows, alignment) {
		return nil
	}
	return fmt.Errorf("%w: the rows of a put to PE %d do not start at multiples of %d bytes", device.ErrInvalid, pe, alignment)
}

// skew returns how far a buffer starts past an aligned address.
func (b Buffer) skew(alignment uint64) uint64 { return uint64(uintptr(b.Start)) % alignment }

func (b Buffer) isAligned(rows, alignment uint64) bool {
	return b.skew(alignment) == 0 && (rows == 1 || b.Pitch%alignment == 0)
}

func (b Buffer) alignDown(alignment uint64) Buffer {
	b.Start = memory.At(uintptr(b.Start) - uintptr(b.skew(alignment)))
	return b
}

// isAligned reports whether a stream may touch both ends. It never touches pageable memory.
func (t transfer) isAligned() bool {
	return t.remote.isAligned(t.rows, t.alignment) && (t.local.Kind == Pageable || t.local.isAligned(t.rows, t.alignment))
}

// stagesAligned reports whether that also holds for the transfer's rows when they are packed in a slot.
func (t transfer) stagesAligned() bool {
	return t.isAligned() && (t.rows == 1 || t.rowBytes%t.alignment == 0)
}

func (s *copyStream) enqueueUnaligned(t transfer) error {
	switch {
	case t.hostReaches:
		return s.copyWithinPE(t)
	case t.direction == put:
		return s.putFromUnaligned(t)
	}
	return s.getUnaligned(t)
}

// settle completes the stream's transfers, so that a synchronous copy does not overtake them.
func (s *copyStream) settle() error {
	if err := s.engine.driver.SynchronizeStream(s.stream); err != nil {
		return err
	}
	if s.staging != nil {
		s.staging.reset()
	}
	return nil
}

func (s *copyStream) copyWithinPE(t transfer) error {
	if err := s.settle(); err != nil {
		return err
	}
	if c := t.asCopy(); !c.needsStop() {
		return s.engine.copyRowsNow(c, slot{})
	}
	slot, err := s.claim(s.chunk, 0)
	if err != nil {
		return err
	}
	return t.split(t.rowBytes, s.chunk, func(piece transfer) error { return s.engine.copyRowsNow(piece.asCopy(), slot) })
}

// putFromUnaligned needs the remote end to be aligned.
func (s *copyStream) putFromUnaligned(t transfer) error {
	pitch := memory.AlignUp(t.rowBytes, t.alignment)
	return t.split(pitch, s.chunk, func(piece transfer) error {
		slot, err := s.claim((piece.rows-1)*pitch+piece.rowBytes, pitch)
		if err != nil {
			return err
		}
		if err := s.engine.copyRowsNow(piece.between(slot.bounce, piece.local), slot); err != nil {
			return err
		}
		return s.copy(piece.between(piece.remote, slot.bounce))
	})
}

// getUnaligned reads from the aligned address before each row, which lies in the same page.
func (s *copyStream) getUnaligned(t transfer) error {
	pitch := t.remote.Pitch
	if t.rows == 1 {
		pitch = t.rowBytes
	} else if pitch > densePitch { // each staged row keeps its skew, and has room before it for those bytes
		pitch = memory.AlignUp(t.rowBytes, t.alignment) + t.alignment + pitch%t.alignment
	}
	return t.split(pitch, s.chunk-t.alignment, func(piece transfer) error { return s.getUnalignedChunk(piece, pitch) })
}

func (s *copyStream) getUnalignedChunk(t transfer, pitch uint64) error {
	skew := t.remote.skew(t.alignment)
	span := (t.rows-1)*pitch + t.rowBytes
	slot, err := s.claim(skew+span, pitch)
	if err != nil {
		return err
	}
	staged := slot.bounce.At(0, skew)
	runs, runBytes := t.rows, t.rowBytes
	if pitch == t.remote.Pitch {
		runs, runBytes = 1, span
	}
	for run := range runs {
		from := t.remote.At(run, 0)
		to := staged.At(run, 0).alignDown(t.alignment)
		if err := s.copy(Copy{To: to, From: from.alignDown(t.alignment), Rows: 1, RowBytes: from.skew(t.alignment) + runBytes}); err != nil {
			return err
		}
	}
	if err := s.settle(); err != nil {
		return err
	}
	return s.engine.copyRowsNow(t.between(t.local, staged), slot)
}

// needsStop reports whether AlignedCopier.CopyRows can make a copy only by way of the other side's memory.
func (c Copy) needsStop() bool {
	return c.Rows > 1 && (c.To.Kind == DeviceMemory) == (c.From.Kind == DeviceMemory)
}

// copyRowsNow is copyNow for rows. If they need a stop, that is in spare, on the side where neither end is.
func (e *Engine) copyRowsNow(c Copy, spare slot) error {
	if c.Rows == 1 {
		return e.copyNow(c.To.Start, c.From.Start, c.RowBytes)
	}
	copyRows := e.driver.(AlignedCopier).CopyRows
	if !c.needsStop() {
		return extentEnds.split(c, copyRows)
	}
	stop := spare.bounce
	if c.To.Kind == DeviceMemory {
		stop = spare.pinned
	}
	stop.Pitch = c.RowBytes
	if err := extentEnds.split(Copy{To: stop, From: c.From, Rows: c.Rows, RowBytes: c.RowBytes}, copyRows); err != nil {
		return err
	}
	return extentEnds.split(Copy{To: c.To, From: stop, Rows: c.Rows, RowBytes: c.RowBytes}, copyRows)
}
