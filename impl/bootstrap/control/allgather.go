package control

import (
	"fmt"

	"goshmem/impl/diag"
)

// Allgather collects one Contribution from each PE, round after round. Its methods return the answers to send.
type Allgather struct {
	size      int
	offers    merger
	left      map[int]string // why, by rank
	published directories
}

// NewAllgather serves size PEs.
func NewAllgather(size int) *Allgather {
	return &Allgather{size: size, left: map[int]string{}}
}

// Offer takes the contributions of a PE, or of a Branch's PEs.
func (a *Allgather) Offer(data []byte) ([]Message, error) {
	if err := a.offers.add(data, a.size); err != nil {
		return nil, err
	}
	if len(a.offers.arrived) < a.size {
		return a.failIfIncomplete(), nil
	}
	all := a.offers.take()
	answer := Message{Kind: Gathered, Rank: Everyone}
	if all.published != nil {
		answer.Number = a.published.publish(all.published.ByRank(a.size), all.holds)
	}
	all.published, all.holds = nil, nil
	answer.Data = all.encode()
	if len(answer.Data) > MaxResult {
		answer = Message{Kind: Failed, Rank: Everyone, Data: []byte("the PEs' start-up data exceed 2 GiB in all")}
	}
	return []Message{answer}, nil
}

// Remove notes that a PE will offer nothing more.
func (a *Allgather) Remove(rank int, reason string) []Message {
	if _, known := a.left[rank]; !known {
		a.left[rank] = reason
	}
	return a.failIfIncomplete()
}

// late fails the round for all, naming those who are missing, because a PE has waited for it for some milliseconds.
func (a *Allgather) late(rank, milliseconds int) []Message {
	if !a.waits(rank) { // its answer is on the way
		return nil
	}
	missing := NamePEs(a.size, func(other int) bool { return !a.waits(other) })
	return []Message{{Kind: Late, Rank: Everyone, Number: milliseconds, Data: []byte(missing)}}
}

// waits says whether a PE has arrived in the present round.
func (a *Allgather) waits(rank int) bool { return a.offers.has(rank) }

// failIfIncomplete fails the round if it waits for a PE that has left.
func (a *Allgather) failIfIncomplete() []Message {
	if len(a.offers.arrived) == 0 {
		return nil
	}
	first := a.size
	for rank := range a.left {
		if !a.waits(rank) {
			first = min(first, rank)
		}
	}
	if first == a.size {
		return nil
	}
	return a.fail(fmt.Sprintf("PE %d %s", first, a.left[first]))
}

func (a *Allgather) fail(reason string) (answers []Message) {
	for _, rank := range a.offers.take().values.PEs() {
		answers = append(answers, Message{Kind: Failed, Rank: rank, Data: []byte(reason)})
	}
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
