package route

import (
	"unsafe"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// A network cannot reach device memory, so a transfer between the two passes through a host buffer in chunks.
const stageSize = 1 << 20

// chunk is a part of such a transfer. Its rows lie packed in the buffer.
type chunk struct {
	buffer        unsafe.Pointer
	shape         memory.Shape
	local, remote uint64 // its offsets in the two ranges
}

func inChunks(shape memory.Shape, move func(chunk) error) error {
	buffer := transport.Allocate(min(shape.Bytes(), stageSize))
	defer transport.Free(buffer)
	rows := max(stageSize/shape.RowBytes, 1)
	for row := uint64(0); row < shape.Rows; row += rows {
		for offset := uint64(0); offset < shape.RowBytes; offset += stageSize {
			n := min(shape.RowBytes-offset, stageSize)
			err := move(chunk{
				buffer: memory.Pointer(buffer),
				shape:  memory.Shape{Rows: min(rows, shape.Rows-row), RowBytes: n, LocalPitch: n, RemotePitch: shape.RemotePitch},
				local:  row*shape.LocalPitch + offset,
				remote: row*shape.RemotePitch + offset,
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *context) putStaged(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape) error {
	return inChunks(shape, func(part chunk) error {
		rows, rowBytes := part.shape.Rows, part.shape.RowBytes
		if err := c.router.CopyRows(part.buffer, rowBytes, unsafe.Add(from, part.local), shape.LocalPitch, rows, rowBytes); err != nil {
			return err
		}
		return c.started(c.network().Put(pe, to.Add(part.remote), part.buffer, part.shape, nil))
	})
}

func (c *context) getStaged(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape) error {
	return inChunks(shape, func(part chunk) error {
		if err := c.getFromNetwork(pe, from.Add(part.remote), part.buffer, part.shape); err != nil {
			return err
		}
		rows, rowBytes := part.shape.Rows, part.shape.RowBytes
		return c.router.CopyRows(unsafe.Add(into, part.local), shape.LocalPitch, part.buffer, rowBytes, rows, rowBytes)
	})
}
