package ascend

import (
	"cmp"
	"sync"
	"unsafe"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/memory"
)

// place is one end of a copy.
type place struct {
	start unsafe.Pointer
	pitch uint64
	where residence
}

func (p place) at(row, column uint64) place {
	p.start = unsafe.Add(p.start, row*p.pitch+column)
	return p
}

// copyAsync puts a copy on a stream. One end is on a device and neither is pageable.
func copyAsync(library *acl.Library, stream uintptr, to, from place, rows, rowBytes uint64) error {
	kind := uintptr(acl.DeviceToDevice)
	if to.where != onDevice {
		kind = acl.DeviceToHost
	} else if from.where != onDevice {
		kind = acl.HostToDevice
	}
	if to.pitch == rowBytes && from.pitch == rowBytes {
		rows, rowBytes = 1, rows*rowBytes
	}
	for row := uint64(0); row < rows; {
		target, source, width := to.at(row, 0).start, from.at(row, 0).start, uintptr(rowBytes)
		var err error
		count := min(rows-row, acl.MaxRows)
		if count == 1 || rowBytes > acl.MaxRowBytes {
			count = 1
			err = library.MemcpyAsync.Call(uintptr(target), width, uintptr(source), width, kind, stream)
		} else {
			err = library.Memcpy2dAsync.Call(uintptr(target), uintptr(to.pitch), uintptr(source), uintptr(from.pitch),
				width, uintptr(count), kind, stream)
		}
		if err != nil {
			return err
		}
		row += count
	}
	return nil
}

// channel is a stream with the buffers that host data passes through. Its user serialises the calls and provides
// the context.
type channel struct {
	acl     *acl.Library
	stream  uintptr
	chunk   uint64
	staging *staging // nil until needed
	failure error    // makes the next drain fail too, so that a lost transfer is not followed by a successful quiet
	held    cleanup
}

func (c *channel) copy(to, from place, rows, rowBytes uint64) error {
	return copyAsync(c.acl, c.stream, to, from, rows, rowBytes)
}

// channelPool keeps the channels that no queue is using.
type channelPool struct {
	mutex sync.Mutex
	idle  []*channel
}

func (p *channelPool) take(r *Runtime) (c *channel, err error) {
	p.mutex.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	p.mutex.Unlock()
	if c == nil {
		c = &channel{acl: r.acl, chunk: memory.AlignUp(uint64(r.settings.DeviceChunk), stagingAlignment)}
		c.stream, err = r.acl.CreateStream.Create()
	}
	return c, err
}

// finish completes a channel's transfers and takes it back. One that has failed is destroyed.
func (p *channelPool) finish(c *channel) error {
	if err := cmp.Or(c.failure, c.acl.SynchronizeStream.Call(c.stream)); err != nil {
		return cmp.Or(err, c.destroy())
	}
	if c.staging != nil {
		c.staging.reset()
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.idle = append(p.idle, c)
	return nil
}

func (p *channelPool) close() (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, c := range p.idle {
		err = cmp.Or(err, c.destroy())
	}
	p.idle = nil
	return err
}

// destroy ends the stream first, which waits for the tasks that still use the buffers.
func (c *channel) destroy() error { return cmp.Or(c.acl.DestroyStream.Call(c.stream), c.held.run()) }
