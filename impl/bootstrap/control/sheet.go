package control

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

// sheet is the contributions of any number of PEs, as Offer and Gathered carry them. On the wire all numbers are
// varints, and lists and texts follow their lengths.
type sheet struct {
	values, published Table
	least             []uint64
	holds             []int
	groups            map[string]Table
}

func (s sheet) encode() []byte {
	var groups [][]byte
	for _, name := range slices.Sorted(maps.Keys(s.groups)) {
		groups = append(groups, encodeGroup(name, s.groups[name]))
	}
	return appendGroups(s.encodeCommon(), groups)
}

// encodeCommon writes all but the groups.
func (s sheet) encodeCommon() []byte {
	data := appendTable(nil, s.values)
	data = appendTable(data, s.published)
	data = appendNumbers(data, s.least)
	return appendNumbers(data, s.holds)
}

func encodeGroup(name string, t Table) []byte { return appendTable(appendText(nil, []byte(name)), t) }

func appendGroups(data []byte, groups [][]byte) []byte {
	data = appendNumber(data, len(groups))
	for _, group := range groups {
		data = append(data, group...)
	}
	return data
}

func appendNumber[N int | uint64](data []byte, n N) []byte {
	return binary.AppendUvarint(data, uint64(n))
}

func appendText(data, text []byte) []byte { return append(appendNumber(data, len(text)), text...) }

func appendNumbers[N int | uint64](data []byte, numbers []N) []byte {
	data = appendNumber(data, len(numbers))
	for _, n := range numbers {
		data = appendNumber(data, n)
	}
	return data
}

func appendTable(data []byte, t Table) []byte {
	data = appendNumber(data, len(t))
	for _, class := range t {
		data = appendRanks(appendText(data, class.Value), class.PEs)
	}
	return data
}

// appendRanks writes ascending ranks as arithmetic progressions, since launchers place PEs in blocks or in turns. Each
// is its length, the ranks skipped before it, and for more than one rank its stride. A length of 0 ends the list.
func appendRanks(data []byte, ranks []int) []byte {
	for next := 0; len(ranks) > 0; {
		length := min(2, len(ranks))
		stride := ranks[length-1] - ranks[0]
		for length < len(ranks) && ranks[length]-ranks[length-1] == stride {
			length++
		}
		data = appendNumber(appendNumber(data, length), ranks[0]-next)
		if length > 1 {
			data = appendNumber(data, stride)
		}
		next, ranks = ranks[length-1]+1, ranks[length:]
	}
	return append(data, 0)
}

// maxGroups is how many groups a PE may name in one round.
const maxGroups = 4

// sheetReader returns zeros after its first failure.
type sheetReader struct {
	data      []byte
	size      int // of the job
	ranksLeft int // bounds the memory that a few bytes can ask for
	failed    bool
}

// decodeSheet returns values that share the memory of data. No table has a PE twice.
func decodeSheet(data []byte, size int) (sheet, error) {
	r := sheetReader{data: data, size: size, ranksLeft: (2 + maxGroups) * size}
	s := sheet{values: r.table(), published: r.table(), groups: map[string]Table{}}
	for range r.length() {
		s.least = append(s.least, r.number(math.MaxUint64))
	}
	for range r.length() {
		s.holds = append(s.holds, int(r.number(math.MaxInt32)))
	}
	for range r.length() {
		name := string(r.text())
		s.groups[name] = r.table()
	}
	if r.failed || len(r.data) > 0 {
		return sheet{}, ErrMalformed
	}
	return s, nil
}

func (r *sheetReader) require(condition bool) bool {
	if !condition {
		r.failed, r.data = true, nil
	}
	return !r.failed
}

func (r *sheetReader) number(most uint64) uint64 {
	n, used := binary.Uvarint(r.data)
	if !r.require(used > 0 && n <= most) {
		return 0
	}
	r.data = r.data[used:]
	return n
}

// length reads that of a list whose elements take a byte at least.
func (r *sheetReader) length() int {
	n := int(r.number(MaxResult))
	if !r.require(n <= len(r.data)) {
		return 0
	}
	return n
}

func (r *sheetReader) text() []byte {
	n := r.length()
	text := r.data[:n:n]
	r.data = r.data[n:]
	return text
}

func (r *sheetReader) table() (t Table) {
	for n := r.length(); n > 0 && !r.failed; n-- {
		class := Class{Value: r.text(), PEs: r.ranks()}
		r.require(len(class.PEs) > 0)
		t = append(t, class)
	}
	if len(t) > 1 {
		r.require(len(slices.Compact(t.PEs())) == t.count())
	}
	return t
}

func (r *sheetReader) ranks() (ranks []int) {
	upToSize := func() int { return int(r.number(uint64(r.size))) }
	for next := 0; ; {
		length := upToSize()
		if length == 0 {
			return ranks
		}
		first, stride := next+upToSize(), 1
		if length > 1 {
			stride = upToSize()
		}
		next = first + (length-1)*stride + 1
		r.ranksLeft -= length
		if !r.require(stride > 0 && next <= r.size && r.ranksLeft >= 0) {
			return nil
		}
		ranks = slices.Grow(ranks, length)
		for rank := first; rank < next; rank += stride {
			ranks = append(ranks, rank)
		}
	}
}
