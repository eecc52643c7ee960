package collective

import (
	"math/bits"

	"goshmem/impl/memory"
)

// Layout places the groups' state in the control area. It is the same on every PE of a job.
//
// A directory of active sets comes first, then places of one size, which are handed out in order. Each group that the
// PE is in has one as its slot, and some groups have a run of them as scratch.
type Layout struct {
	start, slotSize       uint64
	tableAt               uint64 // within a slot
	slots                 uint64 // at most
	scratches, scratchRun uint64 // how many groups can have scratch, and the places that each takes
}

const (
	mostSlots, ampleSlots, fewestSlots = 1 << 14, 1 << 9, 16
	directoryEntries                   = 2 * mostSlots

	// A slot starts with the number of the last meeting entered and the mark of a call in progress. The relays'
	// counters have cache lines of their own.
	enteredAt, busyAt, readyAt, doneAt, boxesAt = 0, 8, 128, 192, 4096
)

// NewLayout lays the state out from start on, in a small part of the room that it shares with the heap. Hosts tells
// each PE's host.
func NewLayout(start, room uint64, hosts []int, cellSize int) Layout {
	onHost, cells := map[int]int{}, 0
	for _, host := range hosts {
		if onHost[host]%cellSize == 0 {
			cells++
		}
		onHost[host]++
	}
	pairs := uint64(arrivalBox + 1)
	if cells > 1 {
		pairs = uint64(firstRoundBox + bits.Len(uint(cells)) - 1)
	}
	l := Layout{start: start, tableAt: boxesAt + 2*boxSize*pairs}
	l.slotSize = memory.AlignUp(l.tableAt+uint64(len(hosts))*offerSize, 4096)
	l.slots = max(room/8/l.slotSize, min(room/2/l.slotSize, ampleSlots))
	l.slots = min(max(l.slots, fewestSlots), mostSlots)
	if len(onHost) == 1 {
		return l
	}
	scratchSize := 2 * wideCapacity * (pairs - foldBox)
	if len(onHost) < len(hosts) { // a group has relays or goes wide, never both
		scratchSize = max(scratchSize, banks*bankSize)
	}
	l.scratchRun = (scratchSize + l.slotSize - 1) / l.slotSize
	l.scratches = min(room/16/l.slotSize, unknownSlot-l.slots) / l.scratchRun
	return l
}

// End is the offset just past the last place.
func (l Layout) End() uint64 { return l.slotAt(l.slots + l.scratches*l.scratchRun) }

func (l Layout) slotAt(place uint64) uint64 { return l.start + 8*directoryEntries + place*l.slotSize }
