package control

import (
	"cmp"
	"slices"
)

// merger combines the sheets of different PEs. The zero value is empty.
type merger struct {
	arrived           map[int]bool
	values, published classes
	least             []uint64
	holds             []int
	groups            map[string]classes
}

// classes is a Table that grows: the PEs by their value.
type classes map[string][]int

func (c classes) with(t Table) classes {
	if c == nil {
		c = classes{}
	}
	for _, class := range t {
		c[string(class.Value)] = append(c[string(class.Value)], class.PEs...)
	}
	return c
}

func (c classes) table() (t Table) {
	for value, pes := range c {
		slices.Sort(pes)
		t = append(t, Class{[]byte(value), pes})
	}
	slices.SortFunc(t, func(a, b Class) int { return cmp.Compare(a.PEs[0], b.PEs[0]) })
	return t
}

// add takes the data of an Offer, unless it is malformed or speaks for a PE that has arrived already.
func (m *merger) add(data []byte, size int) error {
	s, err := decodeSheet(data, size)
	pes := s.values.PEs()
	if err != nil || len(pes) == 0 || slices.ContainsFunc(pes, m.has) {
		return ErrMalformed
	}
	if m.arrived == nil {
		m.arrived, m.groups = map[int]bool{}, map[string]classes{}
	}
	for _, pe := range pes {
		m.arrived[pe] = true
	}
	m.values = m.values.with(s.values)
	m.published = m.published.with(s.published)
	for name, t := range s.groups {
		m.groups[name] = m.groups[name].with(t)
	}
	m.least = append(m.least, s.least[min(len(m.least), len(s.least)):]...)
	for i, n := range s.least {
		m.least[i] = min(m.least[i], n)
	}
	m.holds = append(m.holds, s.holds...)
	slices.Sort(m.holds)
	m.holds = slices.Compact(m.holds)
	return nil
}

func (m *merger) has(pe int) bool { return m.arrived[pe] }

// take returns all that has been added, and empties the merger.
func (m *merger) take() sheet {
	s := sheet{values: m.values.table(), published: m.published.table(), least: m.least, holds: m.holds, groups: map[string]Table{}}
	for name, group := range m.groups {
		s.groups[name] = group.table()
	}
	*m = merger{}
	return s
}
