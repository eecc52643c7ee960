package check

import (
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/wait"
	_ "goshmem/tests/harness/seeded"
)

// logContext lists the operands of the atomics that reach it, and a 0 for each fence. The scheduler's lock guards it.
type logContext struct {
	route.Context
	log []uint64
}

func (l *logContext) Post(_ int, _ memory.Address, op memory.Atomic, _ unsafe.Pointer) error {
	l.log = append(l.log, op.Operand)
	return nil
}

func (l *logContext) Fence() error {
	l.log = append(l.log, 0)
	return nil
}

func (l *logContext) Quiet([]int) error { return nil }

func newContext(seed int) (Context, func() []uint64) {
	inner, scheduler := &logContext{}, NewScheduler(route.NewRouter(0, 3, &wait.Waiter{}), seed, nil)
	scheduler.sites[0] = &site{batches: 1000} // a well-worn line, with short delays
	return scheduler.NewContext(inner), func() []uint64 {
		scheduler.mu.Lock()
		defer scheduler.mu.Unlock()
		return slices.Clone(inner.log)
	}
}

func TestFencesAndQuietsHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		context, log := newContext(rapid.Int().Draw(t, "seed"))
		type sent struct{ pe, fences int }
		operations, fences := map[uint64]sent{}, 0
		t.Repeat(map[string]func(*rapid.T){
			"post": func(t *rapid.T) {
				pe, id := rapid.IntRange(0, 2).Draw(t, "pe"), uint64(len(operations)+1)
				operations[id] = sent{pe, fences}
				require.NoError(t, context.Post(pe, memory.Address{Segment: memory.Heap}, memory.Atomic{Operand: id}, nil))
			},
			"fence": func(t *rapid.T) {
				fences++
				require.NoError(t, context.Fence())
			},
			"quiet": func(t *rapid.T) {
				pe := rapid.IntRange(0, 2).Draw(t, "pe")
				require.NoError(t, context.Quiet([]int{pe}))
				for id, o := range operations {
					require.True(t, o.pe != pe || slices.Contains(log(), id))
				}
			},
		})
		arrived := func() int { return len(slices.DeleteFunc(log(), func(id uint64) bool { return id == 0 })) }
		require.Eventually(t, func() bool { return arrived() == len(operations) }, time.Minute, time.Millisecond, "with no further call")
		order := log()
		for i, early := range order {
			for k, late := range order[i:] {
				if a, b := operations[early], operations[late]; early != 0 && late != 0 && a.pe == b.pe && a.fences != b.fences {
					require.Less(t, a.fences, b.fences)
					require.Contains(t, order[i:i+k], uint64(0), "the real context needs the fence too")
				}
			}
		}
	})
}

func TestTheSeedDecidesTheOrder(t *testing.T) {
	order := func(seed int) []uint64 {
		context, log := newContext(seed)
		context.scheduler.napping = true // keeps the timer out
		for id := range uint64(20) {
			require.NoError(t, context.Post(1, memory.Address{Segment: memory.Heap}, memory.Atomic{Operand: id + 1}, nil))
		}
		require.NoError(t, context.Quiet(nil))
		return log()
	}
	require.Equal(t, order(1), order(1))
	require.NotEqual(t, order(1), order(2))
	require.False(t, slices.IsSorted(order(1)))
}

func TestSpareRoomPaysForTheMargins(t *testing.T) {
	const limit = 1 << 14
	for _, size := range []uint64{heap.Grain, 1024, limit / 2} {
		h, count := NewHeap(0, limit, limit), uint64(0)
		for _, ok := h.Allocate(size, size); ok; _, ok = h.Allocate(size, size) {
			count++
		}
		require.Equal(t, limit/size, count)
	}
}

func TestHeapAcceptsExactlyItsBlocks(t *testing.T) {
	const limit = 1 << 14
	rapid.Check(t, func(t *rapid.T) {
		h, sizes := NewHeap(0, limit, 0), rapid.Uint64Range(1, 2000)
		var live []heap.Block
		verify := func(offset, n uint64) error {
			return h.Verify("dest", memory.Address{Segment: memory.Heap, Offset: offset}, n)
		}
		pick := func(t *rapid.T) int {
			if len(live) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(live)-1).Draw(t, "block")
		}
		t.Repeat(map[string]func(*rapid.T){
			"allocate": func(t *rapid.T) {
				if block, ok := h.Allocate(sizes.Draw(t, "size"), 0); ok {
					live = append(live, block)
				}
			},
			"resize": func(t *rapid.T) {
				i := pick(t)
				live[i], _ = h.Resize(live[i], sizes.Draw(t, "size"))
			},
			"free": func(t *rapid.T) {
				i := pick(t)
				h.Free(live[i])
				require.ErrorContains(t, verify(live[i].Offset, 1), "was freed")
				live = slices.Delete(live, i, i+1)
			},
			"": func(t *rapid.T) {
				for _, block := range live {
					require.LessOrEqual(t, block.End(), uint64(limit))
					require.NoError(t, verify(block.Offset, block.Size))
					require.ErrorContains(t, verify(block.Offset, block.Size+1), "runs 1 past its end")
					require.ErrorContains(t, verify(block.End(), 1), "past its end")
				}
			},
		})
		for _, block := range live {
			h.Free(block)
		}
		require.Zero(t, h.Live())
		_, ok := h.Allocate(limit, 0)
		require.True(t, ok, "margins and freed blocks must not shrink the heap")
	})
}
