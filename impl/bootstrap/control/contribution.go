package control

import "slices"

// Contribution is a PE's part in a round. Equal values travel once, so a round in which the PEs agree costs each of
// them a few bytes, whatever the size of the job.
type Contribution struct {
	Value     []byte            // for all PEs
	Least     []uint64          // all PEs get the least of each
	Groups    map[string][]byte // a value for the PEs that name the same group
	Published []byte            // stays with the coordinator, in a directory from which PEs fetch pages
	Holds     []int             // the earlier directories that the PE still uses; a round that publishes drops the rest
}

// Result is what a PE gets from a round.
type Result struct {
	Values    Table
	Least     []uint64
	Groups    map[string]Table // at least its own
	Directory int              // the number of the one that the round has published, or 0
}

// Table holds some PEs' values, each distinct one once, in the order of their lowest PEs.
type Table []Class

// Class is a value and the PEs that have given it, in order.
type Class struct {
	Value []byte
	PEs   []int
}

// PEs lists the table's, in order.
func (t Table) PEs() (pes []int) {
	for _, class := range t {
		pes = append(pes, class.PEs...)
	}
	slices.Sort(pes)
	return pes
}

// ByRank returns the value of each PE of a job. Equal values share their memory.
func (t Table) ByRank(size int) [][]byte {
	values := make([][]byte, size)
	for _, class := range t {
		for _, pe := range class.PEs {
			values[pe] = class.Value
		}
	}
	return values
}

// Encode returns the data of a PE's Offer.
func (c Contribution) Encode(rank int) []byte { return c.sheet(rank).encode() }

// Alone is the result in a job of one PE.
func (c Contribution) Alone() Result {
	s := c.sheet(0)
	return Result{Values: s.values, Least: s.least, Groups: s.groups}
}

func (c Contribution) sheet(rank int) sheet {
	alone := func(value []byte) Table { return Table{{value, []int{rank}}} }
	s := sheet{values: alone(c.Value), least: c.Least, groups: map[string]Table{}, holds: c.Holds}
	for name, value := range c.Groups {
		s.groups[name] = alone(value)
	}
	if c.Published != nil {
		s.published = alone(c.Published)
	}
	return s
}

// DecodeResult reads a Gathered message in a job of some size.
func DecodeResult(m Message, size int) (Result, error) {
	s, err := decodeSheet(m.Data, size)
	if err == nil && s.values.count() != size {
		err = ErrMalformed
	}
	return Result{Values: s.values, Least: s.least, Groups: s.groups, Directory: m.Number}, err
}

func (t Table) count() (pes int) {
	for _, class := range t {
		pes += len(class.PEs)
	}
	return pes
}
