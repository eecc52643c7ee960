package impl

import (
	"fmt"
	"math"

	"goshmem/impl/collective"
	"goshmem/impl/config"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/profile"
)

// sizes divides each PE's memory file. It is the same on every PE.
type sizes struct {
	layout                collective.Layout
	controlSize, heapSize uint64
	margins               uint64 // what the checking mode adds to the heap, so that a program which fits still does
	heapRemedy            string // how to get a larger heap
}

// allowance is what the most confined PE of a job may have.
type allowance struct {
	backing   uint64 // of memory
	addresses uint64 // for each PE that another maps
	file      uint64
}

// chooseSizes fits the library's control area and the heap into an allowance.
func chooseSizes(most allowance, hosts []int, settings *config.Settings) (sizes, error) {
	s := sizes{heapSize: memory.AlignUp(uint64(settings.SymmetricSize), heap.Step), heapRemedy: "Raise SHMEM_SYMMETRIC_SIZE"}
	if settings.Check {
		s.margins = s.heapSize
	}
	var recordSize uint64
	if settings.Profile != "" {
		recordSize = memory.AlignUp(profile.RecordLimit(len(hosts)), heap.Step)
	}
	wanted := max(s.heapSize+s.margins, heap.Step)
	file := min(most.file, math.MaxInt64) &^ (heap.Step - 1)
	spare := file - min(file, wanted+recordSize+heap.Step)
	s.layout = collective.NewLayout(recordAt+recordSize, min(most.addresses, file, spare), hosts, settings.CellSize)
	s.controlSize = memory.AlignUp(s.layout.End(), heap.Step)
	if needed := s.controlSize + wanted; needed > file {
		remedy := "Raise ulimit -f"
		if s.heapSize > heap.Step {
			remedy += ", or lower SHMEM_SYMMETRIC_SIZE"
		}
		return s, fmt.Errorf("a PE's symmetric memory is a file of at least %v, and the limit on files is %v. %s",
			config.Size(needed), config.Size(most.file), remedy)
	}
	if s.heapSize > 0 {
		return s, nil
	}
	s.heapSize = 2 * most.backing // leaves room for the gaps between blocks
	if addresses := most.addresses - min(most.addresses, s.controlSize); addresses < s.heapSize {
		s.heapSize, s.heapRemedy = addresses, "The address space bounds it: raise ulimit -v, or set SHMEM_SYMMETRIC_SIZE"
	}
	if file-s.controlSize < s.heapSize {
		s.heapSize, s.heapRemedy = file-s.controlSize, "It is a file: raise ulimit -f"
	}
	s.heapSize = max(s.heapSize&^(heap.Step-1), heap.Step)
	return s, nil
}
