package control

import (
	"maps"
	"slices"
)

// Spread divides a message for everyone among the links that lead to the PEs, so that a group's values reach only its members.
type Spread struct {
	whole    Message
	common   []byte
	groups   [][]byte      // encoded; nil if every link gets the whole
	groupsOf map[int][]int // by PE
}

// NewSpread prepares a message of any kind.
func NewSpread(m Message) Spread {
	spread := Spread{whole: m}
	if m.Kind != Gathered {
		return spread
	}
	s, err := decodeSheet(m.Data, MaxPEs)
	if err != nil || len(s.groups) < 2 { // the PEs report what is malformed
		return spread
	}
	spread.common, spread.groupsOf = slices.Clip(s.encodeCommon()), map[int][]int{}
	for i, name := range slices.Sorted(maps.Keys(s.groups)) {
		spread.groups = append(spread.groups, encodeGroup(name, s.groups[name]))
		for _, pe := range s.groups[name].PEs() {
			spread.groupsOf[pe] = append(spread.groupsOf[pe], i)
		}
	}
	return spread
}

// For returns the message for a link that leads to some PEs.
func (s Spread) For(ranks ...int) Message {
	if s.groups == nil {
		return s.whole
	}
	var wanted []int
	for _, rank := range ranks {
		wanted = append(wanted, s.groupsOf[rank]...)
	}
	slices.Sort(wanted)
	var groups [][]byte
	for _, i := range slices.Compact(wanted) {
		groups = append(groups, s.groups[i])
	}
	part := s.whole
	if len(groups) < len(s.groups) {
		part.Data = appendGroups(s.common, groups)
	}
	return part
}
