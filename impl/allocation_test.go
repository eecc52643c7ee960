package impl

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/diag"
	"goshmem/impl/memory"
	"goshmem/impl/symheap"
)

// Garbage would have the collector take processors from PEs that spin.
func TestAllocationMakesNoGarbage(t *testing.T) {
	runJob(t, []int{0}, nil, func(pe *PE) (err error) {
		objects := testing.AllocsPerRun(100, func() {
			block, failure := pe.Allocate(testCall, symheap.Request{Segment: memory.Heap, Size: 4096, Zeroed: true})
			err = errors.Join(err, failure, pe.Free(testCall, block))
		})
		assert.Zero(t, objects)
		return err
	})
}

func TestMovingABlockNeedsMemoryForBothCopies(t *testing.T) {
	runJob(t, []int{0, 0}, nil, func(pe *PE) error {
		block := memory.Pointer(symmetricBytes(pe, 6<<20))
		symmetricBytes(pe, 1) // leaves it no room to grow in place
		pe.Heap.Backing = 10 << 20
		refused, err := pe.Reallocate(testCall, block, 7<<20)
		pe.Heap.Backing = 12<<20 + 64
		moved, later := pe.Reallocate(testCall, block, 7<<20)
		if refused != nil || !diag.IsRefusal(err) || moved == nil {
			return errors.New("the move was not judged by the memory that the copy takes")
		}
		return later
	})
}
