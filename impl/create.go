package impl

import (
	"encoding/binary"
	"errors"

	"goshmem/impl/agree"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/message"
)

// founder is what each member brings to a team that the members make alone.
type founder struct {
	Slot     collective.Slot
	Creation uint64 // counts the PE's attempts, which makes the team's key a new one
}

func (o core) Create(call diag.Call, parent *Team, members []int, tag int) (*Team, error) {
	pe := o.pe
	meeting := &message.Meeting{Team: parent.messages, Call: call, Members: members, Tag: tag}
	if err := meeting.Check(); err != nil {
		return nil, err
	}
	defer pe.messages.Form()()
	founders, err := meetFounders(pe, meeting)
	if err != nil {
		return nil, err
	}
	pes := make([]int, len(members))
	slots := make([]collective.Slot, len(members))
	for i, member := range members {
		pes[i], slots[i] = parent.Members()[member], founders[i].Slot
	}
	name := "the team of " + diag.PEs(pes)
	key := collective.Key(3, uint64(pes[0]), founders[0].Creation)
	pe.debug("%s: joins %s", call.Routine(), name)
	return newTeam(pe, pe.workspace.NewGroup(name, key, pes, slots)), nil
}

// meetFounders takes a slot, and returns every member's. It gives a diag.Refusal if a PE is in too many teams.
func meetFounders(pe *PE, meeting *message.Meeting) ([]founder, error) {
	var failure error
	slot, taken := pe.workspace.TakeSlot()
	if !taken {
		failure = tooManyTeams(pe)
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, founder{slot, pe.creations.Add(1)}) // it has a fixed size
	all, err := agree.Bytes(meeting, encoded, failure)
	if err != nil {
		if taken && !meeting.Unanswered { // else the others may yet make the team, with this slot
			pe.workspace.ReturnSlot(slot)
		}
		if agreed, ok := errors.AsType[*agree.Failure](err); ok {
			return nil, refuseCreation(pe, meeting.Call, agreed)
		}
		return nil, err
	}
	founders := make([]founder, len(all))
	for i, encoded := range all {
		_, _ = binary.Decode(encoded, binary.LittleEndian, &founders[i]) // every PE runs this code
	}
	return founders, nil
}

func refuseCreation(pe *PE, call diag.Call, failure *agree.Failure) error {
	refusal := &diag.Refusal{Cause: call.Attribute(failure.PE, failure.Cause()), Reporter: failure.PE}
	if failure.PE == pe.Rank() {
		pe.options.Process.Refused(call, refusal)
	}
	return refusal
}
