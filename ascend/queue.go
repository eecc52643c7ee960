package ascend

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/memory"
)

// queue implements device.Queue and device.Reducer. Each peer has a lane, shared with others only when the peers
// outnumber SHMEM_DEVICE_STREAMS.
type queue struct {
	heap  *heap
	lanes []lane
}

// lane holds a channel from its first transfer to the next drain, so idle contexts use up none of the device's streams.
type lane struct {
	mutex   sync.Mutex
	channel atomic.Pointer[channel]
}

func (q *queue) Put(pe int, offset uint64, from unsafe.Pointer, shape memory.Shape) error {
	return q.submit(pe, offset, from, shape, outward)
}

func (q *queue) Get(pe int, offset uint64, into unsafe.Pointer, shape memory.Shape) error {
	return q.submit(pe, offset, into, shape, inward)
}

func (q *queue) submit(pe int, offset uint64, local unsafe.Pointer, shape memory.Shape, way direction) error {
	h := q.heap
	span, fits := shape.Span(shape.RemotePitch)
	if !fits || shape.Rows > 1 && min(shape.LocalPitch, shape.RemotePitch) < shape.RowBytes {
		return fmt.Errorf("%w: the strides of %+v overlap or overflow", ErrInvalid, shape)
	}
	remote, err := h.address(pe, offset, span)
	if err != nil || span == 0 {
		return err
	}
	if shape.Adjacent() {
		shape = memory.Contiguous(shape.Bytes())
	}
	l := &q.lanes[pe%len(q.lanes)]
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return h.runtime.within(func() (err error) {
		t := transfer{
			local:    place{local, shape.LocalPitch, h.locate(local)},
			remote:   place{remote, shape.RemotePitch, h.residence()},
			rows:     shape.Rows,
			rowBytes: shape.RowBytes,
			own:      pe == h.rank,
		}
		c := l.channel.Load()
		if c == nil && t.isImmediate() {
			to, from := way.ends(t)
			return h.runtime.acl.Copy(to.start, from.start, t.rowBytes)
		}
		if c == nil {
			if c, err = h.runtime.channels.take(h.runtime); err != nil {
				return err
			}
			l.channel.Store(c)
		}
		if way == outward {
			err = c.put(t)
		} else {
			err = c.get(t)
		}
		c.failure = cmp.Or(c.failure, err)
		return err
	})
}

func (q *queue) Drain(pes []int) (err error) {
	if pes == nil {
		for index := range q.lanes {
			err = cmp.Or(err, q.drain(&q.lanes[index]))
		}
	}
	for _, pe := range pes {
		err = cmp.Or(err, q.drain(&q.lanes[pe%len(q.lanes)]))
	}
	return err
}

func (q *queue) drain(l *lane) error {
	if l.channel.Load() == nil {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	c := l.channel.Load()
	if c == nil {
		return nil
	}
	r := q.heap.runtime
	return r.tearDown(func() error {
		defer l.channel.Store(nil)
		return r.channels.finish(c)
	})
}

func (q *queue) Close() error { return q.Drain(nil) }
