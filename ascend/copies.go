package ascend

import (
	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// The driver's asynchronous copies, and its part in engine.AlignedCopier.

var _ engine.AlignedCopier = (*driver)(nil)

func (d *driver) CopyAlignment() uint64 { return d.device.Release.CopyAlignment() }

func (d *driver) CopyAsync(stream device.Stream, c engine.Copy) error {
	kind := copyKind(c)
	maxRows := uint64(acl.MaxRows)
	if kind == acl.DeviceToDevice && !d.device.Release.CopiesRowsBetweenDevices() {
		maxRows = 1
	}
	return copyInCalls(c, maxRows, &d.acl.MemcpyAsync, &d.acl.Memcpy2dAsync, stream)
}

func (d *driver) CopyRows(c engine.Copy) error {
	return copyInCalls(c, acl.MaxRows, &d.acl.Memcpy, &d.acl.Memcpy2d, 0) // these two ignore the surplus argument
}

// copyInCalls makes several calls of a copy that is past the limits of a two-dimensional one.
func copyInCalls(c engine.Copy, maxRows uint64, copyRow, copyRows *acl.Function, stream device.Stream) error {
	kind := copyKind(c)
	width := uintptr(c.RowBytes)
	if c.RowBytes > acl.MaxRowBytes {
		maxRows = 1
	}
	for row := uint64(0); row < c.Rows; row += maxRows {
		to := c.To.At(row, 0)
		from := c.From.At(row, 0)
		var err error
		if rows := min(c.Rows-row, maxRows); rows == 1 {
			err = copyRow.Call(uintptr(to.Start), width, uintptr(from.Start), width, kind, uintptr(stream))
		} else {
			err = copyRows.Call(uintptr(to.Start), uintptr(to.Pitch), uintptr(from.Start), uintptr(from.Pitch),
				width, uintptr(rows), kind, uintptr(stream))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyKind(c engine.Copy) uintptr {
	switch {
	case c.To.Kind != engine.DeviceMemory:
		return acl.DeviceToHost
	case c.From.Kind != engine.DeviceMemory:
		return acl.HostToDevice
	}
	return acl.DeviceToDevice
}
