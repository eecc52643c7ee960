package impl

import (
	"cmp"
	"sync"

	"goshmem/impl/agree"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/message"
)

// Team is a set of PEs that make collective calls together, numbered from 0.
type Team struct {
	pe       *PE
	handle   Handle
	group    *collective.Group
	messages *message.Team
	// Contexts is the number that the team was configured with. It is only kept, since contexts need no reservation.
	Contexts int

	indexOnce sync.Once
	index     map[int]int
}

func newTeam(pe *PE, group *collective.Group) *Team {
	team := pe.teams.add(func(handle Handle) *Team {
		return &Team{pe: pe, handle: handle, group: group, messages: pe.messages.Join(group)}
	})
	pe.options.Listener.TeamAdded(team)
	return team
}

// Team returns the team of a handle.
func (pe *PE) Team(handle Handle) (*Team, error) {
	if team := pe.teams.find(handle); team != nil {
		return team, nil
	}
	if handle == 0 {
		return nil, diag.Argument.Errorf("the team is SHMEM_TEAM_INVALID. Only members of a team get its handle; test for it after the split")
	}
	if pe.teams.predates(handle) {
		return nil, diag.Argument.Errorf("%#x is a team of the world before shmemx_regroup, which keeps only the predefined ones. Split it anew", uintptr(handle))
	}
	return nil, diag.Argument.Errorf("%#x is not a team: it was destroyed, or no split returned it. Check the handle", uintptr(handle))
}

// Teams yields the PE's teams.
func (pe *PE) Teams(yield func(*Team) bool) { pe.teams.all(yield) }

// PE is the member that holds this view of the team.
func (t *Team) PE() *PE { return t.pe }

// Handle is the team's name in the C interface.
func (t *Team) Handle() Handle { return t.handle }

// Group is the team as Collective takes it.
func (t *Team) Group() *collective.Group { return t.group }

// Rank is this PE's number in the team.
func (t *Team) Rank() int { return t.group.Rank() }

// Members lists the team's PEs by their number in the job. The caller must not change it.
func (t *Team) Members() []int { return t.group.Members() }

// Size is the number of members.
func (t *Team) Size() int { return len(t.Members()) }

// Spacing returns the distance between the members' numbers in the job, or 0 if it varies.
func (t *Team) Spacing() int {
	members := t.Members()
	if len(members) == 1 {
		return 1
	}
	stride := members[1] - members[0]
	for i, pe := range members {
		if pe != members[0]+i*stride {
			return 0
		}
	}
	return stride
}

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

// Barrier completes the default context's operations, and waits for the other members to do so.
func (t *Team) Barrier(call diag.Call) error {
	return t.pe.QuietAndCollective(t.group, collective.Call{Call: call})
}

// QuietAndCollective is Collective after a Quiet of the default context.
func (pe *PE) QuietAndCollective(group *collective.Group, call collective.Call) error {
	if err := pe.Quiet(call.Call, pe.defaultContext, nil); err != nil {
		return group.Revoke(call.Call, err)
	}
	return pe.Collective(group, call)
}

// quietBefore completes a context's operations as the first step of one of the library's own collective calls.
func (t *Team) quietBefore(call diag.Call, context *Context) error {
	if err := context.route.Quiet(nil); err != nil {
		return t.group.Revoke(call, err)
	}
	return nil
}

// Peers returns the members, for agreeing on a step of setting something up.
func (t *Team) Peers(call diag.Call) agree.Peers {
	return t.group.Peers(collective.Call{Call: call, Kind: collective.Setup})
}

// refuse returns a refusal on all members together, but not before its reporter has explained it. A PE that gave up at
// once could end the job before the reason is out.
func (t *Team) refuse(call *collective.Call, refusal *diag.Refusal) error {
	if refusal.Reporter == t.pe.Rank() {
		t.pe.options.Process.Refused(call.Call, refusal)
	}
	return cmp.Or[error](t.group.Run(call), refusal)
}

func (o core) Destroy(call diag.Call, t *Team) error {
	err := t.prepareDestroy(call)
	if err != nil {
		return err
	}
	if t.group.Revoked() == nil {
		err = t.group.Destroy(call)
		if err != nil && t.group.Revoked() == nil {
			return err
		}
	}
	if t.group.Revoked() == nil {
		t.messages.Forget()
	} else {
		t.messages.Leave()
	}
	return cmp.Or(err, t.forget())
}

func (t *Team) prepareDestroy(call diag.Call) error {
	if t.handle == WorldTeam || t.handle == SharedTeam {
		return diag.Argument.Errorf("%s is predefined. Destroy only teams that a split made", t.group.Name())
	}
	for context := range t.AllContexts {
		if err := t.quietBefore(call, context); err != nil {
			return err
		}
	}
	return nil
}

// forget takes the handles of the team and its contexts away.
func (t *Team) forget() (err error) {
	for context := range t.AllContexts {
		err = cmp.Or(err, context.remove())
	}
	t.pe.options.Listener.TeamRemoved(t)
	t.pe.teams.remove(t.handle)
	return err
}
