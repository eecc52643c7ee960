package cann

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"goshmem/ascend"
	"goshmem/impl"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
)

// TeamNumber is an aclshmem_team_t. It is the same on all of a team's members, since kernels index symmetric memory by it.
type TeamNumber int32

// The predefined numbers.
const (
	NoTeam    TeamNumber = -1
	WorldTeam TeamNumber = 0
)

// team is two teams of the core with the same members. A stream reaches its barrier at a moment of its own, so that
// barrier must not be taken for one of the host's collective calls.
type team struct {
	host, streams *impl.Team
	turn          sync.Mutex // lets one stream at a time into a barrier
	pending       atomic.Int64
}

func newTeam(call diag.Call, host *impl.Team) (*team, error) {
	streams, err := host.Split(call, 0, 1, host.Size())
	return &team{host: host, streams: streams}, err
}

func (in *Instance) team(number TeamNumber) (*team, error) {
	if number == NoTeam {
		return nil, InvalidParam.Errorf("the team is ACLSHMEM_TEAM_INVALID. Only members of a team get its number; test for it after the split")
	}
	if number >= 0 && int(number) < len(in.teams) {
		if t := in.teams[number].Load(); t != nil {
			return t, nil
		}
	}
	return nil, InvalidParam.Errorf("%d is not a team of instance %d: it was destroyed, or no split returned it. Check the number", number, in.ID)
}

// Team returns the members of a team.
func (in *Instance) Team(number TeamNumber) (*impl.Team, error) {
	t, err := in.team(number)
	if err != nil {
		return nil, err
	}
	return t.host, nil
}

// Split makes a team of some members of another, on all of those together. The PEs left out get NoTeam.
func (in *Instance) Split(call diag.Call, number TeamNumber, start, stride, size int) (TeamNumber, error) {
	parent, err := in.Team(number)
	if err != nil {
		return NoTeam, err
	}
	if start < 0 || stride < 1 || size < 1 || start+(size-1)*stride >= parent.Size() {
		return NoTeam, InvalidParam.Errorf("start %d, stride %d and size %d pick no PEs, or some outside 0..%d. The stride must be at least 1",
			start, stride, size, parent.Size()-1)
	}
	child, err := parent.Split(call, start, stride, size)
	if child == nil {
		return NoTeam, err
	}
	return in.adopt(call, child)
}

// Split2D lays a team out in rows, on all members together, and returns this PE's row and column.
func (in *Instance) Split2D(call diag.Call, number TeamNumber, rowLength int) (row, column TeamNumber, err error) {
	parent, err := in.Team(number)
	if err == nil && rowLength < 1 {
		err = InvalidParam.Errorf("x_range is %d. It is the length of a row, and at least 1", rowLength)
	}
	if err != nil {
		return NoTeam, NoTeam, err
	}
	across, down, err := parent.Split2D(call, rowLength)
	if err != nil {
		return NoTeam, NoTeam, err
	}
	row, rowErr := in.adopt(call, across)
	column, err = in.adopt(call, down)
	return row, column, cmp.Or(rowErr, err)
}

// adopt numbers a new team and makes it known to kernels, or else destroys it, on all its members together.
func (in *Instance) adopt(call diag.Call, host *impl.Team) (TeamNumber, error) {
	t, err := newTeam(call, host)
	number := NoTeam
	if err == nil {
		number, err = in.agreeOnNumber(call, host)
	}
	if err == nil {
		err = in.publish(call, number, host)
	}
	if err != nil {
		return NoTeam, cmp.Or(err, in.dissolve(call, t))
	}
	in.teams[number].Store(t)
	in.note(call, Debug, "team %d is %s", number, diag.PEs(host.Members()))
	return number, nil
}

// agreeOnNumber finds the lowest number that no member uses.
func (in *Instance) agreeOnNumber(call diag.Call, members *impl.Team) (TeamNumber, error) {
	for candidate := int64(1); candidate < ascend.MaxTeams; {
		free := candidate
		for free < ascend.MaxTeams && in.teams[free].Load() != nil {
			free++
		}
		highest, err := members.Greatest(call, free)
		if err != nil || highest == candidate {
			return TeamNumber(candidate), err
		}
		candidate = highest
	}
	return NoTeam, errors.New("the members have no team number free. Destroy the teams that are done")
}

// publish returns when kernels on all members know the team.
func (in *Instance) publish(call diag.Call, number TeamNumber, members *impl.Team) error {
	failure, failed := in.heaps.PublishTeam(int(number), members.Members()), int64(diag.NoPE)
	if failure != nil {
		failed = int64(in.PE.Rank())
	}
	failed, err := members.Greatest(call, failed)
	if err == nil && failed == diag.NoPE {
		return nil
	}
	return cmp.Or(err, failure, InnerError.Errorf("PE %d could not make the team known to its device", failed), in.heaps.RetireTeam(int(number)))
}

// Destroy ends a team, on all members together and after its barriers on streams. NoTeam is ignored.
func (in *Instance) Destroy(call diag.Call, number TeamNumber) error {
	t, err := in.team(number)
	switch {
	case number == WorldTeam:
		return errors.New("ACLSHMEM_TEAM_WORLD is predefined. Destroy only teams that a split made")
	case err != nil:
		return unlessNoTeam(number, err)
	}
	in.awaitStreams(call, &t.pending)
	in.teams[number].Store(nil)
	return cmp.Or(in.dissolve(call, t), in.heaps.RetireTeam(int(number)))
}

func (in *Instance) dissolve(call diag.Call, t *team) (err error) {
	for _, part := range []*impl.Team{t.host, t.streams} {
		if part != nil && part != in.PE.World() {
			in.device.Forget(in.PE, part)
			err = cmp.Or(err, part.Destroy(call))
		}
	}
	return err
}

// Barrier completes this PE's transfers and waits for a team's other members to do so. NoTeam is ignored.
func (in *Instance) Barrier(call diag.Call, number TeamNumber) error {
	t, err := in.team(number)
	if err != nil {
		return unlessNoTeam(number, err)
	}
	return t.host.Barrier(&collective.Call{Call: call})
}

func unlessNoTeam(number TeamNumber, err error) error {
	if number == NoTeam {
		return nil
	}
	return err
}
