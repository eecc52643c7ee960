package ascend

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/memory"
)

// queue implements device.Queue and device.Reducer. Each peer has a lane, shared with others only when the peers
// outnumber SHMEM_DEVICE_STREAMS.
type queue struct {
	heap  *heap
	lanes []laneUse
}

// laneUse is a queue's part in a lane.
type laneUse struct {
	*lane
	undrained atomic.Pointer[batch] // has the queue's transfers since its last drain, which another queue may have finished
}

func newQueue(h *heap) *queue {
	assigned := h.runtime.lanes.assign(min(h.runtime.settings.DeviceStreams, len(h.bases)))
	q := &queue{heap: h, lanes: make([]laneUse, len(assigned))}
	for i, l := range assigned {
		q.lanes[i].lane = l
	}
	return q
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
		return fmt.Errorf("%w: the strides of %+v overlap or overflow", device.ErrInvalid, shape)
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
	return h.runtime.within(func() error {
		t := transfer{
			local:    place{local, shape.LocalPitch, h.locate(local)},
			remote:   place{remote, shape.RemotePitch, h.residence()},
			rows:     shape.Rows,
			rowBytes: shape.RowBytes,
			own:      pe == h.rank,
		}
		earlier := l.undrained.Load()
		if earlier != nil && earlier.failure != nil {
			return earlier.failure
		}
		if earlier == nil && t.isImmediate() {
			to, from := way.ends(t)
			return h.runtime.acl.Copy(to.start, from.start, t.rowBytes)
		}
		b, err := l.join(h.runtime)
		if err != nil {
			return err
		}
		l.undrained.Store(b)
		c := b.channel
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

func (q *queue) drain(l *laneUse) error {
	if l.undrained.Load() == nil {
		return nil
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	b := l.undrained.Load()
	if b == nil {
		return nil
	}
	defer l.undrained.Store(nil)
	return l.finish(q.heap.runtime, b)
}

func (q *queue) Close() error { return q.Drain(nil) }
