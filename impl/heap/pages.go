package heap

import (
	"math/bits"
	"os"

	"goshmem/impl/memory"
)

var pageSize = uint64(os.Getpagesize())

// Pages is a set of a heap's pages. The zero value is empty.
type Pages struct {
	words []uint64
	count uint64
}

// Bytes is the size of the set's pages.
func (p *Pages) Bytes() uint64 { return p.count * pageSize }

// WholePages returns the pages that lie within a range, as a block that may be empty.
func WholePages(block Block) Block {
	first, end := memory.AlignUp(block.Offset, pageSize), (block.Offset+block.Size)&^(pageSize-1)
	return Block{first, end - min(first, end)}
}

// masks yields the bits for the pages that a block touches, by word.
func masks(block Block) func(yield func(word, mask uint64) bool) {
	return func(yield func(word, mask uint64) bool) {
		shift := bits.TrailingZeros64(pageSize)
		page, end := block.Offset>>shift, (block.Offset+block.Size+pageSize-1)>>shift
		for block.Size > 0 && page < end {
			count := min(end-page, 64-page%64)
			if !yield(page/64, ^uint64(0)>>(64-count)<<(page%64)) {
				return
			}
			page += count
		}
	}
}

// Missing is the size of the pages that a block touches and the set lacks.
func (p *Pages) Missing(block Block) uint64 {
	var count int
	for word, mask := range masks(block) {
		if word < uint64(len(p.words)) {
			mask &^= p.words[word]
		}
		count += bits.OnesCount64(mask)
	}
	return uint64(count) * pageSize
}

// Add includes the pages that a block touches.
func (p *Pages) Add(block Block) {
	for word, mask := range masks(block) {
		if have := uint64(len(p.words)); word >= have {
			p.words = append(p.words, make([]uint64, word+1-have)...)
		}
		p.count += uint64(bits.OnesCount64(mask &^ p.words[word]))
		p.words[word] |= mask
	}
}

// Remove takes out the pages that lie within a block.
func (p *Pages) Remove(block Block) {
	for word, mask := range masks(WholePages(block)) {
		if word >= uint64(len(p.words)) {
			return
		}
		p.count -= uint64(bits.OnesCount64(mask & p.words[word]))
		p.words[word] &^= mask
	}
}
