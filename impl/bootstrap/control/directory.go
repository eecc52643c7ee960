package control

import (
	"encoding/binary"
	"maps"
	"slices"
)

// PageSize is the number of PEs whose published values travel together.
const PageSize = 32

// Page names the published values of the PEs from Number × PageSize on.
type Page struct{ Directory, Number int }

const pageHeader = 4 // the directory's number

// Lookup is the message that asks for the page.
func (p Page) Lookup() Message {
	return Message{Kind: Lookup, Number: p.Number, Data: binary.LittleEndian.AppendUint32(nil, uint32(p.Directory))}
}

// PageOf returns the page that a Lookup or a Found is about. Its directory is 0 if the message is malformed.
func PageOf(m Message) Page {
	if len(m.Data) < pageHeader {
		return Page{}
	}
	return Page{int(binary.LittleEndian.Uint32(m.Data)), m.Number}
}

// PageValues returns those of a Found, in a job of some size.
func PageValues(m Message, size int) ([][]byte, error) {
	page := PageOf(m)
	if page.Directory == 0 || page.Number < 0 || page.Number*PageSize >= size {
		return nil, ErrMalformed
	}
	return Unpack(m.Data[pageHeader:], min(PageSize, size-page.Number*PageSize))
}

// directories holds what the PEs have published.
type directories struct {
	last   int
	values map[int][][]byte // by the directory's number, then by rank
}

// publish returns the new directory's number, and drops the earlier ones that no PE holds.
func (d *directories) publish(values [][]byte, held []int) int {
	if d.values == nil {
		d.values = map[int][][]byte{}
	}
	maps.DeleteFunc(d.values, func(number int, _ [][]byte) bool { return !slices.Contains(held, number) })
	d.last++
	d.values[d.last] = values
	return d.last
}

// find answers a Lookup. A page that does not exist comes without values.
func (d *directories) find(rank int, lookup Message) Message {
	page := PageOf(lookup)
	found := page.Lookup()
	found.Kind, found.Rank = Found, rank
	if values, first := d.values[page.Directory], page.Number*PageSize; first >= 0 && first < len(values) {
		found.Data = append(found.Data, Pack(values[first:min(first+PageSize, len(values))])...)
	}
	return found
}
