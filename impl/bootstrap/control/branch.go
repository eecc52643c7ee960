package control

import "time"

// BatchDelay is how long a Branch may hold offers. The coordinator must hear of them even if some PE never comes, so that it
// can fail the round or name the missing.
const BatchDelay = 100 * time.Millisecond

// Branch is an inner node of a tree between the PEs and their coordinator. It merges its subtree's offers, and answers
// repeated lookups. It does no input or output and has no clock. It is not safe for concurrent use.
type Branch struct {
	size, below int

	held      merger
	heldBytes int
	passed    int // offers of the present round that have gone up

	pages  map[Page]Message // since the last round, which bounds their memory
	askers map[Page][]int   // of the pages that are on their way
}

// NewBranch serves a subtree with some of a job's PEs.
func NewBranch(size, below int) *Branch {
	return &Branch{size: size, below: below, pages: map[Page]Message{}, askers: map[Page][]int{}}
}

// Shrink notes that some PEs will not be in the subtree after all. Holds may be true afterwards, as after Up.
func (b *Branch) Shrink(pes int) { b.below -= pes }

// Up takes any message from below, and returns those for the parent and those for the PEs that their ranks name.
func (b *Branch) Up(m Message) (up, down []Message) {
	switch {
	case m.Kind == Lookup:
		return b.lookUp(m)
	case m.Kind == Offer && m.Number == 0: // those of an elastic job have an epoch
		return b.offer(m), nil
	case b.held.has(m.Rank): // a PE's messages keep their order
		up = b.Flush()
	}
	return append(up, m), nil
}

func (b *Branch) offer(m Message) (up []Message) {
	if b.heldBytes+len(m.Data) > MaxValue/2 { // merging can lengthen the lists of ranks
		up = b.Flush()
	}
	if b.held.add(m.Data, b.size) != nil {
		return append(append(up, b.Flush()...), m) // for the coordinator to report
	}
	b.heldBytes += len(m.Data)
	if b.passed+len(b.held.arrived) >= b.below {
		up = append(up, b.Flush()...)
	}
	return up
}

// Holds reports whether Flush has to be called within BatchDelay.
func (b *Branch) Holds() bool { return len(b.held.arrived) > 0 }

// Flush returns what has been held back from the parent.
func (b *Branch) Flush() []Message {
	if !b.Holds() {
		return nil
	}
	b.passed += len(b.held.arrived)
	b.heldBytes = 0
	s := b.held.take()
	return []Message{{Kind: Offer, Rank: s.values[0].PEs[0], Data: s.encode()}}
}

func (b *Branch) lookUp(m Message) (up, down []Message) {
	page := PageOf(m)
	if found, known := b.pages[page]; known {
		found.Rank = m.Rank
		return nil, []Message{found}
	}
	b.askers[page] = append(b.askers[page], m.Rank)
	if len(b.askers[page]) > 1 {
		return nil, nil
	}
	return []Message{m}, nil
}

// Down takes any message from the parent, and returns those for the PEs that their ranks name.
func (b *Branch) Down(m Message) (down []Message) {
	switch m.Kind {
	case Gathered:
		b.passed = 0
		clear(b.pages)
	case Found:
		page := PageOf(m)
		b.pages[page] = m
		for _, m.Rank = range b.askers[page] {
			down = append(down, m)
		}
		delete(b.askers, page)
		return down
	}
	return []Message{m}
}
