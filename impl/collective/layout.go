package collective

import (
	"math/bits"

	"goshmem/impl/memory"
)

// Layout units the groups' state in the control area. It is the same on every PE of a job.
//
// A directory of active sets comes first, then units of one size, which are handed out in order. Each group that the
// PE is in has one as its slot, some groups have a run of them as scratch, and some calls a run as their window.
type Layout struct {
	start, slotSize       uint64
	tableAt, spareAt      uint64 // within a slot; the spare room stands in for a window
	slots                 uint64 // at most
	scratches, scratchRun uint64 // how many groups can have scratch, and the units that each takes
	windows, windowRun    uint64 // the same for the windows of calls
}

const (
	mostSlots, ampleSlots, fewestSlots = 1 << 14, 1 << 9, 16
	mostWindows                        = 16
	directoryEntries                   = 2 * mostSlots

	// A slot starts with the number of the last round entered and the mark of a call in progress. The aggregators'
	// counters have cache lines of their own.
	enteredAt  = 0
	busyAt     = 8
	readyAt    = 128
	doneAt     = 192
	messagesAt = 4096
)

// NewLayout lays the state out from start on, in a small part of the room that it shares with the heap. Hosts tells
// each PE's host.
func NewLayout(start, room uint64, hosts []int, subgroupSize int) Layout {
	onHost, subgroups := map[int]int{}, 0
	for _, host := range hosts {
		if onHost[host]%subgroupSize == 0 {
			subgroups++
		}
		onHost[host]++
	}
	pairs := uint64(arrivalPair + 1)
	if subgroups > 1 {
		pairs = uint64(firstDoublingPair + bits.Len(uint(subgroups)) - 1)
	}
	l := Layout{start: start, tableAt: messagesAt + 2*messageSize*pairs}
	l.spareAt = memory.AlignUp(l.tableAt+uint64(len(hosts))*descriptorSize, cacheLine)
	leastWindow := windowBanks * largestElement * uint64(len(hosts))
	l.slotSize = memory.AlignUp(l.spareAt+leastWindow, 4096)
	l.slots = max(room/8/l.slotSize, min(room/2/l.slotSize, ampleSlots))
	l.slots = min(max(l.slots, fewestSlots), mostSlots)
	l.windowRun = min(max(windowBanks*remoteBank, 64*leastWindow), room/64) / l.slotSize
	if l.windowRun > 1 {
		l.windows = min(room/32/l.windowSize(), mostWindows)
	}
	if len(onHost) == 1 {
		return l
	}
	scratchSize := 2 * wideCapacity * (pairs - foldPair)
	if len(onHost) < len(hosts) { // a group has aggregators or goes wide, never both
		scratchSize = max(scratchSize, banks*bankSize)
	}
	l.scratchRun = (scratchSize + l.slotSize - 1) / l.slotSize
	l.scratches = min(room/16/l.slotSize, unknownSlot-l.slots-l.windows*l.windowRun) / l.scratchRun
	return l
}

// End is the offset just past the last unit.
func (l Layout) End() uint64 {
	return l.unitAt(l.slots + l.scratches*l.scratchRun + l.windows*l.windowRun)
}

func (l Layout) windowSize() uint64 { return l.windowRun * l.slotSize }

func (l Layout) unitAt(unit uint64) uint64 { return l.start + 8*directoryEntries + unit*l.slotSize }
