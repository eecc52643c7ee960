package engine

import (
	"sync"
	"sync/atomic"
)

// virtualStream carries transfers in order. It holds a real stream only from its first transfer to the next drain, so
// idle queues use up none of the device's streams.
type virtualStream struct {
	mutex sync.Mutex // also for its batches and their streams
	open  *batch
}

// batch is the transfers of a virtual stream between two drains. It tells their outcome to every queue that had one
// among them.
type batch struct {
	stream  *copyStream
	failure error // set when it is finished
}

// openBatch returns the batch that takes the next transfer. The caller provides the context.
func (v *virtualStream) openBatch(e *Engine) (*batch, error) {
	if v.open == nil {
		stream, err := e.copyStreams.take()
		if err != nil {
			return nil, err
		}
		v.open = &batch{stream: stream}
	}
	return v.open, nil
}

// finish completes a batch's transfers, unless that is done already.
func (v *virtualStream) finish(e *Engine, b *batch) error {
	if b == v.open {
		b.failure = e.TearDown(func() error { return e.copyStreams.finish(b.stream) })
		v.open = nil
	}
	return b.failure
}

// virtualStreamPool is all the virtual streams of an engine. A busy one costs a stream and megabytes of pinned and device
// memory, so any number of queues share these few. The price is that a drain may also wait for another queue's transfers.
type virtualStreamPool struct {
	all      []virtualStream
	assigned atomic.Uint64
}

// assign hands them out in turn, so that queues share none while there are enough.
func (p *virtualStreamPool) assign(count int) (streams []*virtualStream) {
	end := p.assigned.Add(uint64(count))
	for i := end - uint64(count); i < end; i++ {
		streams = append(streams, &p.all[i%uint64(len(p.all))])
	}
	return streams
}
