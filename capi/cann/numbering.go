package cann

import (
	"cmp"
	"slices"

	"goshmem/ascend"
	"goshmem/impl"
	"goshmem/impl/agree"
	"goshmem/impl/diag"
)

// TeamNumber is an aclshmem_team_t. It is the same on all of a team's members, since kernels index symmetric memory by it.
type TeamNumber int32

// The predefined numbers.
const (
	NoTeam    TeamNumber = -1
	WorldTeam TeamNumber = 0
)

// team is what a number stands for.
type team struct {
	host    *impl.Team
	streams *impl.StreamTeam
}

func (p *part) team(number TeamNumber) (*team, error) {
	if number == NoTeam {
		return nil, InvalidParam.Errorf("the team is ACLSHMEM_TEAM_INVALID. Only members of a team get its number; test for it after the split")
	}
	if number >= 0 && int(number) < len(p.teams) {
		if t := p.teams[number].Load(); t != nil {
			return t, nil
		}
	}
	return nil, InvalidParam.Errorf("%d is not a team of instance %d: it was destroyed, or no split returned it. Check the number", number, p.instance.ID)
}

// number numbers a new team and makes it known to kernels, or else destroys it, on all its members together.
func (p *part) number(call diag.Call, host *impl.Team) (TeamNumber, error) {
	streams, err := host.NewStreamTeam(call)
	t, number := &team{host: host, streams: streams}, NoTeam
	if err == nil {
		number, err = p.lowestFreeNumber(host.Peers(call))
	}
	if err == nil {
		err = p.publish(call, number, host)
	}
	if err != nil {
		return NoTeam, cmp.Or(err, p.dissolve(call, t))
	}
	p.teams[number].Store(t)
	p.note(call, Debug, "team %d is %s", number, diag.PEs(host.Members()))
	return number, nil
}

// lowestFreeNumber finds the lowest number that no member uses.
func (p *part) lowestFreeNumber(members agree.Peers) (TeamNumber, error) {
	for candidate := TeamNumber(1); candidate < ascend.MaxTeams; {
		free := candidate
		for free < ascend.MaxTeams && p.teams[free].Load() != nil {
			free++
		}
		all, err := agree.Values(members, free, nil)
		if err != nil || slices.Max(all) == candidate {
			return candidate, err
		}
		candidate = slices.Max(all)
	}
	return NoTeam, diag.System.Errorf("the members have no team number free. Destroy the teams that are done")
}

// publish returns when kernels on all members know the team.
func (p *part) publish(call diag.Call, number TeamNumber, members *impl.Team) error {
	err := agree.Outcome(members.Peers(call), p.heaps.PublishTeam(int(number), members.Members()))
	if err != nil {
		_ = p.heaps.RetireTeam(int(number)) // the first failure is the one to report
	}
	return err
}

// destroy ends a team, on all members together and after its barriers on streams.
func (p *part) destroy(call diag.Call, number TeamNumber, t *team) error {
	if number == WorldTeam {
		return diag.Argument.Errorf("ACLSHMEM_TEAM_WORLD is predefined. Destroy only teams that a split made")
	}
	if err := p.pe.Accelerator.AwaitStreams(call, t.streams, p.deadline); err != nil {
		return err
	}
	err := p.pe.Destroy(call, t.host)
	if _, gone := p.pe.Team(t.host.Handle()); gone == nil {
		return err
	}
	p.teams[number].Store(nil)
	return cmp.Or(err, p.pe.Destroy(call, t.streams.Team), p.heaps.RetireTeam(int(number)))
}

// dissolve destroys what there is of a team that has no number.
func (p *part) dissolve(call diag.Call, t *team) (err error) {
	if t.host != p.pe.World() {
		err = p.pe.Destroy(call, t.host)
	}
	if t.streams != nil {
		err = cmp.Or(err, p.pe.Destroy(call, t.streams.Team))
	}
	return err
}
