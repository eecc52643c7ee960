package impl

import (
	"fmt"
	"math"

	"goshmem/impl/collective"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
)

// claim is one PE's side of an allocation.
type claim struct {
	segment  memory.Segment
	block    heap.Block
	shortage error // why the PE has no block
}

// A PE with a shortage votes with its rank, and the least vote decides.
const (
	needsCredit = math.MaxInt64 - 1
	hasBlock    = math.MaxInt64
)

// settle is the barrier that ends an allocation. It reports whether every PE has its block. Once there is memory for
// the block, fill gives it its content.
func (pe *PE) settle(meeting *collective.Call, c claim, fill func()) (bool, error) {
	mine := pe.take(&c, fill)
	pe.defaultContext.lane.Quiet(nil)
	least, err := pe.world.group.Least(meeting, mine)
	for _, lastResort := range [...]bool{false, true} {
		if err != nil || least != needsCredit {
			break
		}
		if lastResort {
			pe.releaseFreePages()
		}
		var shortage error
		if shortage, err = pe.review(meeting, c.block); err != nil {
			break
		}
		if lastResort {
			c.shortage = shortage
		}
		if mine == needsCredit {
			mine = pe.take(&c, fill)
		}
		least, err = pe.world.group.Least(meeting, mine)
	}
	if err != nil || least == hasBlock {
		return err == nil, err
	}
	if least == int64(pe.rank) {
		pe.options.Print(meeting.Explain(pe.rank, fmt.Errorf("returns NULL for %d bytes: %w", uint64(meeting.Arguments[0]), c.shortage)))
	}
	return false, pe.world.group.Run(meeting) // or a PE that gives up on NULL could end the job before the reason is out
}

// take makes a block ready for use if it can, and returns the PE's vote.
func (pe *PE) take(c *claim, fill func()) int64 {
	if c.shortage != nil {
		return int64(pe.rank)
	}
	if c.segment == memory.Heap && !pe.charge(c.block) {
		return needsCredit
	}
	fill()
	pe.cover(c.segment, c.block)
	return hasBlock
}
