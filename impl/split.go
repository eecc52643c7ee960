package impl

import (
	"encoding/binary"
	"errors"
	"slices"

	"goshmem/impl/agree"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
)

// Triplet picks Size members, from Start on and Stride apart.
type Triplet struct{ Start, Stride, Size int }

func (s Triplet) within(size int) bool {
	last := s.Start + (s.Size-1)*s.Stride
	return s.Size > 0 && s.Start >= 0 && s.Start < size && last >= 0 && last < size && (s.Stride != 0 || s.Size == 1)
}

// membersOf returns nil unless the triplet picks only members of the team.
func (s Triplet) membersOf(t *Team) []int {
	if !s.within(t.Size()) {
		return nil
	}
	return s.members()
}

func (s Triplet) members() []int {
	members := make([]int, s.Size)
	for i := range members {
		members[i] = s.Start + i*s.Stride
	}
	return members
}

func (core) Split(call diag.Call, parent *Team, members Triplet) (*Team, error) {
	arguments := [3]int64{int64(members.Start), int64(members.Stride), int64(members.Size)}
	teams, err := parent.split(collective.Call{Call: call, Kind: collective.Split, Arguments: arguments}, members.membersOf(parent))
	if err != nil {
		return nil, err
	}
	return teams[0], nil
}

func (core) Split2D(call diag.Call, parent *Team, rowLength int) (row, column *Team, err error) {
	var across, down Triplet
	if width := min(rowLength, parent.Size()); width > 0 {
		x, y := parent.Rank()%width, parent.Rank()/width
		across = Triplet{Start: y * width, Stride: 1, Size: min(width, parent.Size()-y*width)}
		down = Triplet{Start: x, Stride: width, Size: (parent.Size() - x + width - 1) / width}
	}
	round := collective.Call{Call: call, Kind: collective.Split2D, Arguments: [3]int64{int64(rowLength)}}
	teams, err := parent.split(round, across.membersOf(parent), down.membersOf(parent))
	if err != nil {
		return nil, nil, err
	}
	return teams[0], teams[1], nil
}

// Partition divides the team, on all members together. Each passes the members of its own part, as the others in it do.
func (t *Team) Partition(call diag.Call, members []int) (*Team, error) {
	teams, err := t.split(collective.Call{Call: call, Kind: collective.Setup}, members)
	if err != nil {
		return nil, err
	}
	return teams[0], nil
}

// split returns, for each child's members, its team if this PE is a member and else nil. It gives a diag.Refusal if the arguments
// describe no team, or a PE is in too many.
func (t *Team) split(call collective.Call, children ...[]int) ([]*Team, error) {
	defer t.pe.messages.Form()()
	mine := make([]collective.Slot, len(children))
	joined, failure := t.takeSlots(children, mine)
	encoded, _ := binary.Append(nil, binary.LittleEndian, mine) // slots have a fixed size
	all, err := agree.Bytes(t.group.Peers(call), encoded, failure)
	if err != nil {
		if t.group.Revoked() == nil { // else a late member may yet complete the split, with these slots
			for _, i := range joined {
				t.pe.workspace.ReturnSlot(mine[i])
			}
		}
		return nil, t.refuseSplit(&call, err)
	}
	teams := make([]*Team, len(children))
	for _, i := range joined {
		members := slices.Clone(children[i])
		slots := make([]collective.Slot, len(members))
		for k, member := range members {
			members[k] = t.Members()[member]
			_, _ = binary.Decode(all[member][i*len(encoded)/len(mine):], binary.LittleEndian, &slots[k]) // the signatures were equal
		}
		name := "the team of " + diag.PEs(members)
		teams[i] = newTeam(t.pe, t.pe.workspace.NewGroup(name, t.group.ChildKey(2*children[i][0]+i), members, slots))
		t.pe.debug("%s: joins %s", call.Routine(), name)
	}
	return teams, nil
}

// takeSlots fills in a slot for each child that this PE is a member of, and returns those children's indices.
func (t *Team) takeSlots(children [][]int, slots []collective.Slot) (joined []int, err error) {
	workspace := t.pe.workspace
	for i, child := range children {
		if child == nil {
			return joined, diag.Argument.Errorf("no team was made: the arguments pick no PEs, or some outside 0..%d", t.Size()-1)
		}
		if !slices.Contains(child, t.Rank()) {
			continue
		}
		var ok bool
		if slots[i], ok = workspace.TakeSlot(); !ok {
			return joined, tooManyTeams(t.pe)
		}
		joined = append(joined, i)
	}
	return joined, nil
}

func tooManyTeams(pe *PE) error {
	return diag.System.Errorf("no team was made: PE %d is in as many teams as it can be. %s", pe.Rank(), pe.workspace.Remedy())
}

// refuseSplit turns a failure that all members have agreed on into the call's error, and passes on any other.
func (t *Team) refuseSplit(call *collective.Call, err error) error {
	failure, agreed := errors.AsType[*agree.Failure](err)
	switch {
	case !agreed:
		return err
	case failure.Code == diag.Argument: // the specification makes that a result, which programs test for
		return &diag.Refusal{Cause: failure.Cause(), Reporter: diag.NoPE}
	}
	return t.refuse(call, &diag.Refusal{Cause: call.Attribute(failure.PE, failure.Cause()), Reporter: failure.PE})
}
