package ascend

import (
	"sync"
	"sync/atomic"
)

// lane carries transfers in order. It holds a channel from its first transfer to the next drain, so idle contexts use up
// none of the device's streams.
type lane struct {
	mutex sync.Mutex // for the lane, its batches and their channels
	open  *batch
}

// batch is the transfers of a lane between two drains. It tells their outcome to every queue that had one among them.
type batch struct {
	channel *channel
	failure error // set when it is finished
}

// join returns the batch that takes the next transfer. The caller provides the context.
func (l *lane) join(r *Runtime) (*batch, error) {
	if l.open == nil {
		c, err := r.channels.take(r)
		if err != nil {
			return nil, err
		}
		l.open = &batch{channel: c}
	}
	return l.open, nil
}

// finish completes a batch's transfers, unless that is done already.
func (l *lane) finish(r *Runtime, b *batch) error {
	if b == l.open {
		b.failure = r.tearDown(func() error { return r.channels.finish(b.channel) })
		l.open = nil
	}
	return b.failure
}

// lanePool is all the lanes of a process. A channel costs a stream and megabytes of pinned and device memory, so any
// number of queues share these few. The price is that a drain may also wait for another queue's transfers.
type lanePool struct {
	all      []lane
	assigned atomic.Uint64
}

// assign hands out lanes in turn, so that queues share none while there are enough.
func (p *lanePool) assign(count int) (lanes []*lane) {
	end := p.assigned.Add(uint64(count))
	for i := end - uint64(count); i < end; i++ {
		lanes = append(lanes, &p.all[i%uint64(len(p.all))])
	}
	return lanes
}
