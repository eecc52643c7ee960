package impl

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"

	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/profile"
)

// Team is a set of PEs that make collective calls together, numbered from 0.
type Team struct {
	pe     *PE
	handle Handle
	group  *collective.Group
	// Contexts is the number that the team was configured with. It is only kept, since contexts need no reservation.
	Contexts int

	indexOnce sync.Once
	index     map[int]int
}

// ErrNoTeam is the result of a split that makes no team on any PE: its arguments describe none, or a PE is full.
var ErrNoTeam = errors.New("no team was made")

func (pe *PE) newTeam(group *collective.Group) *Team {
	return pe.teams.add(func(handle Handle) *Team { return &Team{pe: pe, handle: handle, group: group} })
}

// Team returns the team of a handle.
func (pe *PE) Team(handle Handle) (*Team, error) {
	if team := pe.teams.find(handle); team != nil {
		return team, nil
	}
	if handle == 0 {
		return nil, errors.New("the team is SHMEM_TEAM_INVALID. Only members of a team get its handle; test for it after the split")
	}
	return nil, fmt.Errorf("%#x is not a team: it was destroyed, or no split returned it. Check the handle", uintptr(handle))
}

// Teams yields the PE's teams.
func (pe *PE) Teams(yield func(*Team) bool) { pe.teams.all(yield) }

// Handle is the team's name in the C interface.
func (t *Team) Handle() Handle { return t.handle }

// Rank is this PE's number in the team.
func (t *Team) Rank() int { return t.group.Rank() }

// Members lists the team's PEs by their number in the job. The caller must not change it.
func (t *Team) Members() []int { return t.group.Members() }

// Size is the number of members.
func (t *Team) Size() int { return len(t.Members()) }

// Flags is collective.Group.Flags.
func (t *Team) Flags() (state unsafe.Pointer, boxes []unsafe.Pointer) { return t.group.Flags() }

// ResumeSync is collective.Group.ResumeSync.
func (t *Team) ResumeSync(call diag.Call) { t.group.ResumeSync(call) }

// Translate returns the number in another team of one of this team's members, or -1.
func (t *Team) Translate(member int, other *Team) int {
	other.indexOnce.Do(func() {
		other.index = make(map[int]int, other.Size())
		for i, pe := range other.Members() {
			other.index[pe] = i
		}
	})
	if member >= 0 && member < t.Size() {
		if i, ok := other.index[t.Members()[member]]; ok {
			return i
		}
	}
	return -1
}

// Barrier completes the default context's operations and then makes a collective call that moves no data.
func (t *Team) Barrier(call *collective.Call) error {
	if t.pe.recorder != nil && call.Kind == collective.Sync {
		defer t.pe.recorder.Begin(call.Call).End(profile.Barrier)
	}
	t.pe.defaultContext.lane.Quiet(nil)
	return t.group.Run(call)
}

// Greatest returns the greatest of the members' values, on all members together. It is a step of setting something up.
func (t *Team) Greatest(call diag.Call, value int64) (int64, error) {
	least, err := t.group.Least(&collective.Call{Call: call, Kind: collective.Attach}, -value)
	return -least, err
}

// triplet picks size members, from start on and stride apart.
type triplet struct{ start, stride, size int }

func (s triplet) within(size int) bool {
	last := s.start + (s.size-1)*s.stride
	return s.size > 0 && s.start >= 0 && s.start < size && last >= 0 && last < size && (s.stride != 0 || s.size == 1)
}

func (s triplet) members() []int {
	members := make([]int, s.size)
	for i := range members {
		members[i] = s.start + i*s.stride
	}
	return members
}

// Split makes a team of some members, on all members together. The others get nil.
func (t *Team) Split(call diag.Call, start, stride, size int) (*Team, error) {
	meeting := &collective.Call{Call: call, Kind: collective.Split, Arguments: [3]int64{int64(start), int64(stride), int64(size)}}
	teams, err := t.split(meeting, triplet{start, stride, size})
	if err != nil {
		return nil, err
	}
	return teams[0], nil
}

// Split2D lays the members out in rows, on all members together, and returns this PE's row and column.
func (t *Team) Split2D(call diag.Call, rowLength int) (row, column *Team, err error) {
	var across, down triplet
	if width := min(rowLength, t.Size()); width > 0 {
		x, y := t.Rank()%width, t.Rank()/width
		across, down = triplet{y * width, 1, min(width, t.Size()-y*width)}, triplet{x, width, (t.Size() - x + width - 1) / width}
	}
	teams, err := t.split(&collective.Call{Call: call, Kind: collective.Split2D, Arguments: [3]int64{int64(rowLength)}}, across, down)
	if err != nil {
		return nil, nil, err
	}
	return teams[0], teams[1], nil
}

func (t *Team) split(meeting *collective.Call, children ...triplet) ([]*Team, error) {
	if t.pe.recorder != nil {
		defer t.pe.recorder.Begin(meeting.Call).End(profile.Management)
	}
	const none, full = math.MaxUint64, math.MaxUint64 - 1
	fabric := t.pe.fabric
	mine := slices.Repeat([]collective.Seat{{Slot: none}}, len(children))
	var refusal error
	for i, child := range children {
		if !child.within(t.Size()) {
			refusal = fmt.Errorf("%w: the arguments pick no PEs, or some outside 0..%d", ErrNoTeam, t.Size()-1)
		} else if slices.Contains(child.members(), t.Rank()) {
			var ok bool
			if mine[i], ok = fabric.TakeSeat(); !ok {
				mine[i].Slot = full
			}
		}
	}
	seats, err := collective.Exchange(t.group, meeting, mine)
	if member := slices.IndexFunc(seats, func(s []collective.Seat) bool { return s[0].Slot == full || s[len(s)-1].Slot == full }); member >= 0 {
		refusal = fmt.Errorf("%w: PE %d is in as many teams as it can be. %s", ErrNoTeam, t.Members()[member], fabric.Remedy())
		if member == t.Rank() {
			t.pe.options.Print(meeting.Explain(t.pe.rank, refusal))
		}
	}
	if err == nil {
		err = refusal
	}
	teams := make([]*Team, len(children))
	for i, child := range children {
		switch {
		case mine[i].Slot >= full:
		case err != nil:
			fabric.ReturnSeat(mine[i])
		default:
			members, childSeats := child.members(), make([]collective.Seat, child.size)
			for k, member := range members {
				members[k], childSeats[k] = t.Members()[member], seats[member][i]
			}
			name := "the team of " + diag.PEs(members)
			teams[i] = t.pe.newTeam(fabric.NewGroup(name, t.group.ChildKey(2*child.start+i), members, childSeats))
			t.pe.debug("%s: joins %s", meeting.Routine(), name)
		}
	}
	return teams, err
}

// Destroy ends the team and its contexts, on all members together.
func (t *Team) Destroy(call diag.Call) error {
	if t.pe.recorder != nil {
		defer t.pe.recorder.Begin(call).End(profile.Management)
	}
	if t.handle == WorldTeam || t.handle == SharedTeam {
		return fmt.Errorf("%s is predefined. Destroy only teams that a split made", t.group.Name())
	}
	for context := range t.AllContexts {
		context.destroy()
	}
	if err := t.group.Run(&collective.Call{Call: call, Kind: collective.Destroy}); err != nil {
		return err
	}
	t.group.Close()
	t.pe.teams.remove(t.handle)
	return nil
}
