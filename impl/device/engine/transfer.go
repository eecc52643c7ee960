package engine

import (
	"unsafe"

	"goshmem/impl/memory"
)

type direction uint8

const (
	put direction = iota
	get
)

// transfer is a put or get.
type transfer struct {
	direction      direction
	local, remote  Buffer
	rows, rowBytes uint64
	hostReaches    bool   // the driver copies between host memory and the remote end's device
	alignment      uint64 // of the addresses that a stream copies between
}

// newTransfer asks the driver about the local buffer, so the caller provides the context.
func (h *Heap) newTransfer(direction direction, pe int, local unsafe.Pointer, remote Buffer, shape memory.Shape) transfer {
	remote.Pitch = shape.RemotePitch
	return transfer{
		direction:   direction,
		local:       h.localBuffer(local, shape.LocalPitch),
		remote:      remote,
		rows:        shape.Rows,
		rowBytes:    shape.RowBytes,
		hostReaches: pe == h.rank || h.engine.hostReachesPeers,
		alignment:   h.engine.copyAlignment(),
	}
}

// asCopy returns the transfer as one copy between its two ends.
func (t transfer) asCopy() Copy {
	if t.direction == put {
		return t.between(t.remote, t.local)
	}
	return t.between(t.local, t.remote)
}

// between returns a copy of the transfer's shape.
func (t transfer) between(to, from Buffer) Copy {
	return Copy{To: to, From: from, Rows: t.rows, RowBytes: t.rowBytes}
}

// needsBounce reports whether data must stop in this device's memory. A stream cannot copy from host to host, and not
// every driver copies between the host and another device's mapping.
func (t transfer) needsBounce() bool {
	return t.local.Kind != DeviceMemory && (!t.hostReaches || t.remote.Kind != DeviceMemory)
}

// isDirect reports whether a stream can make the transfer with no buffer in between.
func (t transfer) isDirect() bool {
	return t.local.Kind != Pageable && !t.needsBounce() && t.isAligned()
}

// split calls move for each piece that fits in limit bytes when its rows lie pitch apart.
func (t transfer) split(pitch, limit uint64, move func(transfer) error) error {
	rows := max(limit/pitch, 1)
	width := min(t.rowBytes, limit)
	for row := uint64(0); row < t.rows; row += rows {
		for column := uint64(0); column < t.rowBytes; column += width {
			piece := t
			piece.local = t.local.At(row, column)
			piece.remote = t.remote.At(row, column)
			piece.rows = min(rows, t.rows-row)
			piece.rowBytes = min(width, t.rowBytes-column)
			if err := move(piece); err != nil {
				return err
			}
		}
	}
	return nil
}

// densePitch is the largest pitch at which a get reads the gaps too. A driver may make a task of each row of a
// two-dimensional device copy, which costs more than moving that many bytes.
const densePitch = 1024

// enqueue puts a transfer on the stream, in chunks if it needs staging.
func (s *copyStream) enqueue(t transfer) error {
	throughHost := s.engine.avoidsKernels() && t.local.Kind == DeviceMemory && t.remote.Kind == DeviceMemory && t.hostReaches
	switch {
	case t.isDirect() && !throughHost:
		return s.copy(t.asCopy())
	case !t.stagesAligned():
		return s.enqueueUnaligned(t)
	case throughHost:
		return t.split(t.rowBytes, s.chunk, s.copyThroughHost)
	case t.direction == put:
		return t.split(t.rowBytes, s.chunk, s.putChunk)
	}
	pitch := t.rowBytes
	if t.remote.Pitch <= densePitch {
		pitch = t.remote.Pitch
	}
	return t.split(pitch, s.chunk, func(piece transfer) error { return s.getChunk(piece, pitch) })
}

func (s *copyStream) copyThroughHost(t transfer) error {
	slot, err := s.claim(t.rows*t.rowBytes, t.rowBytes)
	if err != nil {
		return err
	}
	c := t.asCopy()
	if err := s.copy(t.between(slot.pinned, c.From)); err != nil {
		return err
	}
	return s.copy(t.between(c.To, slot.pinned))
}

func (s *copyStream) putChunk(t transfer) error {
	slot, err := s.claim(t.rows*t.rowBytes, t.rowBytes)
	if err != nil {
		return err
	}
	from := t.local
	if from.Kind == Pageable {
		copyOnHost(t.between(slot.pinned, from))
		from = slot.pinned
	}
	if t.needsBounce() {
		if err := s.copy(t.between(slot.bounce, from)); err != nil {
			return err
		}
		from = slot.bounce
	}
	return s.copy(t.between(t.remote, from))
}

// getChunk stages rows at the given pitch.
func (s *copyStream) getChunk(t transfer, pitch uint64) error {
	span := (t.rows-1)*pitch + t.rowBytes
	slot, err := s.claim(span, pitch)
	if err != nil {
		return err
	}
	stage := func(to, from Buffer) error {
		if from.Pitch == pitch {
			return s.copy(Copy{To: to, From: from, Rows: 1, RowBytes: span})
		}
		return s.copy(t.between(to, from))
	}
	from := t.remote
	if t.needsBounce() {
		if err := stage(slot.bounce, from); err != nil {
			return err
		}
		from = slot.bounce
	}
	if t.local.Kind != Pageable {
		return s.copy(t.between(t.local, from))
	}
	s.staging.copyOutLater(t.between(t.local, slot.pinned))
	return stage(slot.pinned, from)
}

func copyOnHost(c Copy) {
	memory.CopyRows(c.To.Start, c.To.Pitch, c.From.Start, c.From.Pitch, c.Rows, c.RowBytes)
}
