package cann

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"goshmem/impl"
	"goshmem/impl/collective"
	"goshmem/impl/device"
	"goshmem/impl/diag"
	"goshmem/impl/memory"
)

// Put copies n bytes to a PE in a stream's order. Where the stream can do that alone, the host takes no further part.
func (in *Instance) Put(call diag.Call, stream device.Stream, dest, source unsafe.Pointer, n uint64, pe int) error {
	return in.transfer(call, stream, device.Heap.PutOnStream, false, bytes(dest, source, n, pe))
}

// Get is Put in the other direction.
func (in *Instance) Get(call diag.Call, stream device.Stream, dest, source unsafe.Pointer, n uint64, pe int) error {
	return in.transfer(call, stream, device.Heap.GetOnStream, true, bytes(dest, source, n, pe))
}

func bytes(dest, source unsafe.Pointer, n uint64, pe int) *impl.Transfer {
	return &impl.Transfer{Dest: dest, Source: source, Width: 1, Block: n, Blocks: 1, PE: pe}
}

func (in *Instance) transfer(call diag.Call, stream device.Stream,
	enqueue func(device.Heap, device.Stream, int, uint64, unsafe.Pointer, uint64) (bool, error),
	reading bool, t *impl.Transfer,
) error {
	host := in.PE.DefaultContext()
	if stream != 0 {
		done, err := host.Admit(call, t, reading, func() (bool, error) {
			symmetric, local := t.Dest, t.Source
			if reading {
				symmetric, local = local, symmetric
			}
			for _, segment := range []memory.Segment{memory.Device, memory.DeviceHost} {
				if heap := in.PE.DeviceHeap(segment); heap != nil {
					if offset := uint64(uintptr(symmetric) - heap.Layout().Base); offset < heap.Layout().Capacity {
						return enqueue(heap, stream, t.PE, offset, local, t.Block)
					}
				}
			}
			return false, nil
		})
		if done || err != nil {
			return err
		}
	}
	move := host.Put
	if reading {
		move = host.Get
	}
	return in.operate(call, stream, func() error { return move(call, t) })
}

// Signal sets or adds to a PE's signal in a stream's order.
func (in *Instance) Signal(call diag.Call, stream device.Stream, word unsafe.Pointer, value int32, op, pe int) error {
	signal := impl.Signal{Word: word, Value: uint64(uint32(value)), Op: op, Width: 4}
	return in.operate(call, stream, func() error { return in.PE.DefaultContext().PutSignal(call, bytes(nil, nil, 0, pe), signal) })
}

// Wait holds a stream until one of this PE's signals meets a condition.
func (in *Instance) Wait(call diag.Call, stream device.Stream, word unsafe.Pointer, comparison impl.Comparison, value int32) error {
	return in.operate(call, stream, func() error {
		_, err := in.PE.Watch(call, &impl.Watch{Words: word, Count: 1, Element: memory.Int32, Comparison: comparison, Values: unsafe.Pointer(&value)})
		return err
	})
}

// Quiet holds a stream until the host's transfers are complete. Those of the stream itself always are.
func (in *Instance) Quiet(call diag.Call, stream device.Stream) error {
	return in.operate(call, stream, func() error { return nil })
}

// operate runs work in a stream's order, with all transfers complete before and after it. To CANN, no stream means the
// one of the host's own calls, so then it runs at once.
func (in *Instance) operate(call diag.Call, stream device.Stream, work func() error) error {
	completed := func() error {
		in.PE.DefaultContext().Quiet(call)
		defer in.PE.DefaultContext().Quiet(call)
		return work()
	}
	if stream == 0 {
		return completed()
	}
	return in.enqueue(call, stream, completed)
}

// BarrierOnStream is Barrier in a stream's order. Here no stream means ACL's default one.
func (in *Instance) BarrierOnStream(call diag.Call, stream device.Stream, number TeamNumber) error {
	t, err := in.team(number)
	if err != nil {
		return unlessNoTeam(number, err)
	}
	t.pending.Add(1)
	return in.enqueue(call, stream, func() error {
		defer t.pending.Add(-1)
		t.turn.Lock()
		defer t.turn.Unlock()
		return t.streams.Barrier(&collective.Call{Call: call})
	})
}

// enqueue makes a stream wait for work that the host does when the stream gets there. A failure must end the job.
func (in *Instance) enqueue(call diag.Call, stream device.Stream, work func() error) error {
	run := in.PE.Delegate(call, work)
	in.pending.Add(1)
	return in.PE.DeviceHeap(memory.Device).OnStream(stream, func(context.Context) {
		defer func() {
			if fault := recover(); fault != nil {
				in.PE.Fail(call, fmt.Errorf("internal error: %v. Please report it", fault))
			}
		}()
		run()
		in.pending.Add(-1)
	})
}

// awaitStreams has a limit because a stream that has failed or been destroyed never gets to its work.
func (in *Instance) awaitStreams(call diag.Call, pending *atomic.Int64) {
	start := time.Now()
	in.PE.Await(call, "waiting for its streams to get through the calls put on them", func() bool {
		left := pending.Load()
		if left > 0 && time.Since(start) > in.patience {
			in.PE.Fail(call, fmt.Errorf("calls on streams are still pending after control_operation_timeout (%v): %d of them. "+
				"Synchronise those streams first, and check their status", in.patience, left))
		}
		return left == 0
	})
}
