package control

import (
	"fmt"

	"goshmem/impl/diag"
)

// Gathering collects one value from each PE, round after round. Its methods return the answers to send.
type Gathering struct {
	values  [][]byte // nil for a PE that has not arrived
	arrived int
	left    map[int]string // why, by rank
}

// NewGathering serves size PEs.
func NewGathering(size int) *Gathering {
	return &Gathering{values: make([][]byte, size), left: map[int]string{}}
}

// Offer takes a PE's value.
func (g *Gathering) Offer(rank int, value []byte) []Message {
	if !g.Waits(rank) {
		g.arrived++
	}
	g.values[rank] = append([]byte{}, value...)
	if g.arrived < len(g.values) {
		return g.doomed()
	}
	packed := Pack(g.values)
	if len(packed) > MaxResult {
		return g.fail("the PEs' start-up data exceed 2 GiB in all")
	}
	clear(g.values)
	g.arrived = 0
	return []Message{{Kind: Gathered, Rank: Everyone, Data: packed}}
}

// Leave notes that a PE will offer nothing more. The reason completes a sentence that begins "PE 3".
func (g *Gathering) Leave(rank int, reason string) []Message {
	if _, known := g.left[rank]; !known {
		g.left[rank] = reason
	}
	return g.doomed()
}

// Late fails the round for all, naming those who are missing, because a PE has waited for it for some milliseconds.
func (g *Gathering) Late(rank, milliseconds int) []Message {
	if !g.Waits(rank) { // its answer is on the way
		return nil
	}
	missing := NamePEs(len(g.values), func(other int) bool { return !g.Waits(other) })
	return []Message{{Kind: Late, Rank: Everyone, Number: milliseconds, Data: []byte(missing)}}
}

// Waits says whether a PE has arrived in the present round.
func (g *Gathering) Waits(rank int) bool { return g.values[rank] != nil }

// doomed fails the round if it waits for a PE that has left.
func (g *Gathering) doomed() []Message {
	if g.arrived == 0 {
		return nil
	}
	first := len(g.values)
	for rank := range g.left {
		if !g.Waits(rank) {
			first = min(first, rank)
		}
	}
	if first == len(g.values) {
		return nil
	}
	return g.fail(fmt.Sprintf("PE %d %s", first, g.left[first]))
}

func (g *Gathering) fail(reason string) (answers []Message) {
	for rank := range g.values {
		if g.Waits(rank) {
			answers = append(answers, Message{Kind: Failed, Rank: rank, Data: []byte(reason)})
		}
	}
	clear(g.values)
	g.arrived = 0
	return answers
}

// NamePEs is diag.PEs for the ranks below size that are chosen. It is empty if none is.
func NamePEs(size int, chosen func(rank int) bool) string {
	var pes []int
	for rank := range size {
		if chosen(rank) {
			pes = append(pes, rank)
		}
	}
	if pes == nil {
		return ""
	}
	return diag.PEs(pes)
}
