package route

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/transport"
)

// Completion says when a transfer is done with its local buffer.
type Completion bool

// The completions.
const (
	Blocking    Completion = false // when the call returns
	Nonblocking Completion = true  // at the next Quiet
)

// Lane is a stream of operations that is ordered and completed apart from other lanes. It is safe for concurrent
// use. PEs count in the whole job, and a local buffer is host or device memory.
type Lane interface {
	Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion Completion)
	Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, completion Completion)
	// PutSignal is a Put of n bytes, which may be none, and then an atomic that is not seen before that data.
	PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, at memory.Address, op memory.Atomic, completion Completion)
	// Fetch performs an atomic operation and returns the old value.
	Fetch(pe int, at memory.Address, op memory.Atomic) uint64
	// Post starts an atomic operation. Unless fetched is nil, the old value is there after the next Quiet.
	Post(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer)
	// Fence orders the puts and atomics so far before later ones to the same PE.
	Fence()
	// Quiet completes the operations so far with pes, or with anyone if pes is nil.
	Quiet(pes []int)
	// Release quiets the lane and gives up what it holds. A later operation acquires that anew.
	Release()
}

type lane struct {
	router  *Router
	opening sync.Mutex
	channel atomic.Pointer[transport.Channel]
	queues  [memory.Segments]atomic.Pointer[device.Queue]
}

// reply is what a blocking network operation waits for.
type reply struct {
	transport.Pending
	value uint64
}

// NewLane makes a lane, which holds nothing until an operation needs the network or a device.
func (r *Router) NewLane() Lane { return &lane{router: r} }

// Reducer returns the accelerator's arithmetic on a lane's queue for a segment, or nil.
func Reducer(l Lane, id memory.Segment) device.Reducer {
	reducer, _ := l.(*lane).queue(l.(*lane).router.Rank, id).(device.Reducer)
	return reducer
}

func open[T any](l *lane, p *atomic.Pointer[T], create func() T) T {
	if held := p.Load(); held != nil {
		return *held
	}
	l.opening.Lock()
	defer l.opening.Unlock()
	if p.Load() == nil {
		p.Store(new(create()))
	}
	return *p.Load()
}

func (l *lane) network() transport.Channel {
	return open(l, &l.channel, func() transport.Channel { return l.router.Engine().NewChannel() })
}

// queue returns the accelerator's way to a PE's segment, or nil.
func (l *lane) queue(pe int, id memory.Segment) device.Queue {
	heap := l.router.DeviceHeap(id)
	if heap == nil || heap.PeerBase(pe) == 0 {
		return nil
	}
	return open(l, &l.queues[id], func() device.Queue {
		queue, err := heap.NewQueue()
		l.router.Check(err)
		return queue
	})
}

// await starts a network operation and waits for its reply, which comes from one PE or, for diag.NoPE, from any.
func (l *lane) await(pe int, start func(*reply)) uint64 {
	r := l.router.replies.Get().(*reply)
	defer l.router.replies.Put(r)
	r.value = 0
	if start(r); !r.Done() {
		l.router.Waiter.ForAnswer(pe, r.Done)
	}
	return r.value
}

func (l *lane) Put(pe int, to memory.Address, from unsafe.Pointer, shape memory.Shape, completion Completion) {
	r := l.router
	if target := r.Mapped(pe, to); target != nil {
		r.CopyRows(target, shape.RemotePitch, from, shape.LocalPitch, shape.Rows, shape.RowBytes)
	} else if queue := l.queue(pe, to.Segment); queue != nil {
		l.queued(queue, pe, queue.Put(pe, to.Offset, from, shape), completion)
	} else if r.OnDevice(from) {
		staged(shape, func(stage unsafe.Pointer, local, remote uint64, part memory.Shape) {
			r.CopyRows(stage, part.LocalPitch, unsafe.Add(from, local), shape.LocalPitch, part.Rows, part.RowBytes)
			l.network().Put(pe, to.Add(remote), stage, part, nil)
		})
	} else {
		l.network().Put(pe, to, from, shape, untilQuiet(completion))
	}
}

func (l *lane) Get(pe int, from memory.Address, into unsafe.Pointer, shape memory.Shape, completion Completion) {
	r := l.router
	if source := r.Mapped(pe, from); source != nil {
		r.CopyRows(into, shape.LocalPitch, source, shape.RemotePitch, shape.Rows, shape.RowBytes)
	} else if queue := l.queue(pe, from.Segment); queue != nil {
		l.queued(queue, pe, queue.Get(pe, from.Offset, into, shape), completion)
	} else if r.OnDevice(into) {
		staged(shape, func(stage unsafe.Pointer, local, remote uint64, part memory.Shape) {
			l.await(pe, func(answer *reply) { l.network().Get(pe, from.Add(remote), stage, part, &answer.Pending) })
			r.CopyRows(unsafe.Add(into, local), shape.LocalPitch, stage, part.LocalPitch, part.Rows, part.RowBytes)
		})
	} else if completion == Nonblocking {
		l.network().Get(pe, from, into, shape, untilQuiet(completion))
	} else {
		l.await(pe, func(answer *reply) { l.network().Get(pe, from, into, shape, &answer.Pending) })
	}
}

// unwatched counts the operations whose end only a Quiet awaits.
var unwatched transport.Pending

func untilQuiet(completion Completion) *transport.Pending {
	if completion == Blocking {
		return nil
	}
	return &unwatched
}

func (l *lane) queued(queue device.Queue, pe int, err error, completion Completion) {
	if err == nil && completion == Blocking {
		err = queue.Drain([]int{pe})
	}
	l.router.Check(err)
}

// staged cuts a transfer between device memory and the network into parts that pass through a host buffer.
// Local and remote are a part's offsets in the two ranges.
func staged(shape memory.Shape, move func(stage unsafe.Pointer, local, remote uint64, part memory.Shape)) {
	const stageSize = 1 << 20
	stage := transport.Allocate(min(shape.Bytes(), stageSize))
	defer transport.Free(stage)
	rows := max(stageSize/shape.RowBytes, 1)
	for row := uint64(0); row < shape.Rows; row += rows {
		for offset := uint64(0); offset < shape.RowBytes; offset += stageSize {
			n := min(shape.RowBytes-offset, stageSize)
			part := memory.Shape{Rows: min(rows, shape.Rows-row), RowBytes: n, LocalPitch: n, RemotePitch: shape.RemotePitch}
			move(memory.Pointer(stage), row*shape.LocalPitch+offset, row*shape.RemotePitch+offset, part)
		}
	}
}

func (l *lane) PutSignal(pe int, to memory.Address, from unsafe.Pointer, n uint64, at memory.Address, op memory.Atomic, completion Completion) {
	r := l.router
	dataOnNetwork := n > 0 && r.Mapped(pe, to) == nil && l.queue(pe, to.Segment) == nil
	if dataOnNetwork && r.Mapped(pe, at) == nil && !r.OnDevice(from) {
		l.network().PutSignal(pe, to, from, n, at, op, untilQuiet(completion))
		return
	}
	if n > 0 {
		l.Put(pe, to, from, memory.Contiguous(n), Blocking)
	}
	if dataOnNetwork {
		l.Quiet([]int{pe})
	}
	l.Post(pe, at, op, nil)
}

func (l *lane) Fetch(pe int, at memory.Address, op memory.Atomic) uint64 {
	if word := l.router.Mapped(pe, at); word != nil {
		return op.Apply(word)
	}
	if pe == l.router.Rank {
		old, err := l.router.Atomic(at, op)
		l.router.Check(err)
		return old
	}
	return l.await(pe, func(answer *reply) { l.network().Atomic(pe, at, op, unsafe.Pointer(&answer.value), &answer.Pending) })
}

func (l *lane) Post(pe int, at memory.Address, op memory.Atomic, fetched unsafe.Pointer) {
	r := l.router
	switch remote := pe != r.Rank && r.Mapped(pe, at) == nil; {
	case fetched != nil && r.OnDevice(fetched):
		r.Copy(fetched, unsafe.Pointer(new(l.Fetch(pe, at, op))), uint64(op.Width))
	case remote:
		l.network().Atomic(pe, at, op, fetched, untilQuiet(fetched != nil))
	case fetched != nil:
		op.StoreResult(fetched, l.Fetch(pe, at, op))
	default:
		l.Fetch(pe, at, op)
	}
}

func (l *lane) Fence() {
	if l.router.mixed.Load() {
		l.Quiet(nil)
	} else if channel := l.channel.Load(); channel != nil {
		(*channel).Fence()
	}
}

func (l *lane) Quiet(pes []int) {
	if channel := l.channel.Load(); channel != nil {
		l.await(diag.NoPE, func(answer *reply) { (*channel).Quiet(pes, &answer.Pending) })
	}
	for id := memory.Device; id < memory.Segments; id++ {
		if queue := l.queues[id].Load(); queue != nil {
			l.router.Check((*queue).Drain(pes))
		}
	}
}

func (l *lane) Release() {
	l.Quiet(nil)
	if channel := l.channel.Swap(nil); channel != nil {
		(*channel).Close()
	}
	for id := range l.queues {
		if queue := l.queues[id].Swap(nil); queue != nil {
			l.router.Check((*queue).Close())
		}
	}
}
