package ascend

import (
	"goshmem/ascend/internal/acl"
	"goshmem/impl/device"
	"goshmem/impl/device/engine"
)

// The driver's asynchronous copies.

// CopyAsync makes several calls of a copy that is past the limits of a two-dimensional one.
func (d *driver) CopyAsync(stream device.Stream, c engine.Copy) error {
	kind := copyKind(c)
	width := uintptr(c.RowBytes)
	rowsPerCall := uint64(acl.MaxRows)
	if c.RowBytes > acl.MaxRowBytes {
		rowsPerCall = 1
	}
	for row := uint64(0); row < c.Rows; row += rowsPerCall {
		to := c.To.At(row, 0)
		from := c.From.At(row, 0)
		var err error
		if rows := min(c.Rows-row, rowsPerCall); rows == 1 {
			err = d.acl.MemcpyAsync.Call(uintptr(to.Start), width, uintptr(from.Start), width, kind, uintptr(stream))
		} else {
			err = d.acl.Memcpy2dAsync.Call(uintptr(to.Start), uintptr(to.Pitch), uintptr(from.Start), uintptr(from.Pitch),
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
